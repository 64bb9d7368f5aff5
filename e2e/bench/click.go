package main

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/client"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const clickRow = "Slack click to target"

// measureClicks times approvals from the stand-in's sending of the click to the
// target's having the request. With live Slack, add its round trips.
func (s settings) measureClicks(ctx context.Context) error {
	fmt.Printf("\n%-24s %8s %17s %9s %9s %7s %10s\n", clickRow, "", "range ms", "p50 ms", "p99 ms", "", "delivered")
	for _, transport := range []rig.Transport{rig.SocketMode, rig.Callbacks} {
		took, err := s.clicks(ctx, transport)
		if err != nil {
			return fmt.Errorf("%s over %s: %w", clickRow, transport, err)
		}
		slices.Sort(took)
		n, ms := len(took), func(i int) float64 { return 1000 * took[i].Seconds() }
		fmt.Printf("  %-22s %8s %17s %9.3f %9.3f %7s %10d\n", transport, "", fmt.Sprintf("%.1f-%.1f", ms(0), ms(n-1)), ms(n/2), ms(n*99/100), "", n)
	}
	return nil
}

func (s settings) clicks(ctx context.Context, transport rig.Transport) ([]time.Duration, error) {
	arrivals := make(chan time.Time, 2*s.approvals)
	target, err := startTarget(false, func() { arrivals <- time.Now() })
	if err != nil {
		return nil, err
	}
	defer target.close()
	workspace := slacktest.New(slacktest.Options{})
	defer workspace.Close()
	config := configFor(target)
	config.UseSlack(workspace, transport, "default")
	process, at, err := s.serve(config)
	if err != nil {
		return nil, err
	}
	defer process.Kill()
	if err := transport.Connect(ctx, workspace, at); err != nil {
		return nil, err
	}
	desk := desk{workspace, client.NewAgent(at.Agents, rig.Token(agent)), arrivals}
	defer desk.bot.Close()

	took := make([]time.Duration, s.approvals)
	for i := range took {
		if took[i], err = desk.approve(ctx, i); err != nil {
			return nil, fmt.Errorf("%w\n%s", err, process.Output())
		}
	}
	if violations := workspace.Violations(); len(violations) > 0 {
		return nil, errors.New(strings.Join(violations, "\n"))
	}
	tally := side{answered: len(took), delivered: int(target.received.Load()), recorded: executedAt(at.Admin)}
	return took, tally.reconcile(ctx)
}

// A desk sees one action at a time from its proposal to its end.
type desk struct {
	workspace *slacktest.Server
	bot       *client.Agent
	arrivals  <-chan time.Time
}

func (d desk) approve(ctx context.Context, serial int) (time.Duration, error) {
	var large wire.Proposal
	if err := json.Unmarshal([]byte(proposalOf(fmt.Sprintf(`{"charge":"ch_%d","amount":90000}`, serial))), &large); err != nil {
		return 0, err
	}
	action, err := d.bot.Propose(ctx, &large, "", 0)
	if err != nil {
		return 0, err
	}
	var cards []slacktest.Message
	if err := rig.AwaitSlack(ctx, d.workspace, func() bool { cards = rig.FindCards(d.workspace, action.ID); return len(cards) > 0 }); err != nil {
		return 0, fmt.Errorf("waiting for the card: %w", err)
	}
	clicked := time.Now()
	if err := d.workspace.Click(rig.SlackUser(auditor), cards[0], "Approve"); err != nil {
		return 0, err
	}
	if action, err = d.bot.Read(ctx, action.ID, rig.Patience); err != nil {
		return 0, err
	}
	if action.State != record.Executed {
		return 0, fmt.Errorf("an approved action is %s", action.State)
	}
	return (<-d.arrivals).Sub(clicked), nil
}
