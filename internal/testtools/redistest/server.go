// Package redistest starts real Redis servers for tests, and breaks them.
//   - A server listens on loopback, keeps its address across restarts, and ends with the test.
//   - A method returns once its effect is there to see, or ends the test.
package redistest

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/countersign-dev/countersign/internal/testtools"
)

// The programs that can be the server.
const (
	Redis  = "redis-server"
	Redis7 = "redis-server-7.0"
	Valkey = "valkey-server"
)

// The login that [Options.ACL] creates.
const (
	Username = "countersign"
	Password = "a-test-password"
)

// adminPassword is the default user's, on a server with an ACL user.
const adminPassword = "the-admin-password"

// Options describe a server. The zero value is a Redis that keeps nothing on disk.
type Options struct {
	Program string
	// AOF is the appendfsync setting, "always" or "everysec", or "" for no append-only file.
	AOF string
	// TLS makes a standalone server speak only TLS, under a private CA.
	TLS bool
	// ACL is the permissions of [Username] on a standalone server or a Cluster.
	// With it, nobody gets in without a password.
	ACL string
	// MaxMemory is a size such as "64mb", and Policy its maxmemory-policy.
	MaxMemory, Policy string
	// Config is further lines for the server's config file.
	Config []string
}

// A Server is one process. Its methods are for one goroutine at a time.
type Server struct {
	Address string
	// CAFile and TLS are set if it speaks TLS.
	CAFile string
	TLS    *tls.Config

	t       testing.TB
	options Options
	dir     string
	command []string
	client  *redis.Client
	process *exec.Cmd
	frozen  bool
	// tuning is a command to run after each start.
	tuning []any
}

// Start runs a standalone server.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	s := newServer(t, o)
	config := []string{
		`save ""`, "enable-debug-command yes",
		"repl-diskless-sync no", "repl-diskless-sync-delay 0",
	}
	if o.AOF != "" {
		config = append(config, "appendonly yes", "appendfsync "+o.AOF)
	}
	if o.ACL != "" {
		config = append(config, "requirepass "+adminPassword, fmt.Sprintf("user %s on >%s %s", Username, Password, o.ACL))
	}
	if o.MaxMemory != "" {
		config = append(config, "maxmemory "+o.MaxMemory)
	}
	if o.Policy != "" {
		config = append(config, "maxmemory-policy "+o.Policy)
	}
	s.configure(append(config, o.Config...))
	s.Restart()
	return s
}

func newServer(t testing.TB, o Options) *Server {
	t.Helper()
	if o.Program == "" {
		o.Program = Redis
	}
	s := &Server{Address: testtools.FreeAddress(t), t: t, options: o, dir: t.TempDir()}
	s.command = []string{testtools.Program(t, o.Program), s.path("redis.conf")}
	t.Cleanup(s.Kill)
	return s
}

func (s *Server) configure(lines []string) {
	s.t.Helper()
	host, port := split(s.Address)
	listen := []string{"port " + port}
	if s.options.TLS {
		listen = append(s.makeCertificates(), "port 0", "tls-port "+port)
	}
	lines = slices.Concat([]string{fmt.Sprintf("dir %q", s.dir), "logfile redis.log", "bind " + host}, listen, lines)
	s.write("redis.conf", []byte(strings.Join(lines, "\n")+"\n"))

	options := &redis.Options{Addr: s.Address, TLSConfig: s.TLS, Protocol: 2, MaxRetries: 1, DialerRetries: 1, PoolSize: 1000, DisableIdentity: true}
	if s.options.ACL != "" {
		options.Password = adminPassword
	}
	s.client = redis.NewClient(options)
	s.t.Cleanup(func() { _ = s.client.Close() })
}

func split(address string) (host, port string) {
	host, port, _ = net.SplitHostPort(address) // every address here is well formed
	return host, port
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("Redis at %s: %v", s.Address, err)
	}
}

func (s *Server) write(name string, content []byte) {
	s.t.Helper()
	s.check(os.WriteFile(s.path(name), content, 0o600))
}

// await ends the test, with the server's log, unless done becomes true.
func (s *Server) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(s.path("redis.log"))
			s.t.Fatalf("Redis at %s: gave up waiting for %s; its log:\n%s", s.Address, what, log)
		}
	}
}

