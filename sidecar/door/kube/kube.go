// Package kube knows agents by their Kubernetes service account tokens.
//   - Only the API server's review accepts a token, and only for our audience.
//   - A review is believed for [Fresh], and never past the token's expiry.
//   - Nothing is sent to the API server but a JWT that names an agent's account.
//   - Reviews are rationed, and tokens that the cluster did not sign share one ration.
package kube

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Fresh is how long a review is believed.
const Fresh = 10 * time.Second

const (
	// The rations are reviews a second, and twice as many at once.
	accountRation = 50
	junkRation    = 5
	mostVerdicts  = 10_000
)

// A Reviewer is safe for concurrent use.
type Reviewer struct {
	server *server
	issuer issuer
	agents map[string]*agent
	junk   *rate.Limiter
	now    func() time.Time
	log    *slog.Logger

	flights singleflight.Group
	logged  rate.Sometimes

	mu       sync.RWMutex
	verdicts map[[sha256.Size]byte]verdict
}

type agent struct {
	name   string
	ration *rate.Limiter
}

// A verdict names no agent if the token was refused.
type verdict struct {
	agent string
	until time.Time
}

// New returns a reviewer for the agents that have a service account. It makes no call.
func New(c config.Kubernetes, agents map[string]config.Agent, now func() time.Time, log *slog.Logger) (*Reviewer, error) {
	s, err := newServer(c)
	if err != nil {
		return nil, err
	}
	r := &Reviewer{
		server: s, issuer: issuer{server: s, now: now}, agents: map[string]*agent{}, junk: rate.NewLimiter(junkRation, 2*junkRation),
		now: now, log: log, logged: rate.Sometimes{Interval: Fresh}, verdicts: map[[sha256.Size]byte]verdict{},
	}
	for name, a := range agents {
		if a.ServiceAccount != "" {
			r.agents[a.ServiceAccount] = &agent{name, rate.NewLimiter(accountRation, 2*accountRation)}
		}
	}
	return r, nil
}

// Agent returns whose token this is, or why it is nobody's. It returns neither
// for what is not a service account's token at all.
func (r *Reviewer) Agent(token string) (name string, _ *wire.Problem) {
	hash := sha256.Sum256([]byte(token))
	if v, fresh := r.verdict(hash); fresh {
		return v.answer()
	}
	c := readClaims(token)
	if c == nil {
		return "", nil
	}
	if problem := r.objection(c); problem != nil {
		return "", problem
	}
	// No caller's context: one that leaves must not fail the others.
	v, err, _ := r.flights.Do(string(hash[:]), func() (any, error) { return r.review(token, hash, c) })
	if problem, failed := err.(*wire.Problem); failed { //nolint:errorlint // review wraps nothing
		return "", problem
	}
	return v.(verdict).answer()
}

const readAgain = "Read the token from its file again: Kubernetes replaces it before it expires."

func (v verdict) answer() (string, *wire.Problem) {
	if v.agent == "" {
		return "", wire.Refuse(wire.Unauthenticated, readAgain, "Kubernetes does not accept this token: it is not from this cluster, or its pod or service account is gone")
	}
	return v.agent, nil
}

func (r *Reviewer) objection(c *claims) *wire.Problem {
	switch audience := r.server.Audience; {
	case !c.Audience.Contains(audience):
		return wire.Refuse(wire.Unauthenticated, "Mount a projected serviceAccountToken with that audience, and send it.", "this service account token is not for the audience %q", audience)
	case c.Expiry == nil || !r.now().Before(c.Expiry.Time()):
		return wire.Refuse(wire.Unauthenticated, readAgain, "this service account token has expired")
	case r.agents[c.account] == nil:
		return wire.Refuse(wire.Unauthenticated, "Ask the operator to give it as an agent's service_account.", "the service account %.320q is not that of any agent", c.account)
	}
	return nil
}

func (r *Reviewer) verdict(hash [sha256.Size]byte) (_ verdict, fresh bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	v, found := r.verdicts[hash]
	return v, found && r.now().Before(v.until)
}

func (r *Reviewer) review(token string, hash [sha256.Size]byte, c *claims) (verdict, error) {
	last, fresh := r.verdict(hash)
	if fresh {
		return last, nil
	}
	claimed := r.agents[c.account]
	ration := claimed.ration
	if last.agent == "" && !r.issuer.signed(c) {
		if r.issuer.refresh(); !r.issuer.signed(c) {
			ration = r.junk
		}
	}
	asked := r.now()
	if !ration.AllowN(asked, 1) {
		return verdict{}, wire.Refuse(wire.NotStarted, "Send the same request again shortly.", "too many new tokens are being checked with Kubernetes, so this request started nothing")
	}
	account, err := r.server.review(context.Background(), token)
	if err != nil {
		r.logged.Do(func() {
			r.log.Error("service account tokens cannot be reviewed, so their agents are refused", "error", err)
		})
		return verdict{}, wire.Refuse(wire.NotStarted, "Send the same request again shortly; if this lasts, tell the operator, who will find the cause in the sidecar's log.",
			"the token could not be checked with Kubernetes, so this request started nothing")
	}
	v := verdict{until: asked.Add(min(Fresh, c.Expiry.Time().Sub(asked)))}
	if account == c.account {
		v.agent = claimed.name
	}
	r.remember(hash, v)
	return v, nil
}

func (r *Reviewer) remember(hash [sha256.Size]byte, v verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.verdicts) >= mostVerdicts {
		// A token that was good a moment ago is still in use, and its entry gets it the account's ration.
		old := r.now().Add(-Fresh)
		maps.DeleteFunc(r.verdicts, func(_ [sha256.Size]byte, v verdict) bool { return v.agent == "" || v.until.Before(old) })
	}
	if len(r.verdicts) >= mostVerdicts {
		clear(r.verdicts)
	}
	r.verdicts[hash] = v
}
