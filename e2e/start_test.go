package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestFilesAsWindowsSavesThem(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	action := pending(t, s, refund(large))
	s.Stop()

	for _, name := range []string{rig.ConfigFile, harness.PolicyFile, "bot.token"} {
		s.Write(name, "\uFEFF"+strings.ReplaceAll(s.Read(name), "\n", "\r\n"))
	}
	s.StartAsWritten()

	// The old digest still takes a vote, so it is the same policy.
	approveAndRun(t, s, action)
	s.Target.ReceivedExactly(refund(large))
}

func TestAMisspeltKeyIsRefusedWithItsLine(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.WriteConfig()
	before, after, _ := strings.Cut(s.Read(rig.ConfigFile), "labels:")
	s.Write(rig.ConfigFile, before+"lables:"+after)

	harness.Contains(t, s.FailToStart(), fmt.Sprintf("%s:%d:", rig.ConfigFile, 1+strings.Count(before, "\n")), "lables", `"labels"`)
}

func TestAGroupWithNoMembersIsRefused(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.SetGroup("finance")
	s.WriteConfig()
	harness.Contains(t, s.FailToStart(), "groups.finance.members")
}

func TestALedgerOfALaterFormatIsRefused(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	s.Stop()
	later := strconv.Itoa(ledger.Format + 1)
	s.EditDatabase(func(db *pebble.DB) error { return db.Set([]byte("mformat"), []byte(later), pebble.Sync) })

	harness.Contains(t, s.FailToStart(), "it has format "+later, "use the release that wrote it")
}

func TestASecondProcessCannotShareTheDataFolder(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	action := approved(t, s, refund(large).OnRequest())

	harness.Contains(t, s.FailToStart(), "in use by another process")

	// The refused process must not have made the ledger look restored.
	s.Restart()
	s.Agent("bot").Await(action).Is(record.Executed)
	s.Target.Received(1)
}

func TestUnixSocketsServeAndSurviveAKill(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.Listen, s.Config.Admin = "unix:./agents.sock", "unix:./admin.sock"
	action := pending(t, s.Start(), refund(large))
	equal(t, "the address", s.At.Agents, "unix:"+s.Path("agents.sock"))

	s.Kill()
	s.Start()
	approveAndRun(t, s, action)
	s.Target.ReceivedExactly(refund(large))
}

func TestStatusNeedsNoTokenOnEitherListener(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	for _, path := range []string{"/healthz", "/readyz", "/.well-known/jwks.json"} {
		equal(t, "the agents' "+path, s.Agent("stranger").Get(path).Status, http.StatusOK)
		equal(t, "the admin "+path, s.Person("stranger").Get(path).Status, http.StatusOK)
	}
}
