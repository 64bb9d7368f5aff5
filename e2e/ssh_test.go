package e2e

import (
	"crypto/ed25519"
	"encoding/base64"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools/sshtest"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func command(argv ...string) harness.Proposal {
	return harness.Proposal{Task: "ticket-1", Target: "web-1", Arguments: harness.Arguments{Argv: argv}}
}

func sshTarget(host *sshtest.Server, how, reference string) *rig.Target {
	return &rig.Target{SSH: &rig.SSH{Address: host.Address, User: host.User, HostKey: host.HostKey, Auth: map[string]string{how: reference}}}
}

// canaryKey returns a key whose secret must not leak, however it falls in base64.
func canaryKey(t *testing.T, s *harness.Sidecar) sshtest.Key {
	key := sshtest.NewKey(t, ssh.KeyAlgoED25519)
	seed := key.Raw.(ed25519.PrivateKey).Seed()
	s.Secrets = append(s.Secrets, string(seed))
	for start := range 3 {
		for _, half := range [][]byte{seed[start:][:12], seed[16+start:][:12]} {
			s.Secrets = append(s.Secrets, base64.StdEncoding.EncodeToString(half))
		}
	}
	return key
}

// addHost adds the target "web-1", with a static key.
func addHost(t *testing.T, s *harness.Sidecar) *sshtest.Server {
	key := canaryKey(t, s)
	host := sshtest.Start(t, sshtest.Options{AuthorizedKey: key.Public})
	s.Write("web.key", key.Private)
	s.Config.Targets["web-1"] = sshTarget(host, "key", "file:./web.key")
	return host
}

// withHost returns a sidecar that is yet to start.
func withHost(t *testing.T, rules string) (*harness.Sidecar, *sshtest.Server) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(rules)
	return s, addHost(t, s)
}

const allowCommands = `allow contains "any command" if input.operation == "ssh.exec"`

func TestARuleOnAPrefixAllowsOnlyThatProgram(t *testing.T) {
	s, host := withHost(t, "import data.lib\n"+`allow contains "echo" if lib.runs(input.arguments, ["echo", "get"])`)
	bot, touch := s.Start().Agent("bot"), "; echo x > "+host.Path("x")
	equal(t, "the output", bot.Propose(command("echo", "get", "pods"+touch)).Is(record.Executed).Result.Stdout, "get pods"+touch+"\n")
	pending(t, s, command("sh", "-c", "echo get pods"+touch))
	pending(t, s, command("echo get pods"+touch))
	bot.Propose(command()).Refused(wire.InvalidArguments)
	equal(t, "the commands started", host.Commands(), 1)
	equal(t, "the file", host.Read("x"), "")
}

func TestWhatPolicyCannotReadGoesToAPerson(t *testing.T) {
	s, host := withHost(t, allowCommands)
	auditor := s.Start().Person("audrey")
	harness.Contains(t, warnings(auditor.Review(pending(t, s, command("eval", "id"))).Action()), `"eval" is a shell builtin`)
	script := command("env", "sh")
	script.Arguments.Stdin = "echo from stdin; exit 3"
	action := auditor.Review(pending(t, s, script)).Action()
	harness.Contains(t, warnings(action), `"sh" can make commands of stdin`)
	equal(t, "the last field", action.Card.Fields[len(action.Card.Fields)-1].Value, script.Arguments.Stdin)
	equal(t, "the commands started", host.Commands(), 0)
	equal(t, "the result", approveAndRun(t, s, action).Result, harness.Result{ExitCode: 3, Stdout: "from stdin\n"})
}

func TestALongCommandIsReadableBeforeApprove(t *testing.T) {
	s := inSlack(t)
	host := addHost(t, s.Sidecar)
	long := strings.Repeat("word,", 1000) + "last"
	action, card := posted(t, s.Start(), command("echo", long))
	last, pages := readThrough(t, s, card)
	harness.Contains(t, boxed(pages), "exec env echo "+long)
	equal(t, "the commands started", host.Commands(), 0)
	s.Click("lee", last, approveButton)
	equal(t, "the output", s.Agent("bot").Await(action).Is(record.Executed).Result.Stdout, long+"\n")
}

func TestHowCommandsEnd(t *testing.T) {
	s, host := withHost(t, allowCommands)
	s.Config.Limits["result"] = "2MiB"
	bot := s.Start().Agent("bot")
	equal(t, "the signal", bot.Propose(command("sh", "-c", "kill $$")).Is(record.Executed).Result.Signal, "TERM")
	flood := bot.Propose(command("sh", "-c", "yes | head -c 5000000")).Is(record.Executed).Result
	equal(t, "a flood is cut at the limit", flood.Truncated && len(flood.Stdout) == 2<<20, true)
	harness.Contains(t, bot.Propose(command("fold", "-w", "40", s.Path("web.key"))).Is(record.Executed).Result.Stdout, "[redacted]")

	lost := command("sh", "-c", `echo ran >> "$0"; kill -KILL $PPID`, host.Path("runs"))
	harness.Contains(t, bot.Propose(lost).Is(record.Unknown).Cause.Reason, "no exit status")
	pending(t, s, lost)
	equal(t, "the runs", host.Read("runs"), "ran\n")
}

func TestAnApprovalIsForOneHostKey(t *testing.T) {
	s, host := withHost(t, allowCommands+"\n"+`ask contains {"reason": "id"} if input.arguments.argv[0] == "id"`)
	action := approved(t, s.Start(), command("id").OnRequest())
	s.Config.Targets["web-1"].SSH.HostKey = sshtest.NewKey(t, ssh.KeyAlgoED25519).Public
	s.Restart()
	s.Agent("bot").Await(action).Is(record.Stale)
	harness.Contains(t, s.Agent("bot").Propose(command("true")).Is(record.Failed).Cause.Reason, "is not the pinned host")
	equal(t, "a login was tried", strings.Contains(host.Log(), "publickey"), false)

	s.Stop()
	s.Config.Targets["web-1"].SSH.HostKey = ""
	s.WriteConfig()
	harness.Contains(t, s.FailToStart(), "targets.web-1.ssh.host_key: no key is pinned", "ssh-keyscan -p ")
}
