package main

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-_.].*)?$`)

// notices gathers the terms of all that is linked into the binary, which most of them require to go with it.
func notices(system, arch string) (file, error) {
	const format = `{{if .Standard}}go	{{.Root}}	{{.Root}}{{else if not .Module.Main}}{{.Module.Path}}@{{.Module.Version}}	{{.Module.Dir}}	{{.Dir}}{{end}}`
	listing, err := goFor(system, arch, "list", "-deps", "-f", format, "./cmd/"+program).Output()
	if err != nil {
		return file{}, err
	}
	found := make(map[string]string)
	for line := range strings.Lines(string(listing)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		if err := findNotices(found, fields[0], fields[1], fields[2]); err != nil {
			return file{}, err
		}
	}
	text := []byte("The countersign binary contains the following software, under these terms.\n")
	for _, title := range slices.Sorted(maps.Keys(found)) {
		terms, err := os.ReadFile(found[title])
		if err != nil {
			return file{}, err
		}
		text = fmt.Appendf(text, "\n==== %s ====\n\n%s", title, terms)
	}
	return file{"THIRD_PARTY_NOTICES.txt", 0o644, text}, nil
}

// findNotices looks from a package up to its module's root, since a module may hold others' code under other terms.
func findNotices(found map[string]string, module, root, dir string) error {
	for covered := false; ; dir = filepath.Dir(dir) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && noticeName.MatchString(name) && filepath.Ext(name) != ".go" {
				found[path.Join(module, strings.TrimPrefix(dir, root), name)], covered = filepath.Join(dir, name), true
			}
		}
		if dir == root && !covered {
			return fmt.Errorf("%s has no licence file in %s", module, root)
		} else if dir == root {
			return nil
		}
	}
}

func writeNotices(out, platform string) error {
	system, arch, _ := strings.Cut(platform, "/")
	terms, err := notices(system, arch)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(out, terms.name), terms.content, 0o644)
}
