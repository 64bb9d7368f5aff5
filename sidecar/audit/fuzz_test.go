package audit

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/pem"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
)

func FuzzLine(f *testing.F) {
	w := newWorld(f)
	w.seal(1)
	for line := range strings.Lines(w.export() + string(must(text(w.export()).Receipt(f.Context(), idOf(0), true)).Text)) {
		f.Add([]byte(strings.TrimSuffix(line, "\n")))
	}
	f.Fuzz(func(t *testing.T, written []byte) {
		if line, err := parseLine(written); err == nil && (!jsontext.Value(written).IsValid() || string(line.AppendTo(nil)) != string(written)+"\n") {
			t.Fatalf("%q is accepted", written)
		}
		// Whatever bytes the ledger holds come back from their line.
		line := recordLine(3, written).AppendTo(nil)
		if read, err := parseLine(line[:len(line)-1]); err != nil || !bytes.Equal(read.sealed(), written) || bytes.Count(line, []byte("\n")) != 1 {
			t.Fatalf("%q does not come back from %q: %v", written, line, err)
		}
	})
}

func FuzzCheckpoint(f *testing.F) {
	w := newWorld(f)
	w.seal(1)
	s := must((&Reader{Ledger: w}).seals(f.Context(), "", 1))[0]
	f.Add(s.Note)
	f.Add(must(s.member()))
	f.Add((&end{Latest, Latest, 1}).text())
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := parseCheckpoint(text); err == nil && !strings.HasPrefix(text, c.text()) {
			t.Fatalf("%q is read as %q", text, c.text())
		}
		if s, err := parseSeal(text); err == nil && !strings.HasPrefix(text, string(s.checkpoint.cursor())) {
			t.Fatalf("%q is filed under another cursor", text)
		}
		if e, err := parseEnd(text); err == nil && *must(parseEnd(e.text())) != *e {
			t.Fatalf("%q changes when it is written", text)
		}
	})
}

func FuzzKeys(f *testing.F) {
	public := envelope.PublicKey(keyOf(1))
	f.Add(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(public))}))
	f.Add([]byte("\uFEFF" + `{"keys":[{"crv":"Ed25519","x":"` + base64.RawURLEncoding.EncodeToString(public) + `"},{"crv":"Ed25519","x":"AA"}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if keys, err := ParseKeys(text); err == nil {
			if _, err := NewNotary(nil, keys...); err != nil || len(keys) == 0 {
				t.Fatalf("%q gives %d keys: %v", text, len(keys), err)
			}
		}
	})
}

// An edited export, archive or receipt passes only if each of its records is one that was sealed,
// and gives its other readers no more than an error.
func FuzzEditedLog(f *testing.F) {
	w := newWorld(f)
	w.seal(1)
	w.restart(w.notary)
	w.seal(2)
	export := w.export()
	originals := []string{export, string(must(text(export).Receipt(f.Context(), idOf(1), true)).Text)}
	for kind := range uint8(3) {
		f.Add(kind, uint16(0), uint16(0), uint16(0), "")
		f.Add(kind, uint16(400), uint16(1), uint16(0), "x")
		f.Add(kind, uint16(2), uint16(1), uint16(3), "\n")
		f.Add(kind, uint16(0), uint16(0), uint16(0), `{"v":1,"start":{"origin":"a","size":-1,"frontier":[]}}`+"\n")
	}
	f.Fuzz(func(t *testing.T, kind uint8, at, cut, copied uint16, inserted string) {
		// An edit is to bytes, unless what it inserts ends a line.
		original := originals[kind%3%2]
		units := strings.Split(original, "")
		if strings.HasSuffix(inserted, "\n") {
			units = slices.Collect(strings.Lines(original))
		}
		if inserted == "\n" {
			inserted = units[int(copied)%len(units)]
		}
		from := int(at) % len(units)
		edited := strings.Join(slices.Replace(units, from, min(from+int(cut), len(units)), inserted), "")
		source := func() *Source {
			s := text(edited)
			if s.folder = kind%3 == 2; s.folder {
				s.parts = append(s.parts, text(export[strings.LastIndex(export, `{"v":1,"start"`):strings.LastIndex(export, `{"v":1,"end"`)]).parts...)
			}
			return s
		}
		if r := must(Verify(t.Context(), source(), Checks{Notary: w.notary})); r.Damage == nil {
			for line, err := range source().records() {
				if err != nil || !strings.Contains(export, `"record":`+string(line.sealed())+"}\n") {
					t.Fatalf("%q passes: %v", edited, err)
				}
			}
		}
		for action, err := range source().Actions() {
			if err == nil && action.Decision.ID == "" {
				t.Fatal("an action has no id")
			}
		}
		if receipt, err := source().Receipt(t.Context(), idOf(1), true); err == nil && receipt.Claims == 0 {
			t.Fatal("a receipt has no claim")
		}
	})
}
