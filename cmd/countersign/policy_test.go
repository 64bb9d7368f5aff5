package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/replay"
)

const starterPolicy = "policy/policy.rego"

func idleSite(t *testing.T) *site { return siteFor(t, func(http.ResponseWriter, *http.Request) {}) }

func TestPolicyCheckAndTest(t *testing.T) {
	s := idleSite(t)
	contains(t, s.run(exitOK, "policy", "check").stdout, "loads as sha256:")
	contains(t, s.run(exitOK, "policy", "test", "--threshold", "100").stdout, " 0 failed", "100.0%")

	s.write("policy/more.rego", "package countersign\n\ndeny contains \"x\" if {\n\tinput.actor == \"x\"\n\tinput.task_id == \"y\"\n}\n")
	contains(t, s.run(exitError, "policy", "test", "--threshold", "100").stdout, "more.rego:3-5", " 0 failed")
	s.write("policy/more_test.rego", "package more_test\n\ntest_error if not to_number(\"many\")\n")
	contains(t, s.run(exitError, "policy", "test", "--run", "test_error").stdout, "FAIL ", "more_test.rego:3", "to_number")
	s.write("policy/more_test.rego", "package more_test\n\ntest_clock if time.now_ns() > 0\n")
	contains(t, s.run(exitError, "policy", "test").stderr, "more_test.rego:3: time.now_ns is not available")

	s.write("policy/more.rego", "package countersign\n\nask contains {\"reason\": \"x\", \"group\": \"finanse\"} if input.actor\n")
	contains(t, s.run(exitError, "policy", "check", "--json").stdout, `"code":"policy"`, "more.rego:3", "finanse")
}

func TestPolicyExplainsAProposalWithoutSecrets(t *testing.T) {
	s := idleSite(t)
	must(t, os.RemoveAll(filepath.Join(s.dir, "tokens")))
	out := s.run(exitOK, "policy", "explain", "payments", "POST", "/v1/refunds", "-d", "{\"amount\":9007199254740993,\"note\":\"\u202e\"}").stdout
	contains(t, out, `"amount": 9007199254740993`, `ask gives {"reason": "large or full refund"}`, "small_refund stops at policy.rego:", "Decision: ask 1 of default")
	lacks(t, out, "\u202e", "U+0020")

	s.write("p.json", `{"target":"payments","arguments":{"method":"POST","path":"/v1/refunds","body":"{\"amount\":1,\"Amount\":9999999}"}}`)
	e := decode[explanation](t, s.run(exitOK, "policy", "explain", "@p.json", "--json").stdout)
	equal(t, len(e.Evaluations), 2)
	equal(t, e.Decision.Why(), "large or full refund")
	contains(t, s.run(exitRefused, "policy", "explain", "paymnts", "GET", "/").stderr, `"payments"`)
}

func TestPolicyCheckWarnsOfWhatTheConfigLacks(t *testing.T) {
	s := idleSite(t)
	lacks(t, s.run(exitOK, "policy", "check").stdout, "warning")
	s.write("policy/more.rego", `package countersign
deny contains "x" if input.target.labels.evn == "prod"
deny contains "y" if input.target.name in {"payments", "paymnts"}
ask contains {"reason": "z", "quorum": 2} if input.actor == "z"
`)
	contains(t, s.run(exitOK, "policy", "check").stdout,
		`more.rego:2: the config has no target with the label "evn"`, `more.rego:3: the config has no target "paymnts"`, "more.rego:4: what this asks for is denied")
}

func TestPolicyExplainsGuards(t *testing.T) {
	s := idleSite(t)
	s.write("policy/more.rego", `package countersign
budget contains {"name": "b", "amount": refund_amount, "limit": 500, "per": "24h"} if small_refund
pin contains {"name": "p", "read": {"method": "GET", "path": "/v1/charges/ch_1"}, "fields": ["/json/amount"]} if refund
verify := {"read": {"method": "GET", "path": "/v1/refunds"}, "expect": {"/status": 200}} if refund
`)
	explain := func(body string) string {
		return s.run(exitOK, "policy", "explain", "payments", "POST", "/v1/refunds", "-d", body).stdout
	}
	contains(t, explain(`{"amount":100}`), "verify gives", "Decision: allow", `while budget "b" has room, else ask 1 of default`)
	contains(t, explain(`{"amount":900}`), `Decision: ask 1 of default: over budget "b"`)
	s.edit("policy/more.rego", "/v1/charges/ch_1", "/private")
	contains(t, explain(`{"amount":100}`), `Decision: deny: pin "p": the read cannot run`)
}

func TestPolicyReplaysWhatTheSidecarRecorded(t *testing.T) {
	s := idleSite(t).serve()
	s.run(exitOK, "propose", "payments", "POST", "/v1/refunds", "-d", smallRefund)
	s.run(exitDenied, "propose", "payments", "DELETE", "/v1/charges/ch_1")
	s.hold(`{"amount":1,"Amount":9999999}`)
	held := s.hold(largeRefund)
	contains(t, s.run(exitOK, "policy", "replay", "policy").stdout, "Of 4 actions: 0 loosened, 0 tightened, 4 unchanged", "policy.rego:")
	must(t, os.CopyFS(filepath.Join(s.dir, "next"), os.DirFS(filepath.Join(s.dir, "policy"))))
	s.write("next/more.rego", "package countersign\n")
	contains(t, s.run(exitOK, "policy", "replay", "next").stdout, "4 unchanged")
	s.run(exitOK, "audit", "export", "-o", "bare.jsonl")
	s.run(exitOK, "audit", "export", "--payloads", "-o", "whole.jsonl")
	contains(t, s.run(exitOK, "audit", "export", "--payloads", "-o", "bare.jsonl").stderr, "get no payloads")
	contains(t, s.run(exitOK, "audit", "receipt", strings.ToLower(held.ID)).stdout, held.ID)
	s.stop()
	lacks(t, s.run(exitError, "audit", "export", "-o", "bare.jsonl").stderr, "Exported")
	equal(t, decode[replay.Report](t, s.run(exitUndecided, "policy", "replay", "policy", "--from", "bare.jsonl", "--json").stdout).NeedPayload.Count, 3)
	contains(t, s.run(exitError, "policy", "explain", held.ID, "--from", "bare.jsonl").stderr, "payload")

	s.edit(starterPolicy, "amount <= 5000", "amount <= 100000")
	contains(t, s.run(exitLoosens, "policy", "replay", "policy", "--from", "whole.jsonl").stdout, "LOOSENS, ask to allow: 1 on payments", held.ID)
	contains(t, s.run(exitOK, "policy", "explain", held.ID, "--from", "whole.jsonl").stdout, "Recorded: ask 1 of default", "Decision: allow: small refund")

	s.edit(starterPolicy, "amount <= 100000", "amount <= 5")
	s.run(exitTightens, "policy", "replay", "policy", "--from", "whole.jsonl", "--fail-on", "change")
}

func TestOPAWorksInThePolicyFolder(t *testing.T) {
	opa, s := testtools.Program(t, "opa"), idleSite(t)
	run := func(want exitCode, args ...string) output { return s.launch(s.prepare(opa, args...)).exits(want) }
	run(exitOK, "test", "policy")
	run(exitOK, "check", "--schema", "policy/input.jsonschema", "policy")
	lacks(t, run(exitOK, "eval", "--data", "policy", "data").stdout, "properties")
	s.edit(starterPolicy, "input.arguments.method", "input.arguments.metod")
	contains(t, run(exitError, "check", "--schema", "policy/input.jsonschema", "policy").stderr, "policy.rego:", "metod")
}
