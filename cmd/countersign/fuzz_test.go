package main

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// The flags of propose give the sidecar exactly the header and the body that were typed.
func FuzzRequestFlags(f *testing.F) {
	f.Add("Accept: a:b ", `{"n":1}`)
	f.Add("Content-Type:", "\x00\xff")
	f.Fuzz(func(t *testing.T, header, data string) {
		if strings.HasPrefix(data, "@") {
			t.Skip("it names a file")
		}
		encoded, err := requestFlags{Header: []string{header}, Data: data}.arguments(t.Context(), "POST", "/", "")
		name, value, isHeader := strings.Cut(header, ":")
		if (err == nil) != (isHeader && utf8.ValidString(header)) {
			t.Fatalf("%q gives %v", header, err)
		}
		var sent httpArguments
		if err == nil && (json.Unmarshal(encoded, &sent) != nil || sent.Body+string(sent.BodyBase64) != data ||
			!slices.Equal(sent.Headers[strings.ToLower(name)], []string{strings.Trim(value, " \t")})) {
			t.Fatalf("%q and %q are sent as %s", header, data, encoded)
		}
	})
}

func FuzzSSHCommand(f *testing.F) {
	f.Add("--\x00ls\x00--\x00a b")
	f.Add("ls | wc")
	f.Fuzz(func(t *testing.T, joined string) {
		argv, err := (&sshCmd{Command: strings.Split(joined, "\x00")}).argv()
		if err == nil && (strings.Join(argv, "\x00") != strings.TrimPrefix(joined, "--\x00") || !utf8.ValidString(joined)) {
			t.Fatalf("%q is sent as %q", joined, argv)
		}
	})
}

func FuzzDigestFlag(f *testing.F) {
	review := new(wire.Review)
	review.Digest = envelope.Digest(digestPrefix + strings.Repeat("0123456789abcdef", 4))
	f.Add("SHA256:0123456789AB")
	f.Add("")
	f.Fuzz(func(t *testing.T, given string) {
		if (&person{link: new(link)}).matchDigest(given, review) == nil && !strings.Contains(strings.ToLower(given), "0123456789ab") {
			t.Fatalf("%q passes for %s", given, review.Digest)
		}
	})
}

// Whatever a client on stdio wrote, a refusal is one line that it can read.
func FuzzMCPLine(f *testing.F) {
	f.Add([]byte(`{"id":"\ud800","id":{"a":1},"method":"tools/call","params":{"name":"\xff"}}`))
	f.Add([]byte("{\"id\":[1,\r2],\"method\":1}"))
	f.Fuzz(func(t *testing.T, line []byte) {
		if bytes.ContainsRune(line, '\n') {
			t.Skip()
		}
		var out bytes.Buffer
		m, _ := parseMCP(line)
		(&mcpRelay{out: &out}).fail(m, 1, string(line))
		if !jsontext.Value(out.Bytes()).IsValid() || bytes.Count(out.Bytes(), []byte("\n")) != 1 {
			t.Fatalf("%q is answered with %q", line, &out)
		}
	})
}
