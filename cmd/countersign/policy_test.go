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

func TestPolicyReplaysWhatTheSidecarRecorded(t *testing.T) {
	s := idleSite(t).serve()
	s.run(exitOK, "propose", "payments", "POST", "/v1/refunds", "-d", smallRefund)
	s.run(exitDenied, "propose", "payments", "DELETE", "/v1/charges/ch_1")
	s.hold(`{"amount":1,"Amount":9999999}`)
	held := s.hold(largeRefund)
	contains(t, s.run(exitOK, "policy", "replay", "policy").stdout, "Of 4 actions: 0 loosened, 0 tightened, 4 unchanged", "policy.rego:", "Budgets, pins and read-backs were not compared")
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
