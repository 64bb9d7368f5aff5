package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/sidecar/wire"

	"github.com/countersign-dev/countersign/internal/testtools"
)

func TestErrorsSayWhatToDoNext(t *testing.T) {
	sh := newShell(t)
	for _, c := range []struct{ line, problem, hint string }{
		{"serve", "no config at countersign.yaml", "countersign init"},
		{"list", "no config at countersign.yaml", "$COUNTERSIGN_ADMIN_TOKEN"},
		{"demo api", "payments.key", "--key"},
		{"aprove", `did you mean "approve"`, "countersign --help"},
		{"show", "<id>", "countersign show --help"},
		{"list --token secret", "unknown flag --token", "countersign list --help"},
		{"list --state pendng", `did you mean "pending"`, "--all"},
		{"list --token-file missing", "missing", "--token-file"},
		{"show 01ARZ3ND", "is incomplete", "countersign show --help"},
		{"wait " + someID + " --timeout=-1s", "negative", "0"},
		{"propose payments GET", "METHOD and a PATH", "countersign propose payments GET /"},
		{"propose payments GET / -H nocolon", "no colon", "'name: value'"},
		{"propose payments GET /\xff", "not valid UTF-8", "body"},
		{"propose payments POST / -d @missing", "missing", "names a file"},
		{"propose payments GET / --arguments {}", "takes the place of", "leave out"},
		{`propose payments --arguments {"a":1,"a":2}`, "--arguments", "give an object"},
	} {
		args := strings.Fields(c.line)
		problem, hint, _ := strings.Cut(sh.run(exitRefused, args...).stderr, "\nhint: ")
		contains(t, problem, "error: ", c.problem)
		contains(t, hint, c.hint)

		asJSON := decode[wire.Problem](t, sh.run(exitRefused, append(args, "--json")...).stdout)
		equal(t, asJSON.Code, codeUsage)
		contains(t, asJSON.Detail, c.problem)
		contains(t, asJSON.Next, c.hint)
	}
	contains(t, sh.run(exitRefused, "approve", "").stderr, "id is empty")
}

func TestServeListsEveryFaultOfAConfig(t *testing.T) {
	sh := newShell(t)
	sh.write("other.yaml", "name: x\nlissen: a\nlog: {level: loud}\n")
	contains(t, sh.with("COUNTERSIGN_CONFIG=other.yaml").run(exitError, "serve").stderr, "other.yaml:2: lissen", "other.yaml:3: log.level")
}

func TestASidecarThatIsNotRunning(t *testing.T) {
	s := initSite(newShell(t), testtools.FreeAddress(t))
	for _, args := range [][]string{{"list"}, {"propose", "payments", "GET", "/"}, {"wait", someID, "--timeout", "0"}} {
		contains(t, s.run(exitError, args...).stderr, "cannot reach the sidecar", "countersign serve")
	}
}

func TestWhereTokensComeFrom(t *testing.T) {
	s := sampleSite(t).serve()
	agentToken, personToken := s.read("tokens/my-agent.token"), s.read("tokens/dana.token")
	s.run(exitOK, "list", "--url", "http://"+s.admin+"/")

	noConfig := s.with("COUNTERSIGN_CONFIG=missing", "COUNTERSIGN_URL="+s.listen, "COUNTERSIGN_ADMIN_URL="+s.admin)
	noConfig.with("COUNTERSIGN_TOKEN="+agentToken).run(exitOK, "propose", "payments", "GET", "/v1/balance")
	noConfig.with("COUNTERSIGN_ADMIN_TOKEN="+personToken).run(exitOK, "list")

	mistaken := s.with("COUNTERSIGN_ADMIN_TOKEN=" + agentToken)
	mistaken.run(exitOK, "list", "--token-file", "tokens/dana.token")
	mistaken.run(exitOK, "list", "--as", "dana")
	out := mistaken.run(exitRefused, "list", "--json").stdout
	problem := decode[wire.Problem](t, out)
	equal(t, problem.Code, wire.Unauthenticated)
	equal(t, problem.Status, http.StatusUnauthorized)
	contains(t, problem.Next, "$COUNTERSIGN_ADMIN_TOKEN")
	lacks(t, out, strings.TrimSpace(agentToken))
}

func TestAConfigsTokenStaysWithItsSidecar(t *testing.T) {
	s := initSite(newShell(t), testtools.FreeAddress(t))
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the other server got %s", r.URL) }))
	defer other.Close()
	contains(t, s.run(exitRefused, "list", "--url", other.URL).stderr, "are not sent to "+other.URL, "--token-file")
	contains(t, s.with("COUNTERSIGN_URL="+other.URL).run(exitRefused, "wait", someID, "--as", "my-agent").stderr, "are not sent to")
}

func TestVersionAndHelp(t *testing.T) {
	sh := newShell(t)
	contains(t, sh.run(exitOK, "version").stdout, "countersign "+testVersion)
	equal(t, sh.run(exitOK, "--version"), sh.run(exitOK, "version"))
	equal(t, decode[build](t, sh.run(exitOK, "--version", "--json").stdout).Version, testVersion)
	contains(t, sh.run(exitOK).stdout, "For agents", "For people")
	contains(t, sh.run(exitOK, "help", "approve").stdout, "--digest", "COUNTERSIGN_ADMIN_URL")
}
