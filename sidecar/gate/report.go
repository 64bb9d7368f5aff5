package gate

import (
	"context"
	"log/slog"

	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/telemetry"
)

func (g *Gate) described(h *held) *telemetry.Action {
	a := &telemetry.Action{Deployment: g.deployment, ID: h.id(), Agent: h.Proposal.Actor, State: string(h.State), Asked: h.Asked()}
	if h.action != nil {
		a.Target = h.action.Target.Name
	}
	return a
}

// measure counts a change that is committed.
func (c *change) measure(ctx context.Context) {
	g, action := c.gate, c.gate.described(c.held)
	if c.State != c.before.State {
		g.telemetry.Entered(ctx, action)
	}
	if c.Observation != c.before.Observation {
		g.telemetry.Observed(action, string(c.Effect()))
	}
	if len(c.Votes) > len(c.before.Votes) {
		g.telemetry.Voted(g.deployment, c.State != record.Denied)
		if c.State != record.Pending {
			g.telemetry.Answered(g.deployment, c.now.Time().Sub(c.Proposal.CreatedAt.Time()))
		}
	}
}

// report logs a change that is committed.
func (c *change) report(ctx context.Context) {
	if o := c.Observation; o != c.before.Observation && (o.Effect == record.Contradicted || o.Effect == record.EffectUnknown) {
		c.gate.log.Warn("effect "+string(o.Effect), "id", c.id(), "agent", c.Proposal.Actor, "why", o.Detail)
	}
	level := slog.LevelInfo
	switch {
	case c.State == c.before.State && c.Proposal.Digest == c.before.Proposal.Digest:
		return
	case c.State == record.Unknown || c.State == record.Failed || c.State == record.Undeliverable:
		level = slog.LevelWarn
	case !c.Asked() && c.State != record.Denied:
		level = slog.LevelDebug
	}
	if !c.gate.log.Enabled(ctx, level) {
		return
	}
	attrs := []slog.Attr{slog.String("id", c.id()), slog.String("agent", c.Proposal.Actor), slog.String("digest", c.Proposal.Digest.Short())}
	if c.action != nil {
		attrs = append(attrs, slog.String("target", c.action.Target.Name))
	}
	if c.Cause.Reason != "" {
		attrs = append(attrs, slog.String("why", c.Cause.Reason))
	}
	if c.State == record.Pending && c.Proposal.Reissued != "" {
		attrs = append(attrs, slog.String("reissued", c.Proposal.Reissued))
	}
	c.gate.log.LogAttrs(ctx, level, "action "+string(c.State), attrs...)
}
