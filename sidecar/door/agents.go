package door

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door/kube"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Agents is how every door knows an agent.
type Agents struct {
	// Tokens are those in the config.
	Tokens Tokens
	// accounts is nil unless an agent has a service account.
	accounts *kube.Reviewer
	grants   map[string]*grant
}

// A grant is one agent's credential, for as long as one config after another has it.
type grant struct {
	token   [sha256.Size]byte
	account string
	held    context.Context
	revoke  context.CancelFunc
}

// NewAgents returns the agents of a config. previous are those of the config before, or nil.
func NewAgents(c *config.Config, previous *Agents, log *slog.Logger) (_ *Agents, err error) {
	a := &Agents{Tokens: Tokens{}, grants: map[string]*grant{}}
	for name, agent := range c.Agents {
		if token := agent.Token.Reveal(); token != "" {
			a.Tokens.Add(name, token)
		}
		g := &grant{token: sha256.Sum256([]byte(agent.Token.Reveal())), account: agent.ServiceAccount}
		if previous != nil && previous.grants[name].sameAs(g) {
			g = previous.grants[name]
		} else {
			g.held, g.revoke = context.WithCancel(context.Background())
		}
		a.grants[name] = g
	}
	if c.Kubernetes != nil {
		a.accounts, err = kube.New(*c.Kubernetes, c.Agents, time.Now, log)
	}
	return a, err
}

func (g *grant) sameAs(other *grant) bool {
	return g != nil && g.token == other.token && g.account == other.account
}

// Replace ends the calls that previous admitted with a credential which a does not have.
// A brief call that is under way as a token rotates still gets its answer.
func (a *Agents) Replace(previous *Agents) {
	for name, g := range previous.grants {
		if a.grants[name] != g {
			time.AfterFunc(recheckEvery, g.revoke)
		}
	}
}

// An Identity is an agent, and the token that it presented.
type Identity struct {
	Agent, Token string
	grant        *grant
	// accounts is set if the token can lapse.
	accounts *kube.Reviewer
}

// Identify returns whose token this is. If it is nobody's, the identity is zero,
// and the problem says why, or is nil if the door knows better what was expected.
func (a *Agents) Identify(token string) (Identity, *wire.Problem) {
	if name, known := a.Tokens.Holder(token); known {
		return Identity{name, token, a.grants[name], nil}, nil
	}
	// Every JWT of Kubernetes starts with {" in base64.
	if a.accounts == nil || !strings.HasPrefix(token, "eyJ") {
		return Identity{}, nil
	}
	name, problem := a.accounts.Agent(token)
	if name == "" {
		return Identity{}, problem
	}
	return Identity{name, token, a.grants[name], a.accounts}, nil
}

// Known reports whether the token was an agent's.
func (i Identity) Known() bool { return i.Agent != "" }

// recheckEvery is how often the token of a call that lasts is looked up again. Most look-ups find a fresh review.
const recheckEvery = time.Second

// While returns a context that also ends when the token expires or is revoked,
// so that no wait or stream outlives it. An API server that is away ends nothing.
func (i Identity) While(parent context.Context) (_ context.Context, stop func()) {
	if !i.Known() {
		return parent, func() {}
	}
	ctx, cancel := context.WithCancelCause(parent)
	revoked := func() { cancel(wire.Revoked()) }
	release := context.AfterFunc(i.grant.held, revoked)
	if i.accounts == nil {
		return ctx, func() { release(); cancel(nil) }
	}
	var recheck func()
	recheck = func() {
		if ctx.Err() != nil {
			return
		}
		if _, problem := i.accounts.Agent(i.Token); problem != nil && problem.Code == wire.Unauthenticated {
			revoked()
			return
		}
		time.AfterFunc(recheckEvery, recheck)
	}
	first := time.AfterFunc(recheckEvery, recheck)
	return ctx, func() { first.Stop(); release(); cancel(nil) }
}

// Why returns err, or the revocation if that is what ended a context from [Identity.While].
func Why(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
