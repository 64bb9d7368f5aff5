package proxy

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// An origin is a scheme, a host and a port, each in one spelling.
type origin struct{ scheme, host, port string }

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func originOf(scheme, authority string) origin {
	u := url.URL{Host: authority}
	return origin{scheme, normalHost(u.Hostname()), cmp.Or(u.Port(), defaultPorts[scheme])}
}

func normalHost(host string) string {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

func (o origin) address() string { return net.JoinHostPort(o.host, o.port) }

// certifiable is false for a mistyped host, with which clients would reject the whole CA.
func (o origin) certifiable() bool {
	return o.scheme == "https" && !slices.Contains(strings.Split(o.host, "."), "")
}

// cutOrigin returns the path and query of an absolute URL, as they were written.
func cutOrigin(absolute string) string {
	_, rest, _ := strings.Cut(absolute, "://")
	if at := strings.IndexAny(rest, "/?"); at >= 0 {
		return rest[at:]
	}
	return ""
}

// A route is a target and its base path, which has no final slash.
type route struct{ target, base string }

// routes holds the targets at each origin, those with longer base paths first.
type routes map[origin][]route

func newRoutes(targets []wire.ProxyTarget) (routes, error) {
	all := routes{}
	for _, target := range targets {
		u, err := url.Parse(target.URL)
		if err != nil {
			return nil, err
		}
		at := originOf(u.Scheme, u.Host)
		all[at] = append(all[at], route{target.Name, cutOrigin(target.URL)})
		slices.SortStableFunc(all[at], func(a, b route) int { return len(b.base) - len(a.base) })
	}
	return all, nil
}

// find returns the target for a raw path and query, and the part of them below its base path.
func (all routes) find(at origin, uri string) (target, below string, _ *wire.Problem) {
	here := all[at]
	if secure := (origin{"https", at.host, at.port}); here == nil && (all[secure] != nil || at.port == "80" && all[originOf("https", at.host)] != nil) {
		return "", "", wire.Refuse(wire.Forbidden, "Use https:// in the URL.", "http://%s is not a configured target, so nothing was sent to it", at.address())
	}
	if here == nil {
		return "", "", noSuchHost(at.scheme + "://" + at.address())
	}
	for i, r := range here {
		below, ok := strings.CutPrefix(uri, r.base)
		if !ok || below != "" && below[0] != '/' && below[0] != '?' {
			continue
		}
		if rest := here[i+1:]; slices.ContainsFunc(rest, func(other route) bool { return other.base == r.base }) {
			return "", "", wire.Refuse(wire.Forbidden, "Name the target, by calling /proxy/TARGET/ on the sidecar.",
				"%s and another target have the same URL, so it is unclear whose credential to use", r.target)
		}
		return r.target, below, nil
	}
	return "", "", wire.Refuse(wire.Forbidden, "Ask the operator to add a target for it.", "this path is outside every target at %s, such as %s below %s", at.address(), here[0].target, here[0].base)
}

func noSuchHost(name string) *wire.Problem {
	return wire.Refuse(wire.Forbidden, "Ask the operator to add a target for it.", "%.300s is not a configured target, so nothing was sent to it", name)
}
