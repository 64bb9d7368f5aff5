package audit

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keyOf(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
}

// A world is a ledger with its sealer. Its notary signs with key 1, and trusts key 2 too.
type world struct {
	t testing.TB
	ledger.Ledger
	notary  *Notary
	sealer  *Sealer
	actions int
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, notary: must(NewNotary(keyOf(1), envelope.PublicKey(keyOf(2))))}
	w.replaceLedger()
	w.restart(w.notary)
	return w
}

func (w *world) replaceLedger() {
	store := must(ledger.OpenEmbedded(w.t.TempDir(), time.Now, quiet))
	w.t.Cleanup(func() { _ = store.Close() })
	w.Ledger = store
}

func (w *world) restart(n *Notary) {
	w.sealer = &Sealer{Ledger: w, Deployment: "support", Notary: n, Page: MostInSeal, Log: quiet}
}

func (w *world) commit(fill func(*ledger.Batch)) {
	w.t.Helper()
	batch := ledger.NewBatch()
	fill(batch)
	w.check(w.Commit(w.t.Context(), batch))
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func idOf(n int) string { return fmt.Sprintf("action-%d", n) }

func payloadOf(id string) []byte { return []byte("the payload of " + id) }

// claim logs a decision and an outcome for each action, together as long as a real action's average two.
func (w *world) claim(actions int) {
	w.commit(func(b *ledger.Batch) {
		for range actions {
			id := idOf(w.actions)
			w.actions++
			body := envelope.PayloadOf(payloadOf(id))
			b.Append(fmt.Appendf(nil, `{"v":1,"id":%q,"kind":"decision","result":"allow","action":{"arguments":{"body":{"length":%d,"sha256":%q}},"policy_id":"p1"}}`, id, body.Length, body.SHA256))
			b.Append(fmt.Appendf(nil, `{"v":1,"id":%q,"kind":"outcome","result":"executed","detail":"\u00e9 é %s"}`, id, strings.Repeat("x", 480)))
		}
	})
}

func (w *world) seal(actions int) {
	w.t.Helper()
	w.claim(actions)
	for must(w.sealer.Step(w.t.Context())) {
		continue
	}
}

func (w *world) exporter() *Export {
	reader := &Reader{Ledger: w, Payload: func(_ context.Context, id string) ([]byte, error) { return payloadOf(id), nil }}
	return &Export{Fetch: func(ctx context.Context, from, after Cursor) (*wire.SealedPage, error) {
		return reader.Page(ctx, w.notary, from, after)
	}}
}

func (w *world) export() string {
	w.t.Helper()
	var out strings.Builder
	w.check(w.exporter().Run(w.t.Context(), &out))
	return out.String()
}

func (w *world) archiver() *Archiver {
	return &Archiver{Ledger: w, Dir: filepath.Join(w.t.TempDir(), "support"), Retain: 10, Log: quiet}
}

func (w *world) archive(a *Archiver) {
	for must(a.Step(w.t.Context())) {
		continue
	}
}

func text(export string) *Source { return FromReader("export", strings.NewReader(export)) }

func (w *world) verify(s *Source) *Report {
	return must(Verify(w.t.Context(), s, Checks{Notary: w.notary}))
}

// intact also wants a break for each of the given causes.
func (w *world) intact(s *Source, records int64, breaks ...string) *Report {
	w.t.Helper()
	r := w.verify(s)
	if r.Damage != nil || r.Unproved || r.Records != records || len(r.Breaks) != len(breaks) {
		w.t.Fatalf("want %d records and the breaks %q, got %+v", records, breaks, r)
	}
	for i, cause := range breaks {
		if !strings.Contains(r.Breaks[i].Detail, cause) {
			w.t.Errorf("the break is %q, want %q", r.Breaks[i].Detail, cause)
		}
	}
	return r
}

func (w *world) damaged(r *Report, how string) {
	w.t.Helper()
	if r.Damage == nil || !strings.Contains(r.Damage.Detail, how) {
		w.t.Errorf("the damage is %v, want %q", r.Damage, how)
	}
}
