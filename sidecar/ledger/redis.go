package ledger

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// RedisFormat is the version of a namespace's layout. docs/ledger.md has the layout.
const RedisFormat = 1

// Common names the namespace that all deployments share.
const Common = "+common"

// RedisConfig says how to reach Redis.
type RedisConfig struct {
	// Addresses are the server, the Sentinels, or some nodes of the Cluster:
	// each is HOST:PORT or unix:PATH.
	Addresses      []string
	SentinelMaster string
	Cluster        bool
	DB             int

	Username, Password                 string
	SentinelUsername, SentinelPassword string
	TLS                                *tls.Config

	// Replicas is how many must acknowledge each write.
	Replicas int
}

func (c RedisConfig) validate() error {
	switch {
	case len(c.Addresses) == 0:
		return errors.New("no address is given for Redis")
	case c.Cluster && c.SentinelMaster != "":
		return errors.New("a Redis is behind Sentinel or is a Cluster, not both")
	case c.Cluster && c.DB != 0:
		return errors.New("a Redis Cluster has only database 0")
	case len(c.Addresses) > 1 && !c.Cluster && c.SentinelMaster == "":
		return errors.New("several Redis addresses need a Sentinel master's name, or Cluster mode")
	case c.DB < 0 || c.Replicas < 0:
		return errors.New("a Redis database or count of replicas cannot be negative")
	}
	return nil
}

// Redis holds a [Ledger] for each deployment, shared by any number of processes.
//   - Nothing is sent twice unless the caller asks again.
//   - A call ends within about a second, answered or not.
//   - A read can show a write that no replica has yet. Losing it changes the incarnation.
type Redis struct {
	// config is as it was at the start. Credentials are those of login.
	config    RedisConfig
	login     atomic.Pointer[login]
	log       *slog.Logger
	clientLog *clientLog

	ctx        context.Context
	cancel     context.CancelCauseFunc
	background sync.WaitGroup
	// reopened tells the listener that the namespaces have changed.
	reopened chan struct{}

	mu sync.Mutex
	// namespaces is replaced, never changed.
	namespaces     []*namespace
	abandonRenewal context.CancelFunc
	renewalError   error
}

// OpenRedis connects only when it must, so it succeeds while Redis is away.
func OpenRedis(c RedisConfig, log *slog.Logger) (*Redis, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	r := &Redis{config: c, log: log, clientLog: &clientLog{log: log}, reopened: make(chan struct{}, 1), abandonRenewal: func() {}}
	r.clientLog.hide(c)
	// go-redis has one logger for the process.
	redis.SetLogger(r.clientLog)
	r.login.Store(&login{c, c.newClient()})
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	r.background.Go(r.listen)
	return r, nil
}

// deploymentName admits nothing that could end a hash tag or widen an ACL pattern.
var deploymentName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

func keyPrefix(name string) string { return "countersign:{" + name + "}:" }

// Ledger returns the namespace of a deployment, or [Common]. Closing it closes
// nothing else. Under any other name, every call fails.
func (r *Redis) Ledger(name string) Ledger { return r.open(name) }

func (r *Redis) open(name string) *namespace {
	n := newNamespace(r, name)
	if name != Common && !deploymentName.MatchString(name) {
		n.cancel(fmt.Errorf("%w: %q is not a deployment's name", ErrUnavailable, name))
		return n
	}
	r.changeNamespaces(func(all []*namespace) []*namespace { return append(all, n) })
	return n
}

func (r *Redis) changeNamespaces(change func([]*namespace) []*namespace) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.namespaces = change(slices.Clone(r.namespaces))
	select {
	case r.reopened <- struct{}{}:
	default:
	}
}

func (r *Redis) openNamespaces() []*namespace {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.namespaces
}

// Close closes every namespace, after the commits in progress.
func (r *Redis) Close() error {
	r.cancel(errClosed)
	for _, n := range r.openNamespaces() {
		_ = n.Close() // it cannot fail
	}
	r.background.Wait()
	return r.login.Load().close()
}
