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
	source, done, err := c.records(ctx, u)
	if err != nil {
		return err
	}
	defer done()
	tuneGC()
	report, err := candidate.Run(ctx, source.Actions())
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
	case report.NeedPayload.Count+report.Unreadable.Count > 0 || report.Actions == 0:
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
		addSample(&out, fmt.Sprintf("%s, %s: %d on %s, was %s, now %s", heading, change.Kind, change.Count, change.Target, change.Was, change.Now), change.Sample)
	}
	addSample(&out, fmt.Sprintf("Not decided: %d need a payload that these records do not hold; export to a new file with --payloads", r.NeedPayload.Count), r.NeedPayload)
	addSample(&out, fmt.Sprintf("Not decided: %d cannot be read", r.Unreadable.Count), r.Unreadable)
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
	out.add("Of %d actions: %d loosened, %d tightened, %d unchanged, %d not decided.",
		r.Actions, r.Loosened, r.Tightened, r.Unchanged, r.NeedPayload.Count+r.Unreadable.Count)
	if r.Actions == 0 {
		out.add("With no recorded action, nothing is known about this policy.")
	} else {
		out.add("Budgets, pins and read-backs were not compared.")
	}
	return out.String()
}

func addSample(out *lines, heading string, sample replay.Sample) {
	if sample.Count == 0 {
		return
	}
	out.add("%s", heading)
	for _, example := range sample.Examples {
		out.add("  %s  %s  %s", example.ID, example.Agent, example.Headline)
		if example.Why != "" {
			out.add("    │ %s", example.Why)
		}
	}
	out.add("")
}
