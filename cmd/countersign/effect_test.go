package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// The body of a write is the path at which its effect is looked for.
const verifyingRules = `package countersign

allow contains "all" if input.target.name == "payments"

verify := {"read": {"method": "GET", "path": input.arguments.json.at}, "expect": {"/body": "there"}, "within": "1ms"}
`

func TestTheEffectIsReportedAndWhatStaysUnknownIsResolved(t *testing.T) {
	s := siteFor(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/silent" {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, r.URL.Path[1:])
	})
	s.write("policy/policy.rego", verifyingRules)
	s.serve()
	write := func(want exitCode, path, at string, says ...string) string {
		t.Helper()
		said := s.run(want, "propose", "payments", "POST", path, "-d", `{"at":"`+at+`"}`).stderr
		contains(t, said, says...)
		return find(t, idPattern, said)
	}
	write(exitOK, "/ok", "/there", "executed, effect confirmed, HTTP 200")
	write(exitOK, "/silent", "/there", "unknown, effect confirmed", "treat it as done")
	id := write(exitContradicted, "/ok", "/gone", "effect contradicted", `/body is "gone"`)
	contains(t, s.run(exitOK, "show", id).stdout, "did NOT find its effect", "executed, effect contradicted")
	lacks(t, s.run(exitOK, "list").stderr, "--unresolved")

	unchecked := write(exitOK, "/ok", "/silent", "effect unknown", "warning: ")
	lost := write(exitMayHaveRun, "/silent", "/gone", "unknown, effect unknown")
	contains(t, s.run(exitOK, "list").stderr, "list --unresolved")
	equal(t, len(decode[wire.Listing](t, s.run(exitOK, "list", "--unresolved", "--json").stdout).Actions), 2)
	contains(t, s.run(exitOK, "show", lost).stdout, "resolve "+lost, " --did-not-run")

	s.run(exitRefused, "resolve", lost)
	s.run(exitRefused, "resolve", lost, "--ran", "--did-not-run")
	s.run(exitRefused, "resolve", id, "--ran")
	contains(t, s.run(exitOK, "resolve", lost, "--did-not-run", "--comment", "not in the books").stdout, "dana says that it did not take effect")
	s.run(exitOK, "resolve", unchecked, "--ran")
	s.run(exitNotRun, "wait", lost)
	contains(t, s.run(exitOK, "list", "--unresolved").stderr, "Nothing")
}

func TestSSHFailsForACommandThatExits0WithoutItsEffect(t *testing.T) {
	s, _ := sshSite(t, `verify := {"read": {"argv": ["echo", "there"]}, "expect": {"/stdout": $"{input.arguments.argv[1]}\n"}, "within": "1ms"}`)
	contains(t, s.run(exitOK, "ssh", "web-1", "--", "true", "there").stderr, "effect confirmed")
	contains(t, s.run(exitNotCommand, "ssh", "web-1", "--", "true", "gone").stderr, "effect contradicted", "did not find its effect")
}

func TestInitWritesEachWorkedPolicyWithItsTarget(t *testing.T) {
	sh := newShell(t)
	for name, target := range map[string]string{"stripe": "stripe", "github": "github", "kubernetes": "kubernetes", "ssh": "web-1"} {
		lacks(t, sh.run(exitOK, "init", name, "--policy", name).stdout, "payments")
		contains(t, sh.read(name+"/countersign.yaml"), "\ntargets:\n  "+target+":\n")
		contains(t, sh.read(name+"/policy/policy.rego"), `input.target.name == "`+target+`"`)
		_, err := policy.Load(filepath.Join(sh.dir, name, "policy"))
		must(t, err)
	}
	contains(t, sh.run(exitRefused, "init", "--policy", "strip").stderr, "stripe")
}
