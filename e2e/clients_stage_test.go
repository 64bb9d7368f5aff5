package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A clientStage is a sidecar, and a home for the programs that use it. Its target's
// public URL leads nowhere, so a program that went around the proxy would fail
// without a packet leaving loopback.
type clientStage struct {
	*harness.Sidecar
	t            *testing.T
	public, home string
	env          []string
}

// deadEnd returns a URL on a loopback host, at a port where nothing listens.
func deadEnd(t *testing.T, scheme, host string) string {
	_, port, err := net.SplitHostPort(testtools.FreeAddress(t))
	check(t, err)
	return scheme + "://" + net.JoinHostPort(host, port)
}

// newClientStage returns a stage that is yet to start.
func newClientStage(t *testing.T, public string) *clientStage {
	s := &clientStage{Sidecar: harness.NewFor(t, harness.NewTarget(t)), t: t, public: public, home: t.TempDir()}
	s.Publish(public)
	s.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.home, "TMPDIR=" + s.home, "LC_ALL=C", "GORACE=atexit_sleep_ms=0",
		"COUNTERSIGN_TOKEN=" + rig.Token("bot"),
	}
	return s
}

// A clientRun is a program that was started.
type clientRun struct {
	*rig.Process
	t *testing.T
}

// direct starts a program that knows only what its arguments tell it.
func (s *clientStage) direct(argv ...string) clientRun {
	s.t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = s.home, s.env
	process, err := rig.Start(cmd)
	check(s.t, err)
	s.t.Cleanup(func() {
		_ = process.Stop() // it has usually ended
		if strings.Contains(process.Output(), harness.Canary) {
			s.t.Errorf("%s was shown the credential", argv[0])
		}
	})
	return clientRun{process, s.t}
}

// waiting starts a program under "countersign run", whose requests wait this long for people.
func (s *clientStage) waiting(wait string, argv ...string) clientRun {
	s.t.Helper()
	return s.direct(append([]string{harness.Binary(), "run", "--url", s.At.Agents, "--task", clientTask, "--wait", wait, "--"}, argv...)...)
}

func (s *clientStage) run(argv ...string) clientRun { return s.waiting("1m", argv...) }

// clientTask has characters that clients treat differently in a proxy URL.
const clientTask = "ticket 7: 100% @once, é"

func (r clientRun) succeeds(parts ...string) string {
	r.t.Helper()
	if err := r.Wait(); err != nil {
		r.t.Fatalf("%v:\n%s", err, r.Output())
	}
	harness.Contains(r.t, r.Output(), parts...)
	return r.Output()
}

func (r clientRun) fails(parts ...string) {
	r.t.Helper()
	if r.Wait() == nil {
		r.t.Fatalf("the program succeeded:\n%s", r.Output())
	}
	harness.Contains(r.t, r.Output(), parts...)
}

func (r clientRun) prints(part string) clientRun {
	r.t.Helper()
	_, err := r.AwaitLine(part)
	check(r.t, err)
	return r
}

// held waits for an action to be pending, which must be the only one, and returns it with its card.
func (s *clientStage) held() *harness.Action {
	s.t.Helper()
	lee := s.Person("lee")
	harness.Eventually(s.t, "a card", func() bool { return len(lee.List(record.Pending)) > 0 })
	return lee.Review(lee.Sees(1, record.Pending)[0]).Action()
}

func (s *clientStage) approve(action *harness.Action) {
	s.t.Helper()
	s.Person("lee").Approve(action).Action()
}

// sent returns the calls with a method, which must be exactly n. Every call must
// bear the target's credential, and nothing that was meant for the sidecar.
func (s *clientStage) sent(method string, n int) []harness.Call {
	s.t.Helper()
	calls := s.Target.Calls()
	for _, call := range calls {
		equal(s.t, "the credential", call.Header.Values("Authorization"), []string{"Bearer " + harness.Canary})
		for _, private := range []string{rig.Token("bot"), "placeholder", "Proxy-", "Countersign-"} {
			if strings.Contains(fmt.Sprint(call.Header), private) {
				s.t.Errorf("the target received %s in %v", private, call.Header)
			}
		}
	}
	calls = slices.DeleteFunc(calls, func(call harness.Call) bool { return call.Method != method })
	if len(calls) != n {
		s.t.Fatalf("the target received %d calls with %s, want %d: %.100v", len(calls), method, n, calls)
	}
	return calls
}

func answerAsJSON(w http.ResponseWriter, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, format+"\n", args...)
}

// pagesOfIssues answers as GitHub does, with two pages of one issue each.
func (s *clientStage) pagesOfIssues(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("page") == "2" {
		answerAsJSON(w, `[{"number":2,"title":"second"}]`)
		return
	}
	w.Header().Set("Link", fmt.Sprintf(`<%s/repositories/1/issues?page=2>; rel="next"`, s.public))
	answerAsJSON(w, `[{"number":1,"title":"first"}]`)
}
