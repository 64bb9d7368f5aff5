// Package httpexec sends prepared requests over HTTP/1.1.
//   - It writes the request's bytes itself, once. With no http.Transport,
//     nothing can be resent, redirected, proxied or added unseen.
//   - "Not sent" means that the socket took no byte of the request.
//   - All that comes back is scrubbed, and no error quotes a response.
package httpexec

import (
	"context"
	"encoding/json/jsontext"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
)

// longestConnect bounds the look-up, the dial and the handshake together.
const longestConnect = 10 * time.Second

type target struct {
	endpoint endpoint
	local    bool
	identity envelope.Target
	rules    httpreq.Rules
	auth     *authenticator
	dialer   dialer
	pool     pool
	timeout  time.Duration
	// keyHeader, if set, carries a derived idempotency key.
	keyHeader string
}

// New checks c and reads its CA. The error is a [*protocol.ConfigError].
func New(c Config, limits protocol.Limits, timeout time.Duration, secrets *secret.Store) (protocol.Target, error) {
	e, err := parseEndpoint(c.URL)
	if err != nil {
		return nil, err
	}
	dialled, err := e.connectedTo(c.ConnectTo)
	if err != nil {
		return nil, err
	}
	tlsConfig, trust, err := newTLS(e, c.CA)
	if err != nil {
		return nil, err
	}
	auth, err := newAuthenticator(c.Auth, secrets)
	if err != nil {
		return nil, err
	}
	accepted, problem, remedy := httpreq.Accept(c.AcceptDoubts)
	if problem != "" {
		return nil, misconfigured("accept_doubts", problem, remedy)
	}
	keyHeader, err := keyHeaderOf(c)
	if err != nil {
		return nil, err
	}
	t := &target{
		endpoint:  e,
		local:     dialled.isLoopback(),
		identity:  envelope.Target{AcceptDoubts: strings.Join(httpreq.Names(accepted), " "), Address: e.String(), ConnectTo: strings.ToLower(c.ConnectTo), Trust: trust},
		rules:     httpreq.Rules{Limits: limits, Accepted: accepted},
		auth:      auth,
		timeout:   timeout,
		dialer:    dialer{address: dialled.address(), tls: tlsConfig, timeout: min(timeout, longestConnect)},
		keyHeader: keyHeader,
	}
	if auth == nil {
		return t, nil
	}
	if tlsConfig == nil && !t.local && !c.AllowPlaintext {
		return nil, misconfigured("url", "http:// would send the credential unencrypted",
			"use https://, or set allow_plaintext: true if the network protects it")
	}
	t.identity.Credential, t.identity.User = auth.how+" "+auth.source.String(), auth.user
	t.rules.CredentialHeader, t.rules.CredentialParameter = auth.header, auth.parameter
	return t, nil
}

func (t *target) Identity() envelope.Target { return t.identity }

func (t *target) CheckCredential() error {
	if t.auth == nil {
		return nil
	}
	return t.auth.check()
}

func (t *target) Secrets() []protocol.SecretUse {
	if t.auth == nil {
		return nil
	}
	return t.auth.uses
}

func (t *target) AsksElsewhere() bool { return t.auth.asksElsewhere() }

func (t *target) Local() bool { return t.local }

func (t *target) Prepare(arguments jsontext.Value) (protocol.Request, error) {
	return t.adopt(httpreq.Prepare(arguments, &t.rules))
}

func (t *target) Restore(arguments jsontext.Value, payload []byte) (protocol.Request, error) {
	return t.adopt(httpreq.Restore(arguments, payload, &t.rules))
}

func (t *target) Close() { t.pool.close() }

type request struct {
	*httpreq.Request
	target *target
}

func (t *target) adopt(r *httpreq.Request, err error) (protocol.Request, error) {
	if err != nil {
		return nil, err
	}
	return &request{r, t}, nil
}

func (r *request) Connect(ctx context.Context, approved protocol.Approved) (protocol.Link, error) {
	l := &link{request: r, leases: secret.Leases{Timeout: r.target.timeout}}
	if err := l.connect(ctx, approved.Fresh); err != nil {
		l.leases.Release()
		return nil, err
	}
	return l, nil
}

func (l *link) connect(ctx context.Context, fresh bool) (err error) {
	target := l.request.target
	if err = ctx.Err(); err == nil {
		l.credential, err = target.auth.obtain(ctx, &l.leases)
	}
	if err != nil {
		return protocol.Errorf(protocol.ErrNotSent, "%w", err)
	}
	if !fresh {
		l.conn = target.pool.get()
	}
	if l.conn == nil {
		return l.dial(ctx)
	}
	return nil
}
