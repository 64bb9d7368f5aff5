// Package rego holds the policies that ship with Countersign.
//   - Every allow rule names its target and its paths.
//   - A value is judged only after its type and spelling are checked.
package rego

import (
	"embed"
	"io/fs"
)

//go:embed starter/*.rego
var files embed.FS

// Starter holds the files that "countersign init" writes into the policy
// folder: a policy, its helper library and their tests.
var Starter = folder("starter")

func folder(name string) fs.FS {
	sub, err := fs.Sub(files, name)
	if err != nil {
		panic(err) // only for a malformed name
	}
	return sub
}
