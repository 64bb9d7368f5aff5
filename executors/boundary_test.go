package executors_test

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
)

var asked = &envelope.Approval{Asks: []envelope.Ask{{Group: "finance", Quorum: 1, Reason: "large refund"}}}

func TestAnyChangeIsRefusedBeforeConnecting(t *testing.T) {
	type presentation = executors.Presentation
	sending := func(arguments string) func(*gate, *presentation) {
		return func(g *gate, p *presentation) { p.Request = g.prepare(arguments) }
	}
	reconfigured := func(change func(*executors.TargetConfig)) func(*gate, *presentation) {
		return func(g *gate, _ *presentation) {
			c := g.options.Targets["api"]
			change(&c)
			g.options.Targets["api"] = c
			g.reload()
		}
	}
	for name, c := range map[string]struct {
		change func(*gate, *presentation)
		fields string
		class  envelope.Class
	}{
		"task":     {change: func(_ *gate, p *presentation) { p.Action.TaskID = "other" }},
		"actor":    {change: func(_ *gate, p *presentation) { p.Action.Actor = "other" }},
		"approval": {change: func(_ *gate, p *presentation) { p.Action.Approval = nil }},
		"pinned":   {change: func(_ *gate, p *presentation) { p.Action.Pinned = jsontext.Value(`{"sha":"a"}`) }},
		"expiry":   {change: func(_ *gate, p *presentation) { p.Action.ExpiresAt++ }},
		"nonce":    {change: func(_ *gate, p *presentation) { p.Action.Nonce = envelope.NewNonce() }},
		"policy":   {change: func(_ *gate, p *presentation) { p.PolicyID = "newer" }, fields: "policy_id"},
		"method":   {change: sending(strings.Replace(post, "POST", "PUT", 1)), fields: "arguments"},
		"path":     {change: sending(strings.Replace(post, "refunds", "refunds?", 1)), fields: "arguments"},
		"header":   {change: sending(strings.Replace(post, "{", `{"headers":{"a":"b"},`, 1)), fields: "arguments"},
		"body":     {change: sending(strings.Replace(post, "5", "6", 1)), fields: "arguments"},
		"stored payload": {fields: "arguments", change: func(g *gate, p *presentation) {
			p.Request = must(g.Restore("api", p.Action.Arguments, []byte(`{"amount":6}`)))
		}},
		"another target": {fields: "target", change: func(g *gate, p *presentation) {
			g.options.Targets["twin"] = g.options.Targets["api"]
			g.reload()
			p.Request = must(g.Prepare("twin", jsontext.Value(post)))
		}},
		"address":         {change: reconfigured(func(c *executors.TargetConfig) { c.HTTP.URL += "/v2" }), fields: "target"},
		"labels":          {change: reconfigured(func(c *executors.TargetConfig) { c.Labels = nil }), fields: "target"},
		"credential":      {change: reconfigured(func(c *executors.TargetConfig) { c.HTTP.Auth.Bearer = ref("env:OTHER") }), fields: "target"},
		"trust":           {change: reconfigured(func(c *executors.TargetConfig) { c.HTTP.CA = "" }), fields: "target"},
		"dialled address": {change: reconfigured(func(c *executors.TargetConfig) { _, c.HTTP.ConnectTo, _ = strings.Cut(c.HTTP.URL, "://") }), fields: "target"},
		"accepted doubts": {change: reconfigured(func(c *executors.TargetConfig) { c.HTTP.AcceptDoubts = []string{"body_on_get"} }), fields: "target"},
		"target removed":  {change: func(g *gate, _ *presentation) { g.options.Targets = nil; g.reload() }, fields: "target"},
		"surface":         {change: func(g *gate, _ *presentation) { g.options.Deployment = "other"; g.reload() }, fields: "acting_surface"},
		"other envelope":  {change: func(g *gate, p *presentation) { p.Envelope = g.seal(p.Request, asked).Envelope }},
		"no envelope":     {change: func(_ *gate, p *presentation) { p.Envelope = nil }, class: envelope.Malformed},
		"other keyring":   {change: func(g *gate, _ *presentation) { g.options.Keys = envelope.NewKeyring(nil); g.reload() }, class: envelope.UnknownKey},
		"too late":        {change: func(g *gate, _ *presentation) { g.now = g.now.Add(time.Minute) }, class: envelope.Expired},
		"operation": {fields: "operation", change: func(g *gate, p *presentation) {
			p.Action.Operation = "ssh.exec"
			claims := envelope.NewClaims("support", p.Action, digestOf(p.Action), []envelope.Approver{{Rule: "test"}}, g.now, time.Minute)
			p.Envelope = g.options.Keys.IssueLocal(claims)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := serveTLS(t, ok)
			g := newGate(t, s.target(t))
			// Reading the credential would now fail in another way.
			os.Unsetenv("TARGET_KEY")
			p := g.seal(g.prepare(post), asked)
			c.change(g, &p)
			_, err := g.execute(p)
			if c.class == "" {
				c.class = envelope.Mismatch
			}
			refused, isRefused := errors.AsType[*executors.RefusedError](err)
			if !isRefused || !errors.Is(err, c.class) {
				t.Fatalf("got %v, want a refusal of class %s", err, c.class)
			}
			equal(t, "changed fields", strings.Join(refused.Fields, ","), c.fields)
			equal(t, "consumptions", g.consumed.Load(), 0)
			s.want(t, 0, 0)
		})
	}
}

