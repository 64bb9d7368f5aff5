// Package bundle takes a policy from a signed OPA bundle.
//   - Nothing is compiled before the signature has covered every file, and no file is left out.
//   - The key, never the bundle, decides the algorithm.
//   - A bundle replaces another only if its signed revision is higher.
//   - A bundle is kept on disk before it is put in force, so a restart forgets no revision.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-dev/countersign/policy"
)

const (
	// largest bounds a bundle, both packed and unpacked.
	largest = 32 << 20

	manifestFile = ".manifest"
	dataFile     = "data.json"
)

var errTooLarge = fmt.Errorf("it is larger than %d MiB; leave out what the policy does not read", largest>>20)

// files maps the names in an archive to their content.
type files map[string][]byte

// A verified bundle has passed the signature check.
type verified struct {
	revision uint64
	sources  []policy.Source
}

func open(packed []byte, key Key, scope string) (*verified, error) {
	content, err := unpack(packed)
	if err != nil {
		return nil, err
	}
	if err := key.verify(content, scope); err != nil {
		return nil, err
	}
	revision, err := revisionOf(content[manifestFile])
	if err != nil {
		return nil, err
	}
	return &verified{revision, content.sources()}, nil
}

func readBounded(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, largest+1))
	if len(data) > largest {
		return nil, errTooLarge
	}
	return data, err
}

func unpack(packed []byte) (files, error) {
	damaged := func(err error) error {
		return fmt.Errorf(`it is not a whole .tar.gz (%w); make it with "opa build"`, err)
	}
	inflated, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, damaged(err)
	}
	plain, err := readBounded(inflated)
	if errors.Is(err, errTooLarge) {
		return nil, err
	} else if err != nil {
		return nil, damaged(err)
	}
	content, room := files{}, int64(largest)
	for archive := tar.NewReader(bytes.NewReader(plain)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return content, nil
		} else if err != nil {
			return nil, damaged(err)
		}
		name := cleanName(header.Name)
		// A sparse file is larger than its place in the archive.
		room -= header.Size
		switch _, repeated := content[name]; {
		case header.Typeflag == tar.TypeDir:
			continue
		case header.Typeflag != tar.TypeReg || repeated:
			return nil, fmt.Errorf(`%.100q is there twice, or is not a regular file; make the bundle with "opa build"`, name)
		case room < 0:
			return nil, errTooLarge
		}
		if content[name], err = io.ReadAll(archive); err != nil {
			return nil, damaged(err)
		}
	}
}

func cleanName(name string) string { return path.Clean("/" + name)[1:] }

// revisionOf reads a whole number, which may be followed by a dash and a label such as a commit.
func revisionOf(manifest []byte) (uint64, error) {
	var m struct {
		Revision string `json:"revision"`
	}
	unreadable := json.Unmarshal(manifest, &m)
	digits, _, _ := strings.Cut(m.Revision, "-")
	revision, err := strconv.ParseUint(digits, 10, 64)
	if unreadable != nil || err != nil {
		return 0, fmt.Errorf(`its revision %.50q is not a whole number, so it could be an old bundle; build it with --revision "$(date +%%s)"`, m.Revision)
	}
	return revision, nil
}

// sources undoes what "opa build" adds to a folder: the folder's own path
// before each module, and a data file where there is no data.
func (f files) sources() []policy.Source {
	names := slices.Sorted(maps.Keys(f))
	modules := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return path.Ext(name) != ".rego" })
	var folder string
	if len(modules) > 0 {
		// What the first and the last of sorted names share, all share.
		for folder, _ = path.Split(modules[0]); !strings.HasPrefix(modules[len(modules)-1], folder); {
			folder, _ = path.Split(strings.TrimSuffix(folder, "/"))
		}
	}
	var sources []policy.Source
	for _, name := range names {
		text := f[name]
		if name == dataFile && string(bytes.Join(bytes.Fields(text), nil)) == "{}" {
			continue
		}
		if path.Ext(name) == ".rego" {
			name = strings.TrimPrefix(name, folder)
		}
		sources = append(sources, policy.Source{Name: name, Text: text})
	}
	return sources
}
