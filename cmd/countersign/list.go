package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const (
	pageSize        = 100
	longestHeadline = 72
)

type listCmd struct {
	State      []string `xor:"states" placeholder:"STATE" help:"List these states in place of pending."`
	All        bool     `xor:"states" short:"a" help:"List actions in every state."`
	Unresolved bool     `xor:"states" help:"List the writes of which only a person can say what they did."`
	Limit      uint     `default:"100" help:"List at most this many, newest first; 0 lists all."`
	personFlags
}

func (c *listCmd) Run(ctx context.Context, u *ui) error {
	states, err := c.states()
	if err != nil {
		return err
	}
	p, err := c.connect()
	if err != nil {
		return err
	}
	page := p.Unresolved
	if !c.Unresolved {
		page = func(ctx context.Context, before string, size int) (*wire.Listing, error) {
			return p.List(ctx, before, size, states...)
		}
	}
	listing, err := joinPages(ctx, c.Limit, page)
	if err != nil {
		return p.explain(err)
	}
	p.warnOfPolicy(ctx, u)
	if err := u.print(listing, table(listing, time.Now())); err != nil || u.json {
		return err
	}
	switch {
	case listing.Before != "":
		u.note("These are the newest %d; --limit 0 lists all.", len(listing.Actions))
	case len(listing.Actions) > 0:
	case c.Unresolved:
		u.note("Nothing that you may see is unresolved.")
	case c.All || len(c.State) > 0:
		u.note("There are no such actions that you may see. Only members of the groups %s and %s see them all.", approvers.Auditors, approvers.Operators)
	default:
		u.note("Nothing waits for a decision; --all lists the other actions.")
	}
	if !c.All && !c.Unresolved && len(c.State) == 0 {
		p.mentionUnresolved(ctx, u)
	}
	return nil
}

func (c *listCmd) states() (states []record.State, _ error) {
	for _, name := range c.State {
		state, err := record.ParseState(name)
		if err != nil {
			return nil, misuse("--all lists every state", "%v", err)
		}
		states = append(states, state)
	}
	if len(states) == 0 && !c.All {
		states = append(states, record.Pending)
	}
	return states, nil
}

// joinPages reads until it has limit actions or, with a limit of 0, all.
func joinPages(ctx context.Context, limit uint, read func(ctx context.Context, before string, size int) (*wire.Listing, error)) (*wire.Listing, error) {
	all := new(wire.Listing)
	for {
		size := uint(pageSize)
		if limit > 0 {
			size = min(size, limit-uint(len(all.Actions)))
		}
		limited, cancel := context.WithTimeout(ctx, answerTimeout)
		page, err := read(limited, all.Before, int(size))
		cancel()
		if err != nil {
			return nil, err
		}
		all.Actions, all.Before, all.Person = append(all.Actions, page.Actions...), page.Before, page.Person
		if all.Before == "" || limit > 0 && uint(len(all.Actions)) >= limit {
			return all, nil
		}
	}
}

func (p *person) warnOfPolicy(ctx context.Context, u *ui) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	// The listing is good without it, so a failure here is not reported.
	readiness, err := p.Ready(ctx)
	if err != nil {
		return
	}
	warn := func(what, fault string) {
		if fault != "" {
			u.note("warning: the edited %s does not load, so the last good one is in force:", what)
		}
		for line := range strings.Lines(fault) {
			u.note("warning:   %s", strings.TrimSpace(line))
		}
	}
	warn("policy", readiness.PolicyError)
	warn("config", readiness.ConfigError)
}

func table(listing *wire.Listing, now time.Time) string {
	if len(listing.Actions) == 0 {
		return ""
	}
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "ID\tDIGEST\tSTATE\tVOTES\tAGE\tAGENT\tTARGET\tACTION")
	for _, a := range listing.Actions {
		cells := []string{a.ID, a.Digest.Short(), stateAndEffect(&a.Action), votes(a.Needs, listing.Person), age(now.Sub(a.CreatedAt.Time())), a.Agent, a.Target, shorten(a.Headline)}
		for i, cell := range cells {
			cells[i] = approvers.VisibleLine(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	columns.Flush()
	return out.String()
}

// votes reads "finance 1/2 (you), security 0/1".
func votes(needs approvers.Tally, caller string) string {
	var parts []string
	for _, need := range needs {
		part := fmt.Sprintf("%s %d/%d", need.Group, len(need.Approved), need.Quorum)
		if slices.Contains(need.Approved, caller) {
			part += " (you)"
		}
		parts = append(parts, part)
	}
	return cmp.Or(strings.Join(parts, ", "), "-")
}

func shorten(headline string) string {
	if letters := []rune(headline); len(letters) > longestHeadline {
		return string(letters[:longestHeadline-1]) + "…"
	}
	return headline
}

func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < day:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/day)
}
