package ledger

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// patience bounds one call to Redis: the pool, the dial and the reply together.
const patience = time.Second

func (c RedisConfig) newClient() redis.UniversalClient {
	return redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: c.Addresses, MasterName: c.SentinelMaster, IsClusterMode: c.Cluster, DB: c.DB,
		Username: c.Username, Password: c.Password, SentinelUsername: c.SentinelUsername, SentinelPassword: c.SentinelPassword,
		TLSConfig: c.TLS, Dialer: c.dial,

		MaxRetries: -1, DialerRetries: 1,
		ContextTimeoutEnabled: true, ReadTimeout: patience, WriteTimeout: patience, PoolTimeout: patience,
		// No caller waits this long. But a dial asks a silent Sentinel twice before
		// it tries the others, and if it ran out of time first it never would.
		DialTimeout: 5 * patience,
		PoolSize:    32,

		// The rest would need more permissions, or a look for push messages before each reply.
		Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

func (c RedisConfig) dial(ctx context.Context, _, address string) (net.Conn, error) {
	network, dialer := "tcp", &net.Dialer{Timeout: patience}
	if path, isSocket := strings.CutPrefix(address, "unix:"); isSocket {
		network, address = "unix", path
	}
	if c.TLS == nil {
		return dialer.DialContext(ctx, network, address)
	}
	conn, err := (&tls.Dialer{NetDialer: dialer, Config: c.TLS}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return checkableTLS{conn.(*tls.Conn)}, nil
}

// checkableTLS lets the pool see that Redis has hung up, as it does without TLS.
// Otherwise each closed connection would fail one call, since none is repeated.
// It needs Protocol 2: under 3 the pool would wait on a TLS record that holds no reply.
type checkableTLS struct{ *tls.Conn }

func (c checkableTLS) SyscallConn() (syscall.RawConn, error) {
	return c.NetConn().(syscall.Conn).SyscallConn()
}

// An exchange talks to one server.
type exchange func(ctx context.Context, server *redis.Client) error

func (r *Redis) exchange(ctx context.Context, key string, within time.Duration, talk exchange) error {
	return r.login.Load().exchange(ctx, key, within, talk)
}

// exchange runs talk with the master of key. It goes round the Cluster client,
// which resends after a lost reply and could take WAIT to another connection.
func (l *login) exchange(ctx context.Context, key string, within time.Duration, talk exchange) error {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	var err error
	switch client := l.client.(type) {
	case *redis.Client:
		err = talk(ctx, client)
	case *redis.ClusterClient:
		var master *redis.Client
		if master, err = client.MasterForKey(ctx, key); err == nil {
			err = talk(ctx, master)
		}
		if err != nil {
			client.ReloadState(ctx) // the slot may have another master now
		}
	}
	if err == nil {
		return nil
	}
	return unavailable(l.config.explain(err))
}

// An unfitError is a failure that waiting will not mend.
type unfitError struct{ error }

// explain rewords an error of go-redis, with its remedy and without any password.
func (c RedisConfig) explain(err error) error {
	text := c.scrub(err.Error())
	says := func(phrase string) bool { return strings.Contains(strings.ToLower(err.Error()), phrase) }
	unfit := func(format string, args ...any) error { return unfitError{fmt.Errorf(format, args...)} }
	code, detail, _ := strings.Cut(text, " ")
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return unfit("the certificate of Redis is not trusted (%s); give the CA that signed it, and a host name that it covers", text)
	}
	switch {
	case errors.As(err, new(unfitError)), errors.Is(err, ErrDamaged):
		return err
	case code == "EVICTS":
		return unfit("this Redis may evict keys, and so forget that an approval was used: its maxmemory-policy is %s; set it to noeviction", detail)
	case code == "FORMAT":
		return unfit("the ledger in Redis has format %s and this release reads format %d; use the release that wrote it, or a later one", detail, RedisFormat)
	case says("wrongpass"), says("noauth"), says("without any password configured"):
		return unfit("the login to Redis was refused (%s); check the user name and password", text)
	case says("noperm"), says("acl failure"), says("can't run this command"):
		return unfit("the Redis user lacks a permission (%s); give it the ACL rule that \"countersign doctor\" prints", text)
	case says("cluster support disabled"):
		return unfit("this Redis is not a Cluster; turn Cluster mode off")
	case says("db index is out of range"), says("select is not allowed"):
		return unfit("this Redis has no database %d (%s); choose another", c.DB, text)
	case c.SentinelMaster != "" && says("unknown command 'sentinel'"):
		return unfit("an address given for Redis is not a Sentinel; list the Sentinels, or leave out the master's name")
	case c.SentinelMaster != "" && errors.Is(err, redis.Nil):
		return unfit("no Sentinel knows a master named %q; check the name", c.SentinelMaster)
	case says("wrongtype"):
		return fmt.Errorf("%w: %s", ErrDamaged, text)
	case code == "OOM":
		return errors.New("redis is out of memory; raise its maxmemory")
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("redis did not answer in time")
	}
	return errors.New(text)
}

// scrub is needed because Redis quotes the arguments of a command that it does not know.
func (c RedisConfig) scrub(text string) string {
	text, _, _ = strings.Cut(text, ", with args beginning with")
	for _, password := range []string{c.Password, c.SentinelPassword} {
		if password != "" {
			text = strings.ReplaceAll(text, password, "[password]")
		}
	}
	return text
}

// clientLog passes on each kind of message from go-redis once a minute.
type clientLog struct {
	log *slog.Logger

	mu   sync.Mutex
	said map[string]time.Time
	// hidden has the passwords of every login so far.
	hidden []RedisConfig
}

func (l *clientLog) hide(c RedisConfig) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hidden = append(l.hidden, RedisConfig{Password: c.Password, SentinelPassword: c.SentinelPassword})
}

func (l *clientLog) Printf(_ context.Context, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.said[format]) < time.Minute {
		return
	}
	if l.said == nil {
		l.said = make(map[string]time.Time)
	}
	l.said[format] = time.Now()
	detail := fmt.Sprintf(format, args...)
	for _, c := range l.hidden {
		detail = c.scrub(detail)
	}
	l.log.Info("redis client", "detail", detail)
}
