package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/policy"
)

// No edit of the archive or of its files yields a policy other than the signed one.
func FuzzEditedBundle(f *testing.F) {
	s := newSigner()
	packed := s.build("7-abc", module("signed"))
	signed := must(open(packed, s.public, ""))
	plain := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))))
	f.Add(uint16(0), []byte{}, "", []byte{})
	f.Add(uint16(124), []byte("77777777777"), "", []byte{})
	f.Add(uint16(0), []byte{}, "x/../policy/q.rego", []byte(module("added")))
	f.Add(uint16(0), []byte{}, manifestFile, []byte(`{"revision":"8"}`))
	f.Add(uint16(0), []byte{}, dataFile, []byte("{} {}"))
	f.Add(uint16(0), []byte{}, signaturesFile, []byte(`{"signatures":["e30.e30."]}`))
	f.Fuzz(func(t *testing.T, at uint16, patch []byte, name string, content []byte) {
		var edited bytes.Buffer
		if name == "" {
			patched, deflated := slices.Clone(plain), must(gzip.NewWriterLevel(&edited, gzip.NoCompression))
			copy(patched[int(at)%len(plain):], patch)
			must(deflated.Write(patched))
			check(deflated.Close())
		} else if tar.NewWriter(io.Discard).WriteHeader(&tar.Header{Name: name}) == nil && !strings.HasSuffix(name, "/") {
			edited.Write(repack(packed, func(all files) { all[name] = content }))
		}
		got, err := open(edited.Bytes(), s.public, "")
		if err != nil {
			return
		}
		if got.revision != signed.revision || must(policy.Compile("", got.sources)).ID() != must(policy.Compile("", signed.sources)).ID() {
			t.Fatalf("revision %d with %q passes as signed", got.revision, got.sources)
		}
	})
}
