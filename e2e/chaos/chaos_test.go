package chaos

import (
	"encoding/json/v2"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/internal/testtools"
)

var (
	seed = flag.Uint64("seed", 1, "seed of the mix of actions and the order of faults")
	long = flag.Bool("long", false, "run 100,000 actions through at least 200 faults, instead of each fault once")
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// A goal is the least that a run must get through.
type goal struct{ actions, faults, perSecond int }

var short = goal{actions: 1, faults: 1, perSecond: 60}

func TestFaultsOfSidecarsAndOneRedis(t *testing.T) {
	t.Parallel()
	w := standalone(t, harness.Binary())
	// The flush comes first, so that the audit sees what every other fault left behind.
	w.run(goal{90_000, 200, 500}, func() []fault { return append([]fault{flush}, w.shuffled(standaloneFaults())...) })
}

func TestFailoversUnderSentinel(t *testing.T) {
	t.Parallel()
	w := underSentinel(t, harness.Binary())
	w.run(goal{10_000, 15, 100}, func() []fault { return w.shuffled(sentinelFaults()) })
}

// run repeats rounds of every fault under load, each followed by an audit.
func (w *world) run(g goal, round func() []fault) {
	if !*long {
		g = short
	}
	t, started, injected, kinds := w.t, time.Now(), 0, 0
	for injected < g.faults || w.book.figures().Actions < g.actions {
		faults := round()
		w.injectUnderLoad(faults, g.perSecond)
		injected, kinds = injected+len(faults), len(faults)
		w.audit()
		w.mustHold("the audit")
	}
	f := w.book.figures()
	t.Logf("seed %d: %d faults of %d kinds in %s: %+v", *seed, injected, kinds, time.Since(started).Round(time.Second), f)
	if f.RanAutomatic < (f.Actions-f.Asked)/2 || f.RanAsked < max(1, f.Asked/10) || f.ReportedNotRun == 0 {
		t.Error("too few actions ran, or were refused, for the run to show anything")
	}
}

func (w *world) injectUnderLoad(faults []fault, perSecond int) {
	defer w.load(perSecond)()
	for _, f := range faults {
		w.t.Logf("at action %d: %s", len(w.book.all()), f.name)
		f.inject(w)
		w.mustHold(f.name)
	}
}

func (w *world) mustHold(after string) {
	if objections := w.book.objected(); len(objections) > 0 {
		w.t.Fatalf("seed %d, by the end of %s:\n%s", *seed, after, strings.Join(objections[:min(len(objections), 10)], "\n"))
	}
}

// A mutation replaces text that occurs once in a file of the product.
type mutation struct{ file, old, new string }

func TestABuildWithoutAGuardIsCaught(t *testing.T) {
	for name, c := range map[string]struct {
		mutations []mutation
		fault     fault
	}{
		"NX": {[]mutation{
			{"sidecar/gate/run.go", "c.batch.Require(nonceKey(claims.Nonce), ledger.Absent)", ""},
		}, putBackAtClaim},
		"incarnation": {[]mutation{
			{"sidecar/gate/settle.go", "c.Proposal.Incarnation != c.incarnation", "false"},
			{"sidecar/gate/vote.go", "c.Proposal.Incarnation != c.incarnation", "false"},
		}, restore},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := standalone(t, buildMutant(t, c.mutations))
			// On a slow machine an approval can run out before its second use.
			for try := 0; try < 10 && len(w.book.objected()) == 0; try++ {
				c.fault.inject(w)
			}
			objections := w.book.objected()
			if !slices.ContainsFunc(objections, func(o string) bool { return strings.Contains(o, ranTwice) }) {
				t.Fatalf("no approval was seen to run twice: %q", objections)
			}
			t.Log("caught: ", objections[0])
		})
	}
}

func buildMutant(t *testing.T, mutations []mutation) string {
	dir, replace := t.TempDir(), make(map[string]string)
	for _, m := range mutations {
		original := filepath.Join(testtools.MustRoot(t), m.file)
		source, err := os.ReadFile(original)
		check(t, err)
		if n := strings.Count(string(source), m.old); n != 1 {
			t.Fatalf("%s has %q %d times; aim the mutation at the guard as it is now", m.file, m.old, n)
		}
		replace[original] = filepath.Join(dir, filepath.Base(m.file))
		check(t, os.WriteFile(replace[original], []byte(strings.Replace(string(source), m.old, m.new, 1)), 0o600))
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))
	binary, err := harness.Build(dir, "-overlay", filepath.Join(dir, "overlay.json"))
	check(t, err)
	return binary
}
