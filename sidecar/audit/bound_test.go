package audit

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/internal/durable"
)

// endless counts how much of a line without end was read.
type endless int

func (e *endless) Read(p []byte) (int, error) {
	*e += endless(len(p))
	clear(p)
	return len(p), nil
}

func TestALineThatNoSidecarWritesIsNotBuffered(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.seal(1)
	start, _, _ := strings.Cut(w.export(), "\n")
	for opening, most := range map[string]endless{"": 1 << 20, `{"v":1,"checkpoint":"`: 1 << 20, recordOpens: 2 * LongestLine} {
		var read endless
		r := w.verify(FromReader("export", io.MultiReader(strings.NewReader(start+"\n"+opening), &read)))
		if w.damaged(r, "longer than any"); r.Damage.Line != 2 || read > most {
			t.Errorf("after %q, %d bytes were read up to %v", opening, read, r.Damage)
		}
	}
}

func TestZerosAtTheEndOfAFileAreATornLine(t *testing.T) {
	t.Parallel()
	w, zeros := newWorld(t), make([]byte, 5*longestNote)
	a := w.archiver()
	w.seal(1)
	w.archive(a)
	w.check(durable.Append(a.file.path, zeros))
	path := filepath.Join(t.TempDir(), "export")
	w.check(os.WriteFile(path, append([]byte(w.export()), zeros...), 0o600))
	w.seal(1)
	w.archive(a)
	w.intact(must(Open(a.Dir)), 5)

	export := w.exporter()
	file := must(export.Resume(path))
	defer file.Close()
	w.check(export.Run(t.Context(), file))
	w.intact(must(Open(path)), 5)
}

func TestWhatWouldNotFitALineIsLeftOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	huge := bytes.Repeat([]byte{0xFF}, LongestLine/4*3)
	(&Journal{Ledger: w, Log: quiet}).Policy(t.Context(), "p1", []PolicyFile{NewPolicyFile("data.json", huge)})
	w.seal(0)
	if export := w.export(); len(export) > longestNote || !strings.Contains(export, `"detail":"p1"`) {
		t.Errorf("the export has %d bytes: %.2000s", len(export), export)
	}
	reader := &Reader{Payload: func(context.Context, string) ([]byte, error) { return huge, nil }}
	line := recordLine(1, []byte(`{"id":"a","action":{"arguments":{"body":{"length":50331648,"sha256":"`+envelope.PayloadOf(huge).SHA256+`"}}}}`))
	if _, bound := boundPayload(line); bound.Length != len(huge) || must(reader.payloadOf(t.Context(), line)) != nil {
		t.Errorf("a payload of %d bytes is exported", bound.Length)
	}
}
