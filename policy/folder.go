package policy

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/internal/textfile"
)

// An entry is a file that belongs to the policy. Its name is its
// slash-separated path inside the folder.
type entry struct {
	name string
	info fs.FileInfo
}

// A source is an entry's text.
type source struct {
	name string
	text []byte
}

func isModule(name string) bool {
	return strings.HasSuffix(name, ".rego") && !isTest(name)
}

func isData(base string) bool {
	return base == "data.json" || base == "data.yaml" || base == "data.yml"
}

func isTest(name string) bool { return strings.HasSuffix(name, "_test.rego") }

func isSource(name string) bool { return isModule(name) || isData(path.Base(name)) }

// list finds the policy's files, sorted by name.
func list(dir string) ([]entry, error) { return listWhere(dir, isSource) }

// listWhere follows links, since a Kubernetes volume is made of links into a hidden folder.
func listWhere(dir string, wanted func(name string) bool) ([]entry, error) {
	var entries []entry
	var visit func(name string, parents []fs.FileInfo) error
	visit = func(name string, parents []fs.FileInfo) error {
		location := filepath.Join(dir, name)
		info, err := os.Stat(location)
		switch {
		case err != nil:
			return err
		case info.IsDir():
		case name == ".":
			return fmt.Errorf("%s is a file; name the folder that holds it", location)
		case !wanted(name):
			return nil
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s is not a regular file", location)
		case strings.Contains(name, "\n"):
			// The id hashes one line for each file.
			return fmt.Errorf("%q has a line break in its name", location)
		default:
			entries = append(entries, entry{name, info})
			return nil
		}

		if slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
			return fmt.Errorf("%s links to a folder that contains it", location)
		}
		children, err := os.ReadDir(location)
		if err != nil {
			return err
		}
		for _, child := range children {
			if strings.HasPrefix(child.Name(), ".") {
				continue
			}
			if err := visit(path.Join(name, child.Name()), append(parents, info)); err != nil {
				return err
			}
		}
		return nil
	}
	if err := visit(".", nil); err != nil {
		return nil, fmt.Errorf("cannot read the policy folder: %w", err)
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return entries, nil
}

func read(dir string, entries []entry) ([]source, error) {
	sources := make([]source, len(entries))
	for i, e := range entries {
		text, err := textfile.Read(filepath.Join(dir, e.name))
		if err != nil {
			return nil, fmt.Errorf("cannot read the policy folder: %w", err)
		}
		sources[i] = source{e.name, text}
	}
	return sources, nil
}

// idOf hashes the lines that sha256sum prints, so anyone can recompute it.
func idOf(sources []source) string {
	manifest := sha256.New()
	for _, s := range sources {
		fmt.Fprintf(manifest, "%x  %s\n", sha256.Sum256(s.text), s.name)
	}
	return fmt.Sprintf("sha256:%x", manifest.Sum(nil))
}
