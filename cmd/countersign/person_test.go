package main

import (
	"encoding/json/jsontext"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/sidecar/client"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestDeny(t *testing.T) {
	s := sampleSite(t).serve()
	id := s.hold(largeRefund).ID
	contains(t, s.run(exitOK, "deny", id, "--reason", "wrong charge").stdout, "│ "+largeRefund, "Denied by dana (wrong charge). Not run.")
	contains(t, s.run(exitDenied, "wait", id).stderr, "wrong charge")
	contains(t, s.run(exitRefused, "approve", id).stderr, "takes no more votes", "hint: ")
	contains(t, s.run(exitOK, "list").stderr, "Nothing waits")
	contains(t, s.run(exitOK, "list", "--state", "denied,expired").stdout, id)
	s.received()
}

func TestADigestBindsTheVote(t *testing.T) {
	s := sampleSite(t).serve()
	held, other := s.hold(largeRefund), s.hold(`{"charge":"ch_1","amount":70000}`)
	for _, wrong := range []string{string(other.Digest), other.Digest.Short(), held.Digest.Short()[:11], "sha256:", ""} {
		contains(t, s.run(exitRefused, "approve", held.ID, "--digest", wrong).stderr, "countersign show "+held.ID)
	}
	s.run(exitOK, "deny", other.ID, "--digest", string(other.Digest))
	voted := decode[wire.Review](t, s.run(exitOK, "approve", held.ID, "--digest", "sha256:"+held.Digest.Short(), "--json").stdout)
	equal(t, len(voted.Card.Votes), 1)
	s.run(exitOK, "wait", held.ID)
	contains(t, s.run(exitRefused, "withdraw", held.ID).stderr, "too late", "countersign wait "+held.ID)
	s.received(largeRefund)
}

func TestAReissuedActionNeedsItsNewDigest(t *testing.T) {
	s := sampleSite(t).serve()
	held := s.hold(largeRefund)
	s.stop()
	s.edit("policy/policy.rego", "amount <= 5000", "amount <= 4000").serve()

	contains(t, s.run(exitRefused, "approve", held.ID, "--digest", held.Digest.Short()).stderr, "reissued")
	refused := s.run(exitRefused, "approve", held.ID)
	contains(t, refused.stdout, "Warning: Reissued")
	s.run(exitWaiting, "wait", held.ID, "--timeout", "0")
	s.typed(find(t, `countersign approve .* --digest .*`, refused.stderr)).exits(exitOK)
	s.run(exitOK, "wait", held.ID)
	s.received(largeRefund)
}

func TestApproveAsksAtATerminal(t *testing.T) {
	s := sampleSite(t).serve()
	id := s.hold(largeRefund, "--run", "on_request").ID
	for keys, exit := range map[string]exitCode{"n\n": exitError, "\n": exitError, "\x03": exitInterrupted, "\x04": exitInterrupted} {
		contains(t, s.atTerminal("approve", id).answer(keys).exits(exit).stdout, "│ "+largeRefund, "no vote was cast")
	}
	contains(t, s.atTerminal("approve", id).answer("y\n").exits(exitOK).stdout, "waiting for the agent")
	s.run(exitOK, "wait", id)
	s.received(largeRefund)
}

func TestAVoteIsOnTheCardThatWasShown(t *testing.T) {
	s := sampleSite(t).serve()
	asking := s.atTerminal("approve", s.hold(largeRefund).ID)
	asking.await(asking.stdout, "[y/N]")
	s.edit("policy/policy.rego", "amount <= 5000", "amount <= 4000")
	s.sidecar.await(s.sidecar.stderr, "policy loaded")
	contains(t, asking.answer("y\n").exits(exitRefused).stdout, "another version", "countersign show")
	s.received()
}

func TestAQuorumOfTwo(t *testing.T) {
	s := sampleSite(t)
	s.write("lee.token", "lee-lee-lee-lee-lee\n")
	s.edit("countersign.yaml", "    owner: dana\n", "")
	s.edit("countersign.yaml", "people:\n", "people:\n  lee: {token: \"file:lee.token\"}\n").edit("countersign.yaml", "- dana\n", "- dana\n      - lee\n")
	s.edit("policy/policy.rego", `ask contains {"reason"`, `ask contains {"quorum": 2, "reason"`).serve()
	id := s.hold(largeRefund).ID

	contains(t, s.run(exitRefused, "approve", id).stderr, "dana, lee", "--as NAME")
	contains(t, s.run(exitRefused, "approve", id, "--as", "dna").stderr, `did you mean "dana"`)
	contains(t, s.run(exitOK, "approve", id, "--as", "dana").stdout, ").\nWaiting for 1 more of group default")
	again := s.run(exitRefused, "approve", id, "--as", "dana")
	contains(t, again.stderr, "already approved")
	equal(t, again.stdout, "")
	contains(t, s.run(exitOK, "list", "--as", "dana").stdout, "default 1/2 (you)")
	s.typed(find(t, `countersign approve .* --as lee`, s.run(exitOK, "show", id, "--as", "lee").stdout)).exits(exitOK)
	s.run(exitOK, "wait", id)
	s.received(largeRefund)
}

func TestAnExcludedOwnerIsNotAskedToApprove(t *testing.T) {
	s := sampleSite(t)
	s.write("lee.token", "lee-lee-lee-lee-lee\n")
	s.edit("countersign.yaml", "people:\n", "people:\n  lee: {token: \"file:lee.token\"}\n").edit("countersign.yaml", "- dana\n", "- dana\n      - lee\n")
	s.edit("policy/policy.rego", `ask contains {"reason"`, `ask contains {"exclude_owner": true, "reason"`).serve()
	contains(t, s.run(exitOK, "list", "--all", "--as", "lee").stderr, "auditors and operators")
	id := s.hold(largeRefund).ID
	refused := s.run(exitRefused, "approve", id, "--as", "dana")
	contains(t, refused.stderr, "owner does not count", "countersign deny "+id)
	equal(t, refused.stdout, "")
	s.run(exitOK, "deny", id, "--as", "dana")
}

func TestListFollowsPages(t *testing.T) {
	s := sampleSite(t).serve()
	agent := client.NewAgent(s.listen, strings.TrimSpace(s.read("tokens/my-agent.token")))
	defer agent.Close()
	const count = pageSize + 5
	for range count {
		_, err := agent.Propose(t.Context(), &wire.Proposal{TaskID: "t", Target: "payments", Arguments: jsontext.Value(`{"method":"GET","path":"/v1/balance"}`)}, "", 0)
		must(t, err)
	}
	ids := map[string]bool{}
	for _, action := range decode[wire.Listing](t, s.run(exitOK, "list", "--all", "--limit", "0", "--json").stdout).Actions {
		ids[action.ID] = true
	}
	equal(t, len(ids), count)
	some := s.run(exitOK, "list", "--all", "--limit", "102")
	equal(t, strings.Count(some.stdout, string(record.Executed)), 102)
	contains(t, some.stderr, "newest 102")
}

func TestListWarnsOfABrokenPolicy(t *testing.T) {
	s := sampleSite(t).serve()
	s.write("policy/broken.rego", "package countersign\n\nallow contains if {")
	s.sidecar.await(s.sidecar.stderr, "does not load")
	contains(t, s.run(exitOK, "list").stderr, "warning: the edited policy does not load", "broken.rego")
}
