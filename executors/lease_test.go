package executors_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/internal/testtools/vaulttest"
)

func leasedFrom(e *vaulttest.Engine, passwordField string) executors.HTTPAuth {
	return executors.HTTPAuth{Basic: &executors.BasicAuth{
		UserRef: credentialRef("vault:" + e.Path + "#username"), Password: credentialRef("vault:" + e.Path + "#" + passwordField),
	}}
}

// admitting echoes a live credential, and refuses any other.
func admitting(e *vaulttest.Engine) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !e.Admits(r) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		user, password, _ := r.BasicAuth()
		fmt.Fprint(w, user, " ", password)
	}
}

func TestEachActionLeasesOnceAndRevokesHoweverItEnds(t *testing.T) {
	v := stocked(vaulttest.Start(t))
	e, c := v.Dynamic("mq"), byToken(t, v)
	s := serve(t, admitting(e))
	hangsUp := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	failsWith := func(g *gate, want error, consume executors.Consume) {
		if _, err := g.Execute(t.Context(), g.allow(post), consume); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	for name, end := range map[string]struct {
		url, field string
		leases     int
		act        func(*gate)
	}{
		"answered": {s.URL, "password", 1, func(g *gate) { equal(t, "the echo", g.run(get).Body, "[redacted] [redacted]") }},
		"at once":  {s.URL, "password", 8, func(g *gate) { g.runTogether(8) }},
		"unread":   {s.URL, "password", 1, func(g *gate) { must(g.execute(g.allow(get))).Close() }},
		"no field": {s.URL, "pasword", 1, func(g *gate) { g.notSent(`the fields are ["password" "username"]`) }},
		"down":     {"http://" + testtools.FreeAddress(t), "password", 1, func(g *gate) { g.notSent("cannot connect") }},
		"unknown":  {hangsUp.URL, "password", 1, func(g *gate) { failsWith(g, executors.ErrUnknown, g.consume) }},
		"not consumed": {s.URL, "password", 1, func(g *gate) {
			spent := errors.New("spent")
			failsWith(g, spent, func(context.Context, *envelope.Claims) (time.Time, error) { return time.Time{}, spent })
		}},
		"too late": {s.URL, "password", 1, func(g *gate) {
			failsWith(g, executors.ErrNotSent, func(context.Context, *envelope.Claims) (time.Time, error) { return g.now.Add(-time.Second), nil })
		}},
	} {
		before, g := e.Minted(), vaultGate(t, c, end.url, leasedFrom(e, end.field))
		end.act(g)
		equal(t, name+": leases", e.Minted()-before, end.leases)
		await(t, name+": the revocation", func() bool { return e.Live() == 0 })
		equal(t, name+": asks next time", g.prepare(get).AsksElsewhere(), true)
	}
}

func TestALeaseOutlivesANewLoginAndTheBoundary(t *testing.T) {
	v := stocked(vaulttest.Start(t))
	e := v.Dynamic("mq")
	s := serve(t, admitting(e))
	// No such token lasts as long as an action may, so each action logs in.
	g := vaultGate(t, byAppRole(t, v, vaulttest.Data{"token_ttl": "2s", "token_max_ttl": "50s"}), s.URL, leasedFrom(e, "password"))
	result := must(g.Execute(t.Context(), g.allow(get), func(ctx context.Context, c *envelope.Claims) (time.Time, error) {
		logins := v.Asked("auth/approle/login")
		equal(t, "the other action's status", g.run(get).Status, http.StatusOK)
		equal(t, "its logins", v.Asked("auth/approle/login")-logins, 1)
		g.Close()
		return g.consume(ctx, c)
	}))
	equal(t, "the first action's status", capture(result, 100).Status, http.StatusOK)
	await(t, "the end of leases and tokens", func() bool { return e.Live() == 0 && v.Leases("auth/approle/login") == 0 })
}

func TestALostReadIsNotRepeatedAndALostRevocationIs(t *testing.T) {
	v := stocked(vaulttest.Start(t))
	e, c := v.Dynamic("mq"), byToken(t, v)
	var loseRead atomic.Bool
	var revocations atomic.Int32
	vault := httputil.NewSingleHostReverseProxy(must(url.Parse(v.Address)))
	c.Address = serveUnread(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/revoke") && revocations.Add(1) <= 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/v1/"+e.Path && loseRead.Load():
			vault.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			vault.ServeHTTP(w, r)
		}
	})
	g := vaultGate(t, c, serve(t, admitting(e)).URL, leasedFrom(e, "password"))
	g.run(get)
	await(t, "the revocation", func() bool { return e.Live() == 0 })

	loseRead.Store(true)
	g.notSent("cannot reach Vault")
	equal(t, "leases", e.Minted(), 2)
}

// serveUnread leaves the request's body to the handler.
func serveUnread(t *testing.T, answer http.HandlerFunc) string {
	s := httptest.NewServer(answer)
	t.Cleanup(s.Close)
	return s.URL
}
