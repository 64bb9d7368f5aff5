package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

func TestTheOperationsManualHasConfigsThatLoadAndTheRealACL(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../docs/operations.md")
	check(t, err)
	harness.Contains(t, string(manual), ledger.RedisACL(support)+"\n")

	var names []string
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1) {
		dir := t.TempDir()
		save := func(name string, content []byte) { check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600)) }
		save(rig.ConfigFile, example[1])
		for _, reference := range regexp.MustCompile(`file:\./([\w.-]+)`).FindAllSubmatch(example[1], -1) {
			switch name := string(reference[1]); {
			case strings.HasSuffix(name, ".pub.pem"):
				save(name, rig.NewKey().PublicPEM())
			case strings.HasSuffix(name, ".pem"):
				save(name, rig.NewKey().PEM())
			case rig.SlackSecrets[name] != "":
				save(name, []byte(rig.SlackSecrets[name]))
			default:
				save(name, []byte(rig.Token(name)))
			}
		}
		c, err := config.Load(filepath.Join(dir, rig.ConfigFile))
		check(t, err)
		names = append(names, c.Name)
	}
	equal(t, "the examples", names, []string{support, harness.DeskName})
}
