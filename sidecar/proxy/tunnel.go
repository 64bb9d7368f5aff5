package proxy

import (
	"cmp"
	"crypto/ed25519"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Tunnels is the door as a client's HTTPS_PROXY.
//   - No byte is passed through: TLS ends here, and each request goes to [Door.Serve].
//   - Nothing here resolves or dials a host. One that is not a target's is refused.
//   - The CA's key is never stored or served.
type Tunnels struct {
	door   *Door
	routes routes
	ca     *authority
	setup  wire.ProxySetup
}

// Tunnels returns the door for the HTTP targets among offers, with a CA that is derived from signingKey.
func (d *Door) Tunnels(offers []executors.Offer, signingKey ed25519.PrivateKey, deployment string) (_ *Tunnels, err error) {
	t := &Tunnels{door: d, setup: wire.ProxySetup{MaxWaitSeconds: d.times.MaxWait.Seconds(), Withhold: d.withhold}}
	for _, offer := range offers {
		if site, err := d.gate.Site(offer.Target.Name); err == nil {
			t.setup.Targets = append(t.setup.Targets, wire.ProxyTarget{Name: offer.Target.Name, URL: site.Address})
		}
	}
	if t.routes, err = newRoutes(t.setup.Targets); err != nil {
		return nil, err
	}
	var hosts []string
	for at := range t.routes {
		if at.certifiable() {
			hosts = append(hosts, at.host)
		}
	}
	if t.ca, err = newAuthority(signingKey, deployment, hosts); err != nil {
		return nil, fmt.Errorf("making the proxy's CA: %w", err)
	}
	t.setup.CA = string(t.ca.pem)
	return t, nil
}

// A caller is an agent, and the settings in its proxy URL.
type caller struct {
	wire.ProxyUser
	door.Identity
	// listener is the address at which the caller's connection arrived.
	listener string
}

const (
	setupPath = "/v1/proxy"
	caPath    = setupPath + "/ca.pem"
)

// Wrap serves what clients send to a proxy, and leaves the rest to next. It
// goes around every other handler, none of which may see a request for a target.
func (t *Tunnels) Wrap(next http.Handler) http.Handler {
	own := func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && (r.URL.Path == setupPath || r.URL.Path == caPath) {
			t.describe(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch inside, _ := r.Context().Value(http.LocalAddrContextKey).(*tunnel); {
		case inside != nil:
			// The token may have lapsed, or left the config, since the tunnel was opened.
			c := inside.caller
			var problem *wire.Problem
			if c.Identity, problem = t.door.agents.Identify(c.Token); !c.Known() {
				w.Header().Set("Connection", "close")
				problem = cmp.Or(problem, wire.Refuse(wire.Unauthenticated, "Connect again with an agent's token.", "the token that opened this tunnel is no longer an agent's"))
			}
			if problem = cmp.Or(problem, inside.admit(r)); problem != nil {
				Refuse(w, r, problem)
				return
			}
			t.forward(w, r, c, inside.to, own)
		case r.Method == http.MethodConnect:
			if problem := t.connect(w, r); problem != nil {
				refuseConnect(w, problem)
			}
		case r.URL.IsAbs():
			c, problem := t.identify(w, r)
			if problem != nil {
				Refuse(w, r, problem)
				return
			}
			t.forward(w, r, c, originOf(r.URL.Scheme, r.URL.Host), own)
		default:
			own(w, r)
		}
	})
}

// describe needs a token, because even the CA names the targets' hosts.
func (t *Tunnels) describe(w http.ResponseWriter, r *http.Request) {
	if caller, problem := t.door.agents.Identify(door.Bearer(r)); !caller.Known() {
		door.WriteProblem(w, cmp.Or(problem, wire.Refuse(wire.Unauthenticated, `Send the header "Authorization: Bearer TOKEN" with an agent's token.`, "this call needs an agent's token")))
	} else if r.URL.Path == caPath {
		w.Header().Set("Content-Type", "application/x-pem-file")
		_, _ = w.Write(t.ca.pem)
	} else if err := door.WriteJSON(w, http.StatusOK, &t.setup); err != nil {
		door.WriteProblem(w, t.door.gate.Problem(err))
	}
}

func (t *Tunnels) identify(w http.ResponseWriter, r *http.Request) (c caller, problem *wire.Problem) {
	credentials := &http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
	user, token, basic := credentials.BasicAuth()
	if !basic {
		token = door.Bearer(credentials)
	}
	if c.Identity, problem = t.door.agents.Identify(token); !c.Known() {
		problem = cmp.Or(problem, wire.Refuse(wire.Unauthenticated, "Write the proxy's URL as http://agent:TOKEN@HOST:PORT.", "the proxy needs an agent's token"))
		if problem.Code == wire.Unauthenticated {
			w.Header().Set("Proxy-Authenticate", `Basic realm="countersign"`)
			problem.Status, problem.Title = http.StatusProxyAuthRequired, http.StatusText(http.StatusProxyAuthRequired)
		}
		return c, problem
	}
	c.ProxyUser, problem = wire.ParseProxyUser(user)
	c.listener = r.Context().Value(http.LocalAddrContextKey).(net.Addr).String()
	return c, problem
}

// meansSidecar holds for a client that sends even its calls to the sidecar through the proxy.
func (t *Tunnels) meansSidecar(c caller, to origin) bool {
	listener := originOf("http", c.listener)
	byName := to == origin{"http", "localhost", listener.port} && net.ParseIP(listener.host).IsLoopback()
	return t.routes[to] == nil && (to == listener || byName || c.Self != "" && to == originOf("http", c.Self))
}

// connect has answered unless it returns a problem.
func (t *Tunnels) connect(w http.ResponseWriter, r *http.Request) *wire.Problem {
	c, problem := t.identify(w, r)
	if problem != nil {
		return problem
	}
	var leaf *tls.Certificate
	secure, to := originOf("https", r.Host), originOf("http", r.Host)
	switch {
	case t.routes[secure] != nil:
		var err error
		if leaf, err = t.ca.leaf(secure.host, time.Now()); err != nil {
			return t.door.gate.Problem(err)
		}
		to = secure
	// Node's fetch asks for a tunnel for http:// too.
	case t.routes[to] == nil && !t.meansSidecar(c, to):
		return noSuchHost(secure.address())
	}
	closed, err := t.door.load.OpenStream(c.Agent)
	if err != nil {
		return t.door.gate.Problem(err)
	}
	openTunnel(w, r, &tunnel{caller: c, to: to, closed: closed}, leaf)
	return nil
}

// admit refuses a request that names anything but the tunnel's own origin.
func (t *tunnel) admit(r *http.Request) *wire.Problem {
	var differing string
	switch {
	case r.Method == http.MethodConnect:
		return wire.Invalid("a tunnel cannot hold another")
	case originOf(t.to.scheme, r.Host) != t.to, r.URL.IsAbs() && r.URL.Scheme != t.to.scheme:
		differing = "Host header or URL"
	case r.TLS != nil && r.TLS.ServerName != "" && normalHost(r.TLS.ServerName) != t.to.host:
		differing = "TLS server name"
	default:
		return nil
	}
	return wire.Refuse(wire.Forbidden, "Open a tunnel of its own for each host.", "this tunnel is for %s, and the request's %s names another host", t.to.address(), differing)
}

func (t *Tunnels) forward(w http.ResponseWriter, r *http.Request, c caller, to origin, own http.HandlerFunc) {
	uri := r.RequestURI
	if r.URL.IsAbs() {
		uri = cutOrigin(uri)
	}
	if t.meansSidecar(c, to) {
		own(w, c.asDirect(r, uri))
		return
	}
	target, below, problem := t.routes.find(to, uri)
	if problem != nil {
		Refuse(w, r, problem)
		return
	}
	if !strings.HasPrefix(below, "/") {
		below = "/" + below
	}
	call := Call{Identity: c.Identity, Target: target, Task: c.Task, Path: below}
	if wait, err := time.ParseDuration(c.Wait); err == nil {
		// To the door, 0 is no setting.
		call.Wait = max(wait, time.Nanosecond)
	}
	t.door.Serve(w, r, call)
}

// asDirect returns the request as it would have come without the proxy. It still needs its own token.
func (c caller) asDirect(r *http.Request, uri string) *http.Request {
	direct := r.Clone(r.Context())
	direct.RequestURI, direct.URL.Scheme, direct.URL.Host = uri, "", ""
	direct.Header.Del("Proxy-Authorization")
	for name, value := range map[string]string{door.TaskHeader: c.Task, waitHeader: c.Wait} {
		if value != "" && direct.Header.Get(name) == "" {
			direct.Header.Set(name, value)
		}
	}
	return direct
}
