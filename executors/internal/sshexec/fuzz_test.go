package sshexec

import (
	"bytes"
	"crypto/ed25519"
	"encoding/binary"
	"encoding/hex"
	"encoding/json/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

var fuzzKey = ed25519.NewKeyFromSeed([]byte("a seed of exactly thirty-two b's"))

func FuzzPinnedKeys(f *testing.F) {
	public := string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(fuzzKey.Public()))))
	f.Add("# scanned\r\n[host]:22 " + public)
	f.Add("@revoked host " + public)
	f.Add("-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmU")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := newPin(Config{HostKeys: []string{text}}, endpoint{})
		if err != nil {
			if strings.Contains(err.Error(), "b3BlbnNzaC1rZXkt") {
				t.Fatal(err)
			}
			return
		}
		for _, key := range p.keys {
			if !strings.Contains(text, key.Type()) || p.check("host:22", nil, key) != nil || len(p.preferred()) == 0 {
				t.Fatalf("no host could meet the pin %s", p)
			}
		}
	})
}

// Whatever surrounds a key, and wherever its lines break, no half of it is stored.
func FuzzOutput(f *testing.F) {
	f.Add([]byte("key: \\"), []byte("\xff"), uint8(7), uint16(100))
	f.Add([]byte("é"), []byte{}, uint8(64), uint16(1))
	redactor := newRedactor("the key's file", fuzzKey)
	f.Fuzz(func(t *testing.T, before, after []byte, width uint8, limit uint16) {
		digits := hex.EncodeToString(fuzzKey.Seed())
		wrapped := bytes.Join(slices.Collect(slices.Chunk([]byte(digits), int(width)+1)), []byte("\r\n"))
		r := &result{ending: ending{Signal: "TERM"}, stdout: output{most: int(limit)}, redactor: redactor}
		must(r.stdout.Write(slices.Concat(before, wrapped, after)))
		var s stored
		if err := json.Unmarshal(r.Capture(int(limit)).JSON, &s); err != nil {
			t.Fatal(err)
		}
		kept := string(s.StdoutBase64)
		if s.Stdout != nil {
			kept = *s.Stdout
		}
		if flat := strings.ReplaceAll(kept, "\r\n", ""); len(kept) > int(limit) || strings.Contains(flat, digits[:32]) || strings.Contains(flat, digits[32:]) {
			t.Fatalf("%q is kept under a limit of %d", kept, limit)
		}
	})
}

func FuzzEnding(f *testing.F) {
	f.Add(false, []byte{0, 0, 0, 3})
	f.Add(true, ssh.Marshal(struct{ Name, Rest string }{"KILL\n", "x"}))
	f.Fuzz(func(t *testing.T, signal bool, payload []byte) {
		e := endingIn(&ssh.Request{Type: map[bool]string{false: "exit-status", true: "exit-signal"}[signal], Payload: payload})
		switch {
		case e == nil:
		case signal != (e.ExitCode == nil), !signal && *e.ExitCode != binary.BigEndian.Uint32(payload):
			t.Fatalf("%q is read as %s", payload, e)
		case len(e.String()) > 30 || strconv.QuoteToASCII(e.String()) != `"`+e.String()+`"`:
			t.Fatalf("the host chose the summary %q", e)
		}
	})
}
