package httpexec

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/trust"
	"github.com/countersign-dev/countersign/internal/secretref"
)

// A Config describes an HTTP target.
type Config struct {
	// URL is the scheme, the host and an optional base path.
	URL string
	// ConnectTo is the HOST:PORT to dial in place of the URL's, or "".
	ConnectTo string
	// CA is the absolute path of a PEM file that replaces the system's roots, or "".
	CA string
	// AllowPlaintext lets a credential travel over http:// beyond loopback.
	AllowPlaintext bool
	// AcceptDoubts names the kinds of doubt that are harmless for this API.
	AcceptDoubts []string
	// IdempotencyHeader, if set, carries a key for each write that has none.
	IdempotencyHeader string
	Auth              Auth
}

// An Auth says how the credential is sent. At most one field is set.
type Auth struct {
	Bearer secretref.Ref
	Basic  *BasicAuth
	Header *NamedSecret
	Query  *NamedSecret
	OAuth2 *OAuth2
}

// A BasicAuth is a user and a password for HTTP Basic authentication.
type BasicAuth struct {
	User string
	// UserRef, if set, takes the place of User.
	UserRef  secretref.Ref
	Password secretref.Ref
}

// A NamedSecret is a credential in a header or a query parameter.
type NamedSecret struct {
	Name  string
	Value secretref.Ref
	// Prefix goes before the value in a header, such as "token ".
	Prefix string
}

func misconfigured(field, problem, remedy string) error {
	return &protocol.ConfigError{Field: "http." + field, Problem: problem, Remedy: remedy}
}

// An endpoint is a target's URL in normal form.
type endpoint struct {
	scheme, hostname, port string
	// host is the value of the Host header.
	host string
	// base has no final slash.
	base string
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// parseEndpoint never quotes the URL, into which someone may have pasted a secret.
func parseEndpoint(written string) (endpoint, error) {
	u, err := url.Parse(written)
	switch {
	case err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "":
		return endpoint{}, misconfigured("url", "not an http or https URL", `write one such as "https://api.example.com"`)
	case u.User != nil:
		return endpoint{}, misconfigured("url", "the URL holds a user or a password", "move it to auth.basic")
	case strings.ContainsAny(written, "?#"):
		return endpoint{}, misconfigured("url", "the URL has a query or a fragment", "remove it; a key in the query belongs in auth.query")
	}
	e := endpoint{scheme: u.Scheme, hostname: strings.ToLower(u.Hostname()), base: strings.TrimSuffix(cmp.Or(u.RawPath, u.EscapedPath()), "/")}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPorts[u.Scheme]), 10, 16)
	switch {
	case err != nil || port == 0:
		return endpoint{}, misconfigured("url", "the port is out of range", "use one from 1 to 65535")
	case strings.Trim(e.hostname, "abcdefghijklmnopqrstuvwxyz0123456789-_.:") != "":
		return endpoint{}, misconfigured("url", "the host is not a plain name or address", `write an international name in its "xn--" form`)
	case !httpreq.IsPlainPath(e.base + "/"):
		return endpoint{}, misconfigured("url", "the base path is ambiguous", "remove dot segments, empty segments and semicolons, and percent-encode the rest once")
	}
	e.port = strconv.FormatUint(port, 10)
	e.host = strings.TrimSuffix(e.address(), ":"+defaultPorts[e.scheme])
	return e, nil
}

// connectedTo returns the endpoint that is dialled for e.
func (e endpoint) connectedTo(address string) (endpoint, error) {
	if address == "" {
		return e, nil
	}
	other, err := parseEndpoint(e.scheme + "://" + address)
	if err != nil || other.address() != strings.ToLower(address) {
		return endpoint{}, misconfigured("connect_to", "not a host and a port", `write one such as "10.0.0.7:443"`)
	}
	return other, nil
}

func (e endpoint) address() string { return net.JoinHostPort(e.hostname, e.port) }

func (e endpoint) String() string { return e.scheme + "://" + e.host + e.base }

func (e endpoint) isLoopback() bool { return trust.IsLoopback(e.hostname) }

// newTLS returns nil for plain HTTP. pinned identifies a private CA.
func newTLS(e endpoint, ca string) (config *tls.Config, pinned string, err error) {
	if e.scheme == "http" {
		if ca != "" {
			return nil, "", misconfigured("ca", "a CA has no effect on an http:// URL", "use https://, or remove ca")
		}
		return nil, "", nil
	}
	config = &tls.Config{
		ServerName:         e.hostname,
		MinVersion:         tls.VersionTLS12,
		NextProtos:         []string{"http/1.1"},
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
	}
	if ca != "" {
		if config.RootCAs, pinned, err = trust.ReadCA(ca); err != nil {
			return nil, "", misconfigured("ca", err.Error(), trust.CARemedy)
		}
	}
	return config, pinned, nil
}
