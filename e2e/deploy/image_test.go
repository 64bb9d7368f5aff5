package deploy

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
)

func TestTheImagesBuildContextHasEveryPackageOfTheBinary(t *testing.T) {
	t.Parallel()
	root := testtools.MustRoot(t)
	ignore := read(t, filepath.Join(root, ".dockerignore"))
	list := exec.Command("go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{slice .ImportPath (len .Module.Path)}}{{end}}", "./cmd/countersign")
	list.Dir = root
	packages := strings.Fields(output(t, list))
	if len(packages) == 0 {
		t.Fatal("no package was listed")
	}
	for _, path := range packages {
		if top := strings.Split(path, "/")[1]; !strings.Contains(ignore, "\n!"+top+"\n") {
			t.Errorf("%s is left out; add !%s to .dockerignore", path, top)
		}
	}
}
