package audit

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/sidecar/ledger"
)

func TestANewSealerCarriesOnWithoutABreak(t *testing.T) {
	w, lines := twoLogs(t)
	if r := w.intact(text(strings.Join(lines, "")), 22); r.Logs != 2 || len(r.Unknown) != 0 {
		t.Errorf("%+v", r)
	}
}

func TestALedgerThatGoesBackNeverGetsASecondTree(t *testing.T) {
	for name, forgets := range map[string]bool{"the same sealer": false, "one that knows no better": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.seal(1)
			old := must(w.Get(t.Context(), headKey)).Value
			w.seal(1)
			w.commit(func(b *ledger.Batch) { b.Put(headKey, old, time.Hour) })
			if forgets {
				w.restart(w.notary)
			}
			w.seal(1)
			w.intact(text(w.export()), 5+5, "went back in time")
		})
	}
}

func TestACheckpointByAnUntrustedKeyIsNotExtended(t *testing.T) {
	w := newWorld(t)
	w.seal(1)
	forged := must(must(NewNotary(keyOf(3))).sign(w.sealer.known.text()))
	w.commit(func(b *ledger.Batch) { b.Put(headKey, []byte(forged), time.Hour) })
	w.seal(1)
	w.intact(text(w.export()), 6, "not signed by a trusted key")
}

func TestAnEmptiedLedgerIsABreakThatNamesWhatWasLost(t *testing.T) {
	w := newWorld(t)
	a := w.archiver()
	w.seal(1)
	w.archive(a)
	w.seal(1)
	w.replaceLedger()
	w.seal(1)
	w.archive(a)
	if r := w.intact(must(Open(a.Dir)), 6, "emptied"); !strings.Contains(r.Breaks[0].Detail, "had reached 5 records") {
		t.Error(r.Breaks[0])
	}
}

// failing reports each commit as unanswered, having applied it or not.
type failing struct {
	ledger.Ledger
	applies bool
}

func (f failing) Commit(ctx context.Context, b *ledger.Batch) (err error) {
	if f.applies {
		err = f.Ledger.Commit(ctx, b)
	}
	return errors.Join(err, ledger.ErrUnavailable)
}

func TestAFailedCommitLosesAndRepeatsNothing(t *testing.T) {
	for _, applies := range []bool{false, true} {
		w := newWorld(t)
		w.seal(1)
		w.claim(1)
		w.sealer.Ledger = failing{w, applies}
		if _, err := w.sealer.Step(t.Context()); err == nil {
			t.Fatal("the commit succeeded")
		}
		w.sealer.Ledger = w
		w.seal(1)
		w.intact(text(w.export()), 6+2)
	}
}

func TestOneInstanceSealsAndArchivesAtATime(t *testing.T) {
	w := newWorld(t)
	other, first, second := *w.sealer, w.archiver(), w.archiver()
	w.sealer.Shared, other.Shared, first.Shared, second.Shared = true, true, true, true
	w.seal(1)
	w.archive(first)
	w.seal(1)
	w.commit(func(b *ledger.Batch) {
		b.Put(sealLeaseKey, []byte(w.sealer.name), time.Hour)
		b.Put(archiveLeaseKey, []byte(first.name), time.Hour)
	})
	for _, step := range []func(context.Context) (bool, error){other.Step, second.Step} {
		if _, err := step(t.Context()); !errors.Is(err, ledger.ErrConflict) {
			t.Errorf("the second instance: %v", err)
		}
	}
}

func TestWhatNoSidecarWroteIsSealedToo(t *testing.T) {
	w := newWorld(t)
	w.commit(func(b *ledger.Batch) {
		for _, entry := range []string{"", "not JSON\xFF", "{\n}", "{} "} {
			b.Append([]byte(entry))
		}
	})
	w.seal(0)
	w.intact(text(w.export()), 5)
}

func TestTheJournalRecordsChangesAndEachSourceOnce(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	j := &Journal{Ledger: w, Log: quiet}
	want := func(events ...string) {
		t.Helper()
		var got []string
		for _, entry := range must(w.Log(ctx, "", 100)) {
			about := subjectOf(&Line{Record: entry.Value})
			got = append(got, about.Kind+" "+about.Detail+string(about.Data))
		}
		if !slices.Equal(got, events) {
			t.Errorf("got %q, want %q", got, events)
		}
	}
	const source = `{"files":[{"name":"f","text":"x"}]}`
	for _, id := range []string{"a", "a", "b", "a"} {
		j.Policy(ctx, id, []PolicyFile{NewPolicyFile("f", []byte("x"))})
	}
	j.PolicyError(ctx, errors.New("typo"))
	want("policy a"+source, "policy b"+source, "policy a", "policy_error typo")
	w.replaceLedger()
	j.Config(ctx, []byte("{}"))
	j.Config(ctx, []byte("{}"))
	want("policy a"+source, "config {}")
}
