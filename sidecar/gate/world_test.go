package gate

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const rules = `package countersign

allow contains "small" if input.arguments.path in {"/small", "/stall", "/harmless"}

repeatable if input.arguments.path == "/harmless"

ask contains {"reason": "large"} if input.arguments.path == "/large"

ask contains {"reason": "huge", "quorum": 2} if input.arguments.path == "/huge"
`

// A world is a gate with a real ledger and target, and a clock that the test moves.
type world struct {
	*Gate
	t       testing.TB
	ledger  *faultyLedger
	options Options
	*surroundings
}

// surroundings are the clock and the target, which replicas share.
type surroundings struct {
	passed atomic.Int64
	calls  atomic.Int64
	// serve, if set, answers in place of the target's usual 200.
	serve atomic.Pointer[http.HandlerFunc]
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return buildWorld(t)
}

func buildWorld(t testing.TB) *world { return worldAt(t, t.TempDir(), time.Now()) }

func worldAt(t testing.TB, dir string, start time.Time) *world {
	w := &world{t: t, surroundings: &surroundings{}}
	now := func() time.Time { return start.Add(time.Duration(w.passed.Load())) }
	log := slog.New(slog.DiscardHandler)

	target := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		call := w.calls.Add(1)
		if serve := w.serve.Load(); serve != nil {
			(*serve)(rw, r)
			return
		}
		fmt.Fprint(rw, "call ", call)
	}))
	t.Cleanup(target.Close)
	store := must(ledger.OpenEmbedded(dir, now, log))
	t.Cleanup(func() { _ = store.Close() })
	w.ledger = &faultyLedger{Ledger: store}

	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	keys := envelope.NewKeyring(key, envelope.TrustedKey{Key: envelope.PublicKey(key), Trust: envelope.Propose | envelope.Approve})
	boundary := must(executors.New(executors.Options{
		Deployment: "test", Keys: keys, Now: now,
		Targets: map[string]executors.TargetConfig{"api": {HTTP: &executors.HTTPConfig{URL: target.URL}}},
	}))
	t.Cleanup(boundary.Close)
	limits, times := config.Defaults()
	w.options = Options{
		Deployment: "test", Issuer: "test", Ledger: w.ledger, Keys: keys,
		Runner:    &Runner{Boundary: boundary, Policy: w.load(rules), Owners: map[string]string{"bot": ""}},
		Directory: approvers.Directory{"default": {Members: []string{"ana", "ben"}}, approvers.Auditors: {Members: []string{"eve"}}},
		Limits:    limits, Times: times, Now: now, Log: log,
	}
	w.Gate = New(w.options)
	t.Cleanup(func() { w.stop() })
	return w
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) load(source string) *policy.Policy {
	dir := w.t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "policy.rego"), []byte(source), 0o600); err != nil {
		w.t.Fatal(err)
	}
	return must(policy.Load(dir))
}

// start turns on the sweep, which tests of exact moments leave off.
func (w *world) start() {
	if err := w.Start(w.t.Context()); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) stop() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if err := w.Drain(ctx); err != nil {
		w.t.Error(err)
	}
	w.Close()
}

func (w *world) restart() {
	w.stop()
	w.Gate = New(w.options)
	w.start()
}

func (w *world) pass(d time.Duration) { w.passed.Add(int64(d)) }

func (w *world) targetDoes(serve http.HandlerFunc) { w.serve.Store(&serve) }

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func post(path string) *wire.Proposal {
	return &wire.Proposal{TaskID: "task", Target: "api", Arguments: fmt.Appendf(nil, `{"method":"POST","path":%q,"body":"{\"n\":1}"}`, path)}
}

func largeOnRequest() *wire.Proposal {
	p := post("/large")
	p.Run = record.OnRequest
	return p
}

func (w *world) propose(p *wire.Proposal, key string, want record.State) *wire.Action {
	w.t.Helper()
	action, err := w.Propose(w.t.Context(), "bot", p, key, 0)
	return w.expect(action, err, want)
}

func (w *world) read(id string, wait time.Duration, want record.State) *wire.Action {
	w.t.Helper()
	action, err := w.Read(w.t.Context(), "bot", id, wait)
	return w.expect(action, err, want)
}

func (w *world) expect(action *wire.Action, err error, want record.State) *wire.Action {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("want %s, got the error: %v", want, err)
	}
	if action.State != want {
		w.t.Fatalf("want %s, got %s: %s", want, action.State, action.Next)
	}
	return action
}

func (w *world) vote(person string, action *wire.Action, choice approvers.Choice) error {
	_, err := w.Vote(w.t.Context(), approvers.Voter{Person: person, Via: "token"}, action.ID, &wire.Ballot{Digest: action.Digest, Vote: choice})
	return err
}

func (w *world) approve(action *wire.Action) {
	w.t.Helper()
	if err := w.vote("ana", action, approvers.Approve); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) wantCode(err error, want wire.Code) {
	w.t.Helper()
	if err == nil || w.Problem(err).Code != want {
		w.t.Fatalf("want %s, got %v", want, err)
	}
}

func (w *world) wantCalls(want int64) {
	w.t.Helper()
	if got := w.calls.Load(); got != want {
		w.t.Fatalf("the target got %d calls, want %d", got, want)
	}
}

// forever is a wait that only an action's end cuts short.
const forever = time.Hour

// faultyLedger fails chosen commits, either before or after applying them.
type faultyLedger struct {
	ledger.Ledger
	mu sync.Mutex
	// The commits numbered from first to last fail.
	commits, first, last int
	applied              bool
	incarnation          string
}

func (f *faultyLedger) fail(nth, count int, applied bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.first, f.last, f.applied = f.commits+nth, f.commits+nth+count-1, applied
}

func (f *faultyLedger) Commit(ctx context.Context, b *ledger.Batch) error {
	f.mu.Lock()
	f.commits++
	fails, applied := f.first <= f.commits && f.commits <= f.last, f.applied
	if f.incarnation != "" {
		b.RequireIncarnation("")
	}
	f.mu.Unlock()
	if !fails {
		return f.Ledger.Commit(ctx, b)
	}
	if applied {
		_ = f.Ledger.Commit(ctx, b)
	}
	return ledger.ErrUnavailable
}

func (f *faultyLedger) reincarnate() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.incarnation += "again"
}

func (f *faultyLedger) Incarnation(ctx context.Context) (string, error) {
	incarnation, err := f.Ledger.Incarnation(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	return incarnation + f.incarnation, err
}
