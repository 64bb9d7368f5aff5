package door

import (
	"context"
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
}

// NewAgents returns the agents of a config.
func NewAgents(c *config.Config, log *slog.Logger) (_ *Agents, err error) {
	a := &Agents{Tokens: Tokens{}}
	for name, agent := range c.Agents {
		if token := agent.Token.Reveal(); token != "" {
			a.Tokens.Add(name, token)
		}
	}
	if c.Kubernetes != nil {
		a.accounts, err = kube.New(*c.Kubernetes, c.Agents, time.Now, log)
	}
	return a, err
}

// An Identity is an agent, and the token that it presented.
type Identity struct {
	Agent, Token string
	// accounts is set if the token can lapse.
	accounts *kube.Reviewer
}

// Identify returns whose token this is. If it is nobody's, the identity is zero,
// and the problem says why, or is nil if the door knows better what was expected.
func (a *Agents) Identify(token string) (Identity, *wire.Problem) {
	if name, known := a.Tokens.Holder(token); known {
		return Identity{Agent: name, Token: token}, nil
	}
	// Every JWT of Kubernetes starts with {" in base64.
	if a.accounts == nil || !strings.HasPrefix(token, "eyJ") {
		return Identity{}, nil
	}
	name, problem := a.accounts.Agent(token)
	if name == "" {
		return Identity{}, problem
	}
	return Identity{name, token, a.accounts}, nil
}

// Known reports whether the token was an agent's.
func (i Identity) Known() bool { return i.Agent != "" }

// recheckEvery is how often the token of a call that lasts is looked up again. Most look-ups find a fresh review.
const recheckEvery = time.Second

// While returns a context that also ends when the token expires or is revoked,
// so that no wait or stream outlives it. An API server that is away ends nothing.
func (i Identity) While(ctx context.Context) (context.Context, context.CancelFunc) {
	if i.accounts == nil {
		return ctx, func() {}
	}
	return i.watch(ctx)
}

func (i Identity) watch(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	var recheck func()
	recheck = func() {
		if ctx.Err() != nil {
			return
		}
		if _, problem := i.accounts.Agent(i.Token); problem != nil && problem.Code == wire.Unauthenticated {
			cancel()
			return
		}
		time.AfterFunc(recheckEvery, recheck)
	}
	first := time.AfterFunc(recheckEvery, recheck)
	return ctx, func() { first.Stop(); cancel() }
}
