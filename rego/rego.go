// Package rego holds the policies that ship with Countersign.
//   - Every allow rule names its target and its paths.
//   - A value is judged only after its type and spelling are checked.
//   - A read that a policy names is one that it allows.
package rego

import (
	"embed"
	"io/fs"
	"maps"
	"path"
	"slices"
)

//go:embed starter/*.rego worked
var files embed.FS

// StarterName names [Starter] among the policies.
const StarterName = "starter"

// Starter is the policy for the sample payments API.
var Starter, _ = Folder(StarterName)

// Names returns the policies that [Folder] has.
func Names() []string { return []string{StarterName, "stripe", "github", "kubernetes", "ssh"} }

// Folder returns the files that "countersign init" writes into the policy
// folder: a policy, its helper library and their tests.
func Folder(name string) (_ fs.FS, shipped bool) {
	if !slices.Contains(Names(), name) {
		return nil, false
	}
	patterns := []string{"starter/*.rego"}
	if name != StarterName {
		patterns = []string{"starter/lib*.rego", "worked/*.rego", "worked/" + name + "/*.rego"}
	}
	f := make(folder)
	for _, pattern := range patterns {
		matches, _ := fs.Glob(files, pattern) // the patterns are well formed
		for _, match := range matches {
			f[path.Base(match)] = match
		}
	}
	return f, true
}

// A folder gathers embedded files under their base names, so that the helpers exist once.
type folder map[string]string

func (f folder) Open(name string) (fs.File, error) {
	if name == "." {
		return files.Open(name)
	}
	return files.Open(f[name])
}

func (f folder) ReadDir(name string) (entries []fs.DirEntry, _ error) {
	if name != "." {
		return nil, fs.ErrNotExist
	}
	for _, base := range slices.Sorted(maps.Keys(f)) {
		info, err := fs.Stat(files, f[base])
		if err != nil {
			return nil, err
		}
		entries = append(entries, fs.FileInfoToDirEntry(info))
	}
	return entries, nil
}
