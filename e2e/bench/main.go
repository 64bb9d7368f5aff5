// Command bench measures the built binary's automatic tier beside a bare reverse proxy and OPA's
// server, its footprint, and the time from a click in the Slack stand-in to the target.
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

type settings struct {
	duration, soak                     time.Duration
	rounds, approvals, stored, pending int
	only, binary, dir                  string
	beside                             []string
}

func main() {
	var s settings
	flag.DurationVar(&s.duration, "duration", time.Second, "length of one round")
	flag.IntVar(&s.rounds, "rounds", 5, "rounds for each side of each row")
	flag.IntVar(&s.approvals, "approvals", 300, "clicks to time on each Slack transport")
	flag.IntVar(&s.stored, "stored", 1_000_000, "finished actions in the row with a history")
	flag.IntVar(&s.pending, "pending", 10_000, "pending actions in that row, each with a waiting caller")
	flag.DurationVar(&s.soak, "soak", 0, "instead of the rows, keep up a mixed load for this long and report memory")
	flag.StringVar(&s.only, "only", "", "run only the rows whose name contains this `text`")
	flag.StringVar(&s.binary, "binary", "", "measure this `file` instead of building one")
	flag.Func("beside", "also measure this other `build` on each row's first door; it can be repeated", func(binary string) error {
		s.beside = append(s.beside, binary)
		return nil
	})
	flag.StringVar(&s.dir, "dir", "", "`folder` on the disk to keep the ledger on (default: bin in the checkout)")
	ca := flag.String(caFlag, "", "the bare proxy trusts this `certificate`; the benchmark sets it")
	upstream := flag.String(proxyFlag, "", "be the bare proxy for this `URL`; the benchmark sets it")
	mcpUpstream := flag.String(relayFlag, "", "be the bare MCP relay for this `URL`; the benchmark sets it")
	flag.Parse()

	var err error
	switch {
	case *upstream != "":
		err = serveProxy(*upstream, *ca)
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
	clicks, footprint := strings.Contains(clickRow, s.only), strings.Contains(footprintRow, s.only)
	switch {
	case len(chosen) == 0 && !clicks && !footprint:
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

	if s.soak > 0 {
		return s.measureSoak(ctx)
	}
	fmt.Printf("%s, %s/%s, %d cores shared with the load and the target; medians of %d rounds of %s\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), s.rounds, s.duration)
	if footprint {
		if err := s.measureFootprint(); err != nil {
			return err
		}
	}
	for _, r := range chosen {
		if err := s.measure(ctx, r); err != nil {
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
