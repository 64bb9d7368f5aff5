package sshexec

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"testing"
)

func BenchmarkRedact(b *testing.B) {
	noise := make([]byte, 1<<20)
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	output, r := base64.StdEncoding.AppendEncode(nil, noise), newRedactor("the key's file", fuzzKey)
	b.SetBytes(int64(len(output)))
	for b.Loop() {
		if !bytes.Equal(r.redact(output), output) {
			b.Fatal("noise was taken for the key")
		}
	}
}