// Client returns a client with every permission.
func (s *Server) Client() *redis.Client { return s.client }

// Do runs a command that must succeed.
func (s *Server) Do(args ...any) *redis.Cmd {
	s.t.Helper()
	cmd := s.client.Do(context.Background(), args...)
	s.check(cmd.Err())
	return cmd
}

// Info returns a field of INFO, or "" if the server does not give it now.
func (s *Server) Info(name string) string {
	if !s.Up() {
		return ""
	}
	_, rest, _ := strings.Cut(s.client.Info(context.Background()).Val(), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Up reports whether the server is neither killed nor frozen.
func (s *Server) Up() bool { return s.process != nil && !s.frozen }

// Kill ends the server at once, as a crash would.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill() // it may have ended already
		_ = s.process.Wait()
		s.process, s.frozen = nil, false
	}
}

// Restart kills the server if it runs, and starts it on what it left on disk.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	process := exec.Command(s.command[0], s.command[1:]...)
	process.SysProcAttr, process.Stderr = testtools.DieWithParent(), os.Stderr
	s.check(process.Start())
	s.process = process
	s.await("it to listen", func() bool {
		conn, err := net.Dial("tcp", s.Address)
		return err == nil && conn.Close() == nil
	})
	s.await("it to load its data", func() bool { return s.client.Ping(context.Background()).Err() == nil })
	if s.tuning != nil {
		s.Do(s.tuning...)
	}
}

// Freeze stops the process, whose connections stay open, until [Server.Thaw].
func (s *Server) Freeze() {
	s.t.Helper()
	s.check(s.process.Process.Signal(syscall.SIGSTOP))
	// The signal takes a moment to arrive.
	_, err := syscall.Wait4(s.process.Process.Pid, nil, syscall.WUNTRACED, nil)
	s.check(err)
	s.frozen = true
}

// Thaw lets a frozen server go on.
func (s *Server) Thaw() {
	s.t.Helper()
	s.check(s.process.Process.Signal(syscall.SIGCONT))
	s.frozen = false
}

// Flush deletes every key.
func (s *Server) Flush() {
	s.t.Helper()
	s.Do("flushall")
}

// A Snapshot is an RDB file.
type Snapshot []byte

const snapshotFile = "dump.rdb"

// Snapshot saves the data as it is now. A restart without an append-only file loads the latest one.
func (s *Server) Snapshot() Snapshot {
	s.t.Helper()
	s.await("a snapshot", func() bool { return s.client.Save(context.Background()).Err() == nil })
	snapshot, err := os.ReadFile(s.path(snapshotFile))
	s.check(err)
	return snapshot
}

// Restore restarts the server from a snapshot.
func (s *Server) Restore(snapshot Snapshot) {
	s.t.Helper()
	s.Kill()
	s.write(snapshotFile, snapshot)
	if s.options.AOF != "" {
		// The snapshot is then ignored, but it is also a valid append-only file of the old, single kind.
		s.check(os.RemoveAll(s.path("appendonlydir")))
		s.write("appendonly.aof", snapshot)
	}
	s.Restart()
}

// Reload has the running process go back to a snapshot. Its replicas and its append-only file do not follow.
func (s *Server) Reload(snapshot Snapshot) {
	s.t.Helper()
	s.write(snapshotFile, snapshot)
	s.Do("debug", "reload", "nosave")
}

// Follow makes the server a replica, and waits until it has the master's data.
func (s *Server) Follow(master *Server) {
	s.t.Helper()
	host, port := split(master.Address)
	s.Do("replicaof", host, port)
	s.awaitFollowing(master)
}

func (s *Server) awaitFollowing(master *Server) {
	s.t.Helper()
	s.await("it to follow "+master.Address, func() bool { return s.follows(master) })
}

func (s *Server) follows(master *Server) bool {
	_, port := split(master.Address)
	return s.Info("master_port") == port && s.Info("master_link_status") == "up"
}

// Promote makes a replica a master.
func (s *Server) Promote() {
	s.t.Helper()
	s.Do("replicaof", "no", "one")
}

func addresses(servers []*Server) []string {
	all := make([]string, len(servers))
	for i, s := range servers {
		all[i] = s.Address
	}
	return all
}
