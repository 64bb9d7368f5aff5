package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
)

func TestTheExampleAgents(t *testing.T) {
	t.Parallel()
	examples := filepath.Join(testtools.MustRoot(t), "examples")
	for name, command := range map[string]func(t *testing.T) []string{
		"Python": func(t *testing.T) []string {
			return []string{testtools.Program(t, "python3"), filepath.Join(examples, "python", "agent.py")}
		},
		"TypeScript": func(t *testing.T) []string {
			return []string{testtools.Program(t, "node"), filepath.Join(examples, "typescript", "agent.mts")}
		},
		"Go": func(t *testing.T) []string {
			agent := filepath.Join(t.TempDir(), "agent")
			if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", agent, filepath.Join(examples, "go")).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			return []string{agent}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := sampleSite(t).serve()
			run := slices.Concat([]string{"run", "--"}, command(t), []string{"ch_1"})
			// An interpreter may be a script that needs other programs.
			agent := s.with("PATH=" + os.Getenv("PATH"))
			refund := func(cents string) *process { return agent.start(append(slices.Clone(run), cents)...) }
			heldID := func(p *process) string { return find(t, idPattern, p.await(p.stderr, "is pending").stderr.String()) }

			small := refund("500").exits(exitOK).stdout
			contains(t, small, `"amount":500`)
			equal(t, refund("500").exits(exitOK).stdout, small)

			denied := refund("80000")
			s.run(exitOK, "deny", heldID(denied), "--reason", "too much")
			contains(t, denied.exits(exitError).stderr, "is denied", "too much")

			approved := refund("90000")
			s.run(exitOK, "approve", heldID(approved))
			contains(t, approved.exits(exitOK).stdout, `"amount":90000`)
			s.received(smallRefund, largeRefund)
		})
	}
}
