package sshexec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/executors/internal/trust"
)

// longestConnect bounds the dial, the handshake, the credential, the login and the session together.
const longestConnect = 20 * time.Second

// A link is a session that is open, and in which nothing has been asked for.
type link struct {
	request    *request
	leases     secret.Leases
	credential *credential
	socket     net.Conn
	conn       ssh.Conn
	channel    ssh.Channel

	// closed is closed when the session is.
	closed  chan struct{}
	ending  atomic.Pointer[ending]
	givenUp atomic.Bool
}

func (r *request) Connect(ctx context.Context, approved protocol.Approved) (protocol.Link, error) {
	t := r.target
	ctx, cancel := context.WithTimeout(ctx, min(t.timeout, longestConnect))
	defer cancel()
	l := &link{request: r, leases: secret.Leases{Timeout: t.timeout}, closed: make(chan struct{})}
	if err := l.connect(ctx, purpose{user: t.user, command: r.Command(), digest: approved.Digest}); err != nil {
		l.Release()
		return nil, protocol.Errorf(protocol.ErrNotSent, "%w", err)
	}
	return l, nil
}

func (l *link) connect(ctx context.Context, p purpose) (err error) {
	t := l.request.target
	// sshd bans an address that keeps hanging up before the login, as we would throughout an outage of Vault.
	if t.lacksCredential.Load() {
		if err := l.obtain(ctx, p); err != nil {
			return err
		}
	}
	if l.socket, err = new(net.Dialer).DialContext(ctx, "tcp", t.endpoint.String()); err != nil {
		return fmt.Errorf("cannot connect to %s: %s", t.endpoint, trust.WithoutAddress(err))
	}
	// The library takes no context, and waits for ever on a silent peer.
	stop := context.AfterFunc(ctx, func() { l.socket.Close() })
	if err = l.logIn(ctx, p); err == nil {
		err = l.openSession(ctx)
	}
	if !stop() && err == nil {
		err = l.failure(ctx, "the opening of a session", ctx.Err())
	}
	return err
}

func (l *link) obtain(ctx context.Context, p purpose) (err error) {
	t := l.request.target
	l.credential, err = t.obtain(ctx, p, &l.leases)
	t.lacksCredential.Store(err != nil)
	return err
}

// transport has the algorithms that the library calls secure, less SHA-1.
func transport() ssh.Config {
	secure := ssh.SupportedAlgorithms()
	macs := slices.DeleteFunc(secure.MACs, func(name string) bool { return name == ssh.HMACSHA1 })
	return ssh.Config{KeyExchanges: secure.KeyExchanges, Ciphers: secure.Ciphers, MACs: macs}
}

func (l *link) logIn(ctx context.Context, p purpose) error {
	t := l.request.target
	var trusted atomic.Bool
	var keyAsked bool
	var noCredential error
	conn, channels, requests, err := ssh.NewClientConn(l.socket, t.endpoint.String(), &ssh.ClientConfig{
		Config:            transport(),
		ClientVersion:     "SSH-2.0-Countersign",
		User:              t.user,
		HostKeyAlgorithms: t.pin.algorithms(),
		HostKeyCallback: func(address string, remote net.Addr, key ssh.PublicKey) error {
			err := t.pin.check(address, remote, key)
			trusted.Store(err == nil)
			return err
		},
		// The library calls this only after the host has proved that it holds its key.
		Auth: []ssh.AuthMethod{ssh.PublicKeysCallback(func() ([]ssh.Signer, error) {
			if keyAsked = true; l.credential == nil && noCredential == nil {
				noCredential = l.obtain(ctx, p)
			}
			if noCredential != nil {
				return nil, noCredential
			}
			return []ssh.Signer{l.credential.signer}, nil
		})},
	})
	mismatch, _ := errors.AsType[*mismatchError](err)
	switch {
	case err == nil:
	case mismatch != nil:
		return fmt.Errorf("%s is not the pinned host: %w", t.endpoint, mismatch)
	case noCredential != nil:
		return noCredential
	case !trusted.Load() && ctx.Err() == nil && hungUp(err):
		return fmt.Errorf("%w; its log says why, and if that is PerSourcePenalties or MaxStartups, wait a minute", l.failure(ctx, "the handshake", err))
	case !trusted.Load():
		return l.failure(ctx, "the handshake", err)
	// The library has no types for these errors.
	case strings.Contains(err.Error(), "no common public key signature algorithm"):
		return fmt.Errorf("%s takes this key with no secure signature; use an Ed25519 key", t.endpoint)
	case !strings.Contains(err.Error(), "unable to authenticate"):
		return l.failure(ctx, "the login", err)
	case !keyAsked:
		return fmt.Errorf("%s takes no key from %s; set PubkeyAuthentication yes in its sshd_config", t.endpoint, t.user)
	default:
		return fmt.Errorf("%s refused the login as %s, and its log says why; if that account exists and may log in, %s", t.endpoint, t.user, t.refused(l.credential))
	}
	l.conn = conn
	go ssh.DiscardRequests(requests)
	go func() {
		for channel := range channels {
			_ = channel.Reject(ssh.Prohibited, "")
		}
	}()
	if !keyAsked {
		return fmt.Errorf("%s lets %s in without a key, so an agent needs no approval to use it; make it ask for one", t.endpoint, t.user)
	}
	return nil
}

func (l *link) openSession(ctx context.Context) error {
	channel, requests, err := l.conn.OpenChannel("session", nil)
	if err != nil {
		return l.failure(ctx, "the opening of a session", err)
	}
	l.channel = channel
	go l.watch(requests)
	return nil
}

// failure uses our own words, since the library's errors quote the host.
func (l *link) failure(ctx context.Context, phase string, err error) error {
	what := "broke off"
	negotiation, _ := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	_, rejected := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return fmt.Errorf("gave up connecting to %s: %w", l.request.target.endpoint, ctx.Err())
	case ctx.Err() != nil:
		what = "did not answer in time during"
	case negotiation != nil:
		what = "offered no secure algorithm for " + negotiation.What + " in"
	case rejected:
		what = "refused"
	case hungUp(err):
		what = "closed the connection during"
	}
	return fmt.Errorf("%s %s %s", l.request.target.endpoint, what, phase)
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func (l *link) Release() {
	if l.socket != nil {
		l.socket.Close()
	}
	l.leases.Release()
}
