package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/internal/testtools/redistest"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A loggedIn sidecar has its Redis password and CA in files of its own.
type loggedIn struct {
	*harness.Sidecar
	t        *testing.T
	fleet    *harness.Fleet
	renewals int
}

func logInToRedis(t *testing.T) *loggedIn {
	t.Parallel()
	f := harness.NewFleet(t, redistest.Options{TLS: true, ACL: ledger.RedisACL(support)})
	f.Ledger.CA, f.Ledger.Username, f.Ledger.Password = "redis-ca.pem", redistest.Username, "file:redis.password"
	s := f.Replica(support)
	ca, err := os.ReadFile(f.Redis.CAFile)
	check(t, err)
	s.Write("redis-ca.pem", string(ca))
	s.Write("redis.password", redistest.Password)
	return &loggedIn{Sidecar: s.Start(), t: t, fleet: f}
}

func (s *loggedIn) redis(args ...any) {
	s.t.Helper()
	check(s.t, s.fleet.Redis.Do(args...).Err())
}

func (s *loggedIn) disconnect() {
	s.t.Helper()
	s.redis("client", "kill", "user", redistest.Username)
}

func (s *loggedIn) awaitRenewal() {
	s.t.Helper()
	s.renewals++
	harness.Eventually(s.t, "the new login", func() bool { return strings.Count(s.Output(), "the new login to Redis is in use") == s.renewals })
}

func TestANewRedisPasswordWaitsForRedisAndHoldsUpNoRevocation(t *testing.T) {
	s := logInToRedis(t)
	pending := s.Agent("bot").Propose(refund(large)).Is(record.Pending)
	s.Write("redis.password", redistest.Password+"-2\n")
	rotate(s.Sidecar, "audrey")
	harness.Contains(t, s.HangUp(), "config reloaded")
	s.Person("audrey").Get("/v1/claims").Refused(wire.Unauthenticated)
	s.AwaitLog("the old one serves")
	s.Agent("bot").Propose(refund(small)).Is(record.Executed)

	s.redis("acl", "setuser", redistest.Username, "resetpass", ">"+redistest.Password+"-2")
	s.awaitRenewal()
	s.disconnect()
	awaitReady(t, s.Sidecar)
	s.Person("dana").Approve(pending)
	s.Agent("bot").Await(pending).Is(record.Executed)
	s.fleet.Target.Received(2)
	if strings.Contains(s.Output(), redistest.Password) {
		t.Error("a password is in the log")
	}
}

func TestARedisUserWhoCannotUseTheLedgerIsReportedAndNotTaken(t *testing.T) {
	s := logInToRedis(t)
	permit := func(deployment string) {
		command := []any{"acl", "setuser", "other", "on", ">" + redistest.Password}
		for rule := range strings.FieldsSeq(ledger.RedisACL(deployment)) {
			command = append(command, rule)
		}
		s.redis(command...)
	}
	permit("billing")
	s.fleet.Ledger.Username = "other"
	s.WriteConfig()
	s.AwaitLog("the old one serves")
	harness.Contains(t, s.Person("audrey").Readiness().ConfigError, "the old login to Redis serves", "lacks a permission")
	s.Agent("bot").Propose(refund(small)).Is(record.Executed)

	permit(support)
	s.awaitRenewal()
	equal(t, "the config's fault", s.Person("audrey").Readiness().ConfigError, "")
	s.redis("acl", "deluser", redistest.Username)
	awaitReady(t, s.Sidecar)
	s.Agent("bot").Propose(refund(small + 1)).Is(record.Executed)
	s.fleet.Target.Received(2)
}

func TestAMistypedRedisPasswordCanBeCorrectedWhileLockedOut(t *testing.T) {
	s := logInToRedis(t)
	s.redis("acl", "setuser", redistest.Username, "resetpass", ">right")
	s.disconnect()
	s.Write("redis.password", "wrong")
	s.AwaitLog("once the ledger can record it")
	s.Write("redis.password", "right")
	s.awaitRenewal()
	awaitReady(t, s.Sidecar)
	s.Agent("bot").Propose(refund(small)).Is(record.Executed)
	s.fleet.Target.Received(1)
}

func TestANewRedisPasswordIsNotShownToTheRedisThatItIsNotFor(t *testing.T) {
	s := logInToRedis(t)
	s.fleet.Ledger.URL, s.fleet.Ledger.Password = "redis://"+testtools.FreeAddress(t), s.Config.AddFile("other.password", []byte("other"))
	s.WriteConfig()
	harness.Contains(t, s.HangUp(), "a change to ledger needs a restart")
	s.Agent("bot").Propose(refund(small)).Is(record.Executed)
	refusals, err := s.fleet.Redis.Do("acl", "log").Slice()
	check(t, err)
	equal(t, "refused logins", len(refusals), 0)
}

func TestRedisCanMoveToNewCertificatesWithoutARestart(t *testing.T) {
	s := logInToRedis(t)
	ca, dir := testtools.NewAuthority(t), t.TempDir()
	cert, key := ca.Issue("127.0.0.1", time.Now().Add(time.Hour))
	settings := []any{"config", "set", "tls-auth-clients", "yes"}
	for setting, text := range map[string]string{"tls-cert-file": cert, "tls-key-file": key, "tls-ca-cert-file": ca.PEM} {
		check(t, os.WriteFile(filepath.Join(dir, setting), []byte(text), 0o600))
		settings = append(settings, setting, filepath.Join(dir, setting))
	}
	s.redis(settings...)

	cert, key = ca.Issue("sidecar", time.Now().Add(time.Hour))
	s.Write("client.pem", cert)
	s.fleet.Ledger.CA, s.fleet.Ledger.Cert, s.fleet.Ledger.Key = filepath.Join(dir, "tls-ca-cert-file"), "client.pem", s.Config.AddFile("client.key", []byte(key))
	s.WriteConfig()
	s.awaitRenewal()
	s.disconnect()
	awaitReady(t, s.Sidecar)
	s.Agent("bot").Propose(refund(small)).Is(record.Executed)
	s.fleet.Target.Received(1)
}
