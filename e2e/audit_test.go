package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// The exit codes of audit verify.
const (
	intactLog   = 0
	unprovedLog = 8
	damagedLog  = 10
	brokenLog   = 11
)

func auditCommand(t *testing.T, s *harness.Sidecar, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), harness.Binary(), append([]string{"audit"}, args...)...)
	cmd.Dir = s.Path("")
	cmd.Env = append(os.Environ(), "COUNTERSIGN_ADMIN_URL="+s.At.Admin, "COUNTERSIGN_ADMIN_TOKEN="+rig.Token("audrey"), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// runAudit runs a command as an auditor, in the sidecar's folder, and returns all that it printed.
func runAudit(t *testing.T, s *harness.Sidecar, exit int, args ...string) string {
	t.Helper()
	cmd := auditCommand(t, s, args...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != exit {
		t.Fatalf("audit %s: %v, want status %d:\n%s", args, err, exit, output)
	}
	return string(output)
}

func TestAnAuditorExportsVerifiesAndGetsAReceipt(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.Audit = &rig.Audit{Archive: "./archive"}
	s.Start()
	s.Write("keys", string(s.Person("audrey").Get("/.well-known/jwks.json").Body))
	s.Person("lee").Get("/v1/audit").Refused(wire.Forbidden)
	s.Person("audrey").Get("/v1/audit?after=x").Refused(wire.InvalidRequest)
	other := s.Agent("bot").Propose(refund(small)).Is(record.Executed)
	runAudit(t, s, 0, "export", "-o", "log", "--payloads")
	older := s.Read("log")
	harness.Contains(t, string(s.Person("audrey").Get("/v1/audit").Body), other.ID)

	action := approveAndRun(t, s, pending(t, s, refund(large)))
	s.Kill()
	s.Config.SetGroup("default", "lee", "kim")
	s.Start()
	s.Write(harness.PolicyFile, "package countersign\nallow contains")
	s.AwaitLog("does not load")
	runAudit(t, s, 0, "export", "-o", "log")
	log := s.Read("log")
	harness.Contains(t, log, `"payload":"`, `"kind":"policy_error"`, `"eligible":["dana","lee"]`, `"members":["lee","kim"]`)
	equal(t, "the recorded policies", strings.Count(log, `"kind":"policy"`), 1)
	equal(t, "a secret in the export", strings.Contains(log, harness.Canary) || strings.Contains(log, rig.Token("")), false)
	harness.Contains(t, runAudit(t, s, intactLog, "verify", "log", "--key", "keys", "--signatures", "--json"), `"verdict":"intact"`, `"records":16`)

	s.Write("edited", strings.Replace(log, `"by":"lee"`, `"by":"kim"`, 1))
	harness.Contains(t, runAudit(t, s, damagedLog, "verify", "edited", "--key", "keys"), "DAMAGED at edited:", "was edited")
	s.Write("cut", older[:strings.LastIndex(older, `{"v":1,"end"`)])
	harness.Contains(t, runAudit(t, s, unprovedLog, "verify", "cut", "--key", "keys"), "exactly at a checkpoint")
	s.Write("latest", runAudit(t, s, 0, "checkpoint"))
	runAudit(t, s, damagedLog, "verify", "cut", "--key", "keys", "--checkpoint", "latest")

	runAudit(t, s, 0, "receipt", action.ID, "-o", "receipt")
	s.Stop()
	harness.Contains(t, runAudit(t, s, intactLog, "verify", "receipt", "--key", "keys", "--signatures"), action.ID)
	equal(t, "another action in the receipt", strings.Contains(s.Read("receipt"), other.ID), false)
	runAudit(t, s, intactLog, "verify", "archive", "--key", "keys", "--checkpoint", "latest")
	runAudit(t, s, 0, "receipt", action.ID, "--from", "archive", "-o", "offline")
	equal(t, "the receipt from the archive", s.Read("offline"), s.Read("receipt"))
}

func TestTheLogOutlivesItsSealerAndShowsARedisRestart(t *testing.T) {
	f := inFleet(t)
	sealer := f.Replica(support).Start()
	runAudit(t, sealer, 0, "export", "-o", "first")
	s := f.Replica(support)
	s.Config.Audit = &rig.Audit{Archive: "./archive"}
	s.Start()
	s.Write("key", string(f.Key(support).PublicPEM()))
	s.Write("log", "")
	follower := auditCommand(t, s, "export", "--follow", "-o", "log")
	check(t, follower.Start())
	exported := func() {
		t.Helper()
		id := s.Agent("bot").Propose(refund(small)).Is(record.Executed).ID
		harness.Eventually(t, "four claims and an end in the export", func() bool {
			log := s.Read("log")
			return strings.Count(log, id) == 4 && strings.LastIndex(log, `{"v":1,"end"`) > strings.LastIndex(log, id) && strings.HasSuffix(log, "\n")
		})
	}
	exported()
	sealer.Kill()
	exported()
	runAudit(t, s, intactLog, "verify", "log", "--key", "key")

	f.Redis.Restart()
	awaitReady(t, s)
	exported()
	check(t, follower.Process.Signal(os.Interrupt))
	check(t, follower.Wait())
	s.Stop()
	for _, path := range []string{"log", "archive"} {
		harness.Contains(t, runAudit(t, s, brokenLog, "verify", path, "--key", "key"), "BREAK at "+path, "the ledger was")
	}
}