func TestAnApprovalSurvivesStorageAndAnIdenticalReload(t *testing.T) {
	s := serve(t, ok)
	g := newGate(t, s.target(t))
	p := g.seal(g.prepare(post), asked)
	stored := p.Request.Payload()
	p.Request = must(g.Restore("api", p.Action.Arguments, stored))
	clear(stored)
	clear(p.Request.Payload())
	g.reload()
	equal(t, "body", capture(must(g.execute(p)), 100).Body, "ok")
	equal(t, "sent", s.received()[0].body, `{"amount":5}`)
}

func TestOneOfManyPresentationsIsSent(t *testing.T) {
	s := serve(t, ok)
	g := newGate(t, s.target(t))
	p := g.allow(post)
	errSpent := errors.New("spent")
	var spent atomic.Bool
	var losers atomic.Int32
	var all sync.WaitGroup
	for range 100 {
		all.Go(func() {
			result, err := g.Execute(t.Context(), p, func(ctx context.Context, c *envelope.Claims) (time.Time, error) {
				if spent.Swap(true) {
					return time.Time{}, errSpent
				}
				return g.consume(ctx, c)
			})
			if err == nil {
				result.Capture(100)
			} else if errors.Is(err, errSpent) {
				losers.Add(1)
			}
		})
	}
	all.Wait()
	equal(t, "losers", losers.Load(), 99)
	equal(t, "calls", len(s.received()), 1)
}

func TestAFailedConsumptionSendsNothingAndKeepsTheConnection(t *testing.T) {
	overBoth(t, ok, func(t *testing.T, s *server, g *gate) {
		errLedger := errors.New("the ledger is down")
		_, err := g.Execute(t.Context(), g.allow(post), func(context.Context, *envelope.Claims) (time.Time, error) { return time.Time{}, errLedger })
		equal(t, "error", err, errLedger)
		g.run(get)
		s.want(t, 1, 1)
	})
}

func TestNothingIsSentAfterADeadline(t *testing.T) {
	for name, c := range map[string]struct{ stall, window time.Duration }{
		"send deadline":   {2 * time.Second, time.Second},
		"envelope expiry": {time.Minute, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, ok)
			g := newGate(t, s.target(t))
			_, err := g.Execute(t.Context(), g.allow(post), func(context.Context, *envelope.Claims) (time.Time, error) {
				g.now = epoch.Add(c.stall)
				return epoch.Add(c.window), nil
			})
			wantFamily(t, err, executors.ErrNotSent)
			g.run(get)
			s.want(t, 1, 1)
		})
	}
}

func TestACallerWhoLeavesEarlySpendsNothing(t *testing.T) {
	s := serve(t, ok)
	g := newGate(t, s.target(t))
	ctx, leave := context.WithCancel(t.Context())
	leave()
	_, err := g.Execute(ctx, g.allow(post), g.consume)
	wantFamily(t, err, executors.ErrNotSent)
	equal(t, "consumptions", g.consumed.Load(), 0)
	s.want(t, 0, 0)
}

func TestACallerWhoLeavesAfterConsumptionStillGetsTheResult(t *testing.T) {
	overBoth(t, ok, func(t *testing.T, _ *server, g *gate) {
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		result := must(g.Execute(ctx, g.allow(post), func(ctx context.Context, c *envelope.Claims) (time.Time, error) {
			leave()
			return g.consume(ctx, c)
		}))
		equal(t, "status", capture(result, 100).Status, http.StatusOK)
	})
}

func TestPrepareNamesTheFamilyAndTheRemedy(t *testing.T) {
	g := newGate(t, bearerTarget(t, "https://api.example.com"))
	g.options.Limits = executors.Limits{Payload: 8, JSONDepth: 2}
	g.reload()
	for _, c := range []struct {
		target, arguments, says string
		family                  error
	}{
		{"apo", get, `did you mean "api"?`, executors.ErrUnknownTarget},
		{"api", postOf("123456789"), "9 bytes is over the limit of 8", executors.ErrTooLarge},
		{"api", postOf("[[[]]]"), "deeper than 2 levels", executors.ErrInvalid},
		{"api", `{"method":"GET","path":"/public/%2e%2e/secret"}`, `at "/arguments/path"`, executors.ErrInvalid},
	} {
		_, err := g.Prepare(c.target, jsontext.Value(c.arguments))
		if !errors.Is(err, c.family) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("got %v, want %v that says %q", err, c.family, c.says)
		}
	}
}

// wantFamily also checks that the error is of no other family, and holds no secret.
func wantFamily(t *testing.T, err, family error) {
	t.Helper()
	if !errors.Is(err, family) || errors.Is(err, executors.ErrNotSent) == errors.Is(err, executors.ErrUnknown) {
		t.Fatalf("got %v, want %v", err, family)
	}
	if strings.Contains(err.Error(), canary[:7]) {
		t.Fatalf("the error holds the secret: %v", err)
	}
}
