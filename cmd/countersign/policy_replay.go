package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/countersign-dev/countersign/sidecar/replay"
)

// The exit codes of a replay that ran to its end.
const (
	exitLoosens   exitCode = 3
	exitUndecided exitCode = 4
	exitTightens  exitCode = 5
)

type policyReplayCmd struct {
	Dir    string `arg:"" help:"The candidate policy's folder."`
	FailOn string `enum:"loosening,change,never" default:"loosening" help:"What fails the command: a loosening, any change, or never."`
	recordFlags
}

func (*policyReplayCmd) Help() string {
	return `Nothing is sent. It exits with 3 if a decision loosens, else with 4 if some action could not be
decided or there is none, else with 5 if one tightens under --fail-on change.`
}

func (c *policyReplayCmd) Run(ctx context.Context, u *ui) error {
	folder, err := c.policyFolder(c.Dir)
	if err != nil {
		return err
	}
	candidate, err := folder.candidate()
	if err != nil {
		return err
	}
	history := new(replay.History)
	source, done, err := c.records(ctx, u, history)
	if err != nil {
		return err
	}
	defer done()
	tuneGC()
	report, err := candidate.Run(ctx, source.Actions(), history)
	if err != nil {
		return unreadRecords(err)
	}
	if err := u.print(report, replayText(report)); err != nil {
		return err
	}
	switch {
	case c.FailOn == "never":
	case report.Loosened > 0:
		return exitLoosens
	case report.Undecided() > 0 || report.Actions == 0:
		return exitUndecided
	case report.Tightened > 0 && c.FailOn == "change":
		return exitTightens
	}
	return nil
}

func replayText(r *replay.Report) string {
	var out lines
	for _, change := range r.Changes {
		heading := "Tightens"
		if change.Loosens {
			heading = "LOOSENS"
		}
		heading += fmt.Sprintf(", %s: %d on %s", change.Kind, change.Count, change.Target)
		if change.Was != change.Now {
			heading += fmt.Sprintf(", was %s, now %s", change.Was, change.Now)
		}
		addSample(&out, heading, change.Sample)
	}
	addSample(&out, fmt.Sprintf("Not decided: %d need a payload that these records do not hold; export to a new file with --payloads", r.NeedPayload.Count), r.NeedPayload)
	addSample(&out, fmt.Sprintf("Not decided: %d cannot be read", r.Unreadable.Count), r.Unreadable)
	addSample(&out, fmt.Sprintf("Not decided: %d whose budgets, pins or read-backs cannot be compared", r.NotCompared.Count), r.NotCompared)
	addSample(&out, fmt.Sprintf("Would go stale if still waiting: %d, because this policy pins state that was not read for them", r.Stale.Count), r.Stale)
	if len(r.Cards) > 0 {
		out.add("%8s %8s %8s  rule", "cards", "approved", "denied")
		for _, cards := range r.Cards {
			var remark string
			if cards.AlwaysApproved {
				remark = ", always approved"
			}
			out.add("%8d %8d %8d  %s%s: %.100s", cards.Count, cards.Approved, cards.Denied, cmp.Or(cards.Place, "no rule"), remark, cards.Reason)
		}
		out.add("")
	}
	noun := "actions"
	if r.Actions == 1 {
		noun = "action"
	}
	out.add("Of %d %s: %d loosened, %d tightened, %d unchanged, %d not decided.",
		r.Actions, noun, r.Loosened, r.Tightened, r.Unchanged, r.Undecided())
	if r.Actions == 0 {
		out.add("With no recorded action, nothing is known about this policy.")
	}
	return out.String()
}

func addSample(out *lines, heading string, sample replay.Sample) {
	if sample.Count == 0 {
		return
	}
	out.add("%s", heading)
	for _, example := range sample.Examples {
		who := example.Agent
		if example.OwnRead {
			who = "the sidecar, for " + who
		}
		out.add("  %s  %s  %s", example.ID, who, example.Headline)
		if example.Why != "" {
			out.add("    │ %s", example.Why)
		}
	}
	out.add("")
}
