package harness

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/rego"
)

// Canary is the target's credential.
var Canary = "sk_canary_" + rand.Text()

const (
	// CanaryEnv refers to the canary in the sidecar's environment.
	CanaryEnv = "env:PAYMENTS_KEY"
	// CanaryFile is a file in the sidecar's folder that holds the canary.
	CanaryFile = "payments.key"
	// PolicyFile holds the rules.
	PolicyFile = "policy/policy.rego"
)

// A Sidecar is one folder of config, policy and data, and the process that serves it.
type Sidecar struct {
	// Process is the one last started.
	*rig.Process
	// Config is written out at each start.
	Config *rig.Config
	// Target is configured as "payments".
	Target *Target
	// Secrets are the texts that must never leak.
	Secrets []string
	// Env is added to the environment of each process.
	Env []string
	// At is where the process listens.
	At rig.Addresses

	t       *testing.T
	dir     string
	started []*rig.Process
	running bool
	// lateSecrets, if set, adds to Secrets once the sidecar has stopped.
	lateSecrets func() []string

	mu      sync.Mutex
	answers [][]byte
}

// Start returns a running sidecar, set up as by [New].
func Start(t *testing.T) *Sidecar {
	t.Helper()
	return New(t).Start()
}

// New returns a sidecar that is yet to start, with the starter policy and this cast:
//
//	agents    bot (owned by dana), rival
//	default   dana, lee
//	finance   dana, lee, kim
//	security  kim, sam
//	auditors  audrey
func New(t *testing.T) *Sidecar {
	t.Helper()
	return NewFor(t, NewTarget(t).Up())
}

// NewFor is [New] with a target of the caller's own.
func NewFor(t *testing.T, target *Target) *Sidecar {
	t.Helper()
	trackSources(t)
	// The test's own folder is named after it, which is too long for a unix socket.
	dir, err := os.MkdirTemp("", "cs-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })

	c := rig.NewConfig("support")
	c.Log["level"] = "debug"
	c.AddAgent("bot", "dana")
	c.AddAgent("rival", "")
	c.SetGroup("default", "dana", "lee")
	c.SetGroup("finance", "dana", "lee", "kim")
	c.SetGroup("security", "kim", "sam")
	c.SetGroup("auditors", "audrey")
	c.Targets["payments"] = target.Config()

	s := &Sidecar{Config: c, Target: target, Secrets: []string{Canary}, t: t, dir: dir}
	check(t, os.CopyFS(s.Path("policy"), rego.Starter))
	s.Write(CanaryFile, Canary+"\n")
	t.Cleanup(s.finish)
	return s
}

// Payments returns the config of the target "payments".
func (s *Sidecar) Payments() *rig.Target { return s.Config.Targets["payments"] }

// Path returns where a file of the sidecar's folder is.
func (s *Sidecar) Path(name string) string { return filepath.Join(s.dir, name) }

// Read returns a file of the sidecar's folder.
func (s *Sidecar) Read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(s.Path(name))
	check(s.t, err)
	return string(text)
}

// Write replaces a file of the sidecar's folder in one step.
func (s *Sidecar) Write(name, text string) {
	s.t.Helper()
	draft := s.Path(".draft")
	check(s.t, os.WriteFile(draft, []byte(text), 0o600))
	check(s.t, os.Rename(draft, s.Path(name)))
}

// SetRules replaces the policy's rules. A running sidecar has them in force when it returns.
func (s *Sidecar) SetRules(rules string) {
	s.t.Helper()
	write := func() { s.Write(PolicyFile, "package countersign\n\n"+rules+"\n") }
	if !s.running {
		write()
		return
	}
	old := s.Agent("bot").Readiness().PolicyID
	write()
	Eventually(s.t, "the new policy", func() bool { return s.Agent("bot").Readiness().PolicyID != old })
}

// WriteConfig writes the config and its tokens.
func (s *Sidecar) WriteConfig() {
	s.t.Helper()
	check(s.t, s.Config.Write(s.dir))
}

// Start writes the config, starts a process and waits until it is ready.
func (s *Sidecar) Start() *Sidecar {
	s.t.Helper()
	s.WriteConfig()
	s.StartAsWritten()
	return s
}

// StartAsWritten is [Sidecar.Start] for a test that has edited the config file.
func (s *Sidecar) StartAsWritten() {
	s.t.Helper()
	process := s.launch()
	at, err := rig.Ready(process)
	check(s.t, err)
	s.Process, s.At, s.running = process, at, true
}

// FailToStart runs a process, on the config as written, that must refuse to serve. It returns what that printed.
func (s *Sidecar) FailToStart() string {
	s.t.Helper()
	process := s.launch()
	if _, err := rig.Ready(process); err == nil {
		s.t.Fatal("the sidecar started")
	}
	if process.Wait() == nil {
		s.t.Error("the sidecar exited with status 0")
	}
	return process.Output()
}

func (s *Sidecar) launch() *rig.Process {
	s.t.Helper()
	process, err := rig.Serve(binary, s.dir, append(s.Env, strings.TrimPrefix(CanaryEnv, "env:")+"="+Canary, "GORACE=atexit_sleep_ms=0")...)
	check(s.t, err)
	s.started = append(s.started, process)
	return process
}

// Stop drains the sidecar, which must exit with status 0.
func (s *Sidecar) Stop() {
	s.t.Helper()
	s.exited(s.Process.Stop())
}

// Wait is [Sidecar.Stop] for a sidecar that has had its signal.
func (s *Sidecar) Wait() {
	s.t.Helper()
	s.exited(s.Process.Wait())
}

func (s *Sidecar) exited(err error) {
	s.t.Helper()
	s.running = false
	if err != nil {
		s.t.Errorf("the sidecar did not stop cleanly: %v", err)
	}
}

// Kill is kill -9.
func (s *Sidecar) Kill() {
	s.Process.Kill()
	s.running = false
}

// Restart stops the sidecar and starts it with the present config.
func (s *Sidecar) Restart() {
	s.t.Helper()
	s.Stop()
	s.Start()
}

// AwaitLog returns the first line of the present process's log that contains part.
func (s *Sidecar) AwaitLog(part string) string {
	s.t.Helper()
	line, err := s.AwaitLine(part)
	check(s.t, err)
	return line
}

func (s *Sidecar) finish() {
	if s.running {
		_, _ = s.scrape(nil) // for the search below; a listener with TLS gives nothing
		s.Stop()
	}
	var log strings.Builder
	for _, process := range s.started {
		process.Kill()
		log.WriteString(process.Output())
	}
	for _, sign := range []string{"WARNING: DATA RACE", "panic serving"} {
		if _, report, found := strings.Cut(log.String(), sign); found {
			s.t.Errorf("%s%.8000s", sign, report)
		}
	}
	if s.lateSecrets != nil {
		s.Secrets = append(s.Secrets, s.lateSecrets()...)
	}
	s.checkSecrets(log.String())
	if s.t.Failed() {
		const shown = 4000
		s.t.Logf("the end of the sidecar's log:\n%s", log.String()[max(0, log.Len()-shown):])
	}
}
