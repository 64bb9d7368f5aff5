// Package telemetry reports what the sidecar does, as Prometheus metrics and OpenTelemetry traces.
//   - It is told names from the config, ids and states. It never sees what an
//     agent wrote or a target answered, so it cannot pass them on.
//   - It changes nothing that is sent: no header is added to a request.
//   - A collector that is slow or away holds up no action.
//
// docs/monitoring.md lists the metrics and the spans.
package telemetry

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// A Reporter lasts as long as the process. A nil one reports nothing.
type Reporter struct {
	registry *prometheus.Registry

	requests, actions, votes, effects, cardFailures *prometheus.CounterVec
	policy, target, ledger, people                  *prometheus.HistogramVec
	// openCards is reported at a scrape, beside the other limits' refusals.
	openCards atomic.Uint64

	// tracer is nil unless traces are exported.
	tracer trace.Tracer
	flush  func(context.Context) error
}

// New returns a reporter that keeps metrics. [Reporter.ExportTraces] adds traces.
func New() *Reporter {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, labels)
	}
	quick := []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 2.5}
	return &Reporter{
		registry:     registry,
		requests:     counter("http_requests_total", "Requests answered, by door and status.", "door", "status"),
		actions:      counter("actions_total", "Actions that this process brought into a state.", "deployment", "agent", "target", "tier", "state"),
		votes:        counter("votes_total", "Votes counted.", "deployment", "vote"),
		effects:      counter("effects_total", "Read-backs that ended.", "deployment", "target", "effect"),
		cardFailures: counter("card_failures_total", "Failed tries to post or update a card.", "deployment"),
		policy:       histogram("policy_seconds", "Time to evaluate policy.", quick, "verdict"),
		ledger:       histogram("ledger_commit_seconds", "Time until a batch is durable, or has failed.", quick, "result"),
		target:       histogram("target_seconds", "Time from consumption to the start of the target's answer.", []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 120}, "target"),
		people:       histogram("approval_seconds", "Time from a proposal to people's decision.", []float64{5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 4 * 3600}, "deployment"),
	}
}

const prefix = "countersign_"

// Decided reports an evaluation of policy. Its verdict is "error" if it failed.
func (r *Reporter) Decided(ctx context.Context, began time.Time, policyID, verdict string) {
	if r == nil {
		return
	}
	r.policy.WithLabelValues(verdict).Observe(time.Since(began).Seconds())
	if r.tracing(ctx) {
		r.step(ctx, "policy", trace.SpanKindInternal, began, verdict == "error", attribute.String("countersign.policy.id", policyID), attribute.String("countersign.verdict", verdict))
	}
}

// Committed reports a batch. A refused one counts as answered: the ledger works.
func (r *Reporter) Committed(ctx context.Context, began time.Time, answered bool) {
	if r == nil {
		return
	}
	result := "answered"
	if !answered {
		result = "unavailable"
	}
	r.ledger.WithLabelValues(result).Observe(time.Since(began).Seconds())
	if r.tracing(ctx) {
		r.step(ctx, "ledger", trace.SpanKindInternal, began, !answered)
	}
}

// Sent reports an attempt that was consumed.
func (r *Reporter) Sent(ctx context.Context, began time.Time, target string, answered bool) {
	if r == nil {
		return
	}
	r.target.WithLabelValues(target).Observe(time.Since(began).Seconds())
	if r.tracing(ctx) {
		r.step(ctx, "send", trace.SpanKindClient, began, !answered, attribute.String("countersign.target", target))
	}
}

// An Action is what may be reported about one.
type Action struct {
	Deployment, ID, Agent, Target, State string
	// Asked is set if it went to people.
	Asked bool
}

func (a *Action) tier() string {
	if a.Asked {
		return "people"
	}
	return "automatic"
}

// Entered reports that an action's new state is committed.
func (r *Reporter) Entered(ctx context.Context, a *Action) {
	if r == nil {
		return
	}
	r.actions.WithLabelValues(a.Deployment, a.Agent, a.Target, a.tier(), a.State).Inc()
	if r.tracing(ctx) {
		trace.SpanFromContext(ctx).SetAttributes(a.attributes()...)
	}
}

// Voted reports a vote that is committed.
func (r *Reporter) Voted(deployment string, approves bool) {
	if r == nil {
		return
	}
	vote := "deny"
	if approves {
		vote = "approve"
	}
	r.votes.WithLabelValues(deployment, vote).Inc()
}

// Answered reports how long people took to approve or deny an action.
func (r *Reporter) Answered(deployment string, took time.Duration) {
	if r != nil {
		r.people.WithLabelValues(deployment).Observe(took.Seconds())
	}
}

// Observed reports how a read-back ended.
func (r *Reporter) Observed(a *Action, effect string) {
	if r != nil {
		r.effects.WithLabelValues(a.Deployment, a.Target, effect).Inc()
	}
}

// CardFailed reports a failed try to deliver a card.
func (r *Reporter) CardFailed(deployment string) {
	if r != nil {
		r.cardFailures.WithLabelValues(deployment).Inc()
	}
}

// RefusedForOpenCards counts a proposal that met limits.open_cards.
func (r *Reporter) RefusedForOpenCards() {
	if r != nil {
		r.openCards.Add(1)
	}
}

// OpenCardsRefusals returns that count.
func (r *Reporter) OpenCardsRefusals() uint64 { return r.openCards.Load() }
