// Command bench measures the built binary's automatic tier beside a bare reverse proxy,
// and the time from a click in the Slack stand-in to the target.
//   - Both sides get the same load and the same target, in alternating rounds.
//   - The sidecar has its default settings: nothing is switched off.
//   - A wrong answer, or a target and a ledger that disagree, fails the run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
)

// A row is one load, put on each of its sides. The first side is the baseline.
type row struct {
	name        string
	connections int
	bodySize    int
	unit        unit
	sides       []starter
}

var rows = []row{
	{"64 connections, 90 B", 64, 90, requests, []starter{startProxy, startSidecar, startRelay}},
	{"1 connection, 90 B", 1, 90, requests, []starter{startProxy, startSidecar, startRelay}},
	{"4 connections, 1 MiB", 4, 1 << 20, megabytes, []starter{startProxy, startSidecar, startRelay}},
	{"MCP, 64 conn., 90 B", 64, 90, requests, []starter{startMCPRelay, startMCPSidecar}},
	{"MCP, 1 conn., 90 B", 1, 90, requests, []starter{startMCPRelay, startMCPSidecar}},
	{"1 download, 64 MiB", 1, 90, downloads, []starter{startProxy, startRelay}},
	{"Redis, 64 conn., 90 B", 64, 90, requests, []starter{startProxy, startOnRedis}},
	{"Redis, 1 conn., 90 B", 1, 90, requests, []starter{startProxy, startOnRedis}},
}

type settings struct {
	duration          time.Duration
	rounds, approvals int
	only, binary, dir string
}

func main() {
	var s settings
	flag.DurationVar(&s.duration, "duration", time.Second, "length of one round")
	flag.IntVar(&s.rounds, "rounds", 5, "rounds for each side of each row")
	flag.IntVar(&s.approvals, "approvals", 300, "clicks to time on each Slack transport")
	flag.StringVar(&s.only, "only", "", "run only the rows whose name contains this `text`")
	flag.StringVar(&s.binary, "binary", "", "measure this `file` instead of building one")
	flag.StringVar(&s.dir, "dir", "", "`folder` on the disk to keep the ledger on (default: bin in the checkout)")
	upstream := flag.String(proxyFlag, "", "be the bare proxy for this `URL`; the benchmark sets it")
	mcpUpstream := flag.String(relayFlag, "", "be the bare MCP relay for this `URL`; the benchmark sets it")
	flag.Parse()

	var err error
	switch {
	case *upstream != "":
		err = serveProxy(*upstream)
	case *mcpUpstream != "":
		err = serveMCPRelay(*mcpUpstream)
	default:
		err = s.run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (s settings) run() error {
	chosen := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !strings.Contains(r.name, s.only) })
	clicks := strings.Contains(clickRow, s.only)
	switch {
	case len(chosen) == 0 && !clicks:
		return fmt.Errorf("no row's name contains %q", s.only)
	case s.rounds < 1 || s.approvals < 1 || s.duration <= 0:
		return errors.New("-rounds, -approvals and -duration must be more than zero")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var err error
	if s.dir, err = scratch(s.dir); err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	if s.binary == "" {
		if s.binary, err = rig.Build(s.dir); err != nil {
			return err
		}
	}

	fmt.Printf("%s, %s/%s, %d cores shared with the load and the target; medians of %d rounds of %s\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), s.rounds, s.duration)
	for _, r := range chosen {
		if err := s.measure(ctx, r); errors.Is(err, errNoRedis) {
			fmt.Printf("\n%s: skipped: %v\n", r.name, err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	if clicks {
		return s.measureClicks(ctx)
	}
	return nil
}

// scratch avoids the system's temporary folder, which may be in memory, where a sync costs nothing.
func scratch(parent string) (string, error) {
	if parent == "" {
		root, err := testtools.Root()
		if err != nil {
			return "", err
		}
		parent = filepath.Join(root, "bin")
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "bench-")
}

// measure gives the row new processes, so that no row inherits another's ledger.
func (s settings) measure(ctx context.Context, r row) error {
	target, err := startTarget(nil)
	if err != nil {
		return err
	}
	defer target.close()
	if r.unit.download {
		target.answerWith(refund(downloadSize))
	}
	var sides []*side
	for _, start := range r.sides {
		side, err := start(s, target)
		if err != nil {
			return err
		}
		defer side.stop()
		sides = append(sides, side)
	}

	body := refund(r.bodySize)
	// Round 0 warms up, and counts toward the totals only.
	for round := range s.rounds + 1 {
		for _, side := range sides {
			before := target.received.Load()
			result, err := load(ctx, side, body, r, s.duration)
			if err != nil {
				return fmt.Errorf("%s: %w\n%s", side.name, err, side.process.Output())
			}
			side.answered += result.answered
			side.delivered += int(target.received.Load() - before)
			if round > 0 {
				side.rounds = append(side.rounds, result)
			}
		}
	}
	for _, side := range sides {
		if err := side.reconcile(ctx); err != nil {
			return fmt.Errorf("%s: %w", side.name, err)
		}
	}
	report(r, sides)
	for _, side := range sides {
		if side.footnote != nil {
			line, err := side.footnote(ctx)
			if err != nil {
				return err
			}
			fmt.Println("  " + line)
		}
	}
	return nil
}
