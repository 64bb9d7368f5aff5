package e2e

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/internal/testtools/redistest"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestOneInstancePostsTheCardAndAnotherGetsTheClick(t *testing.T) {
	f := inFleet(t)
	poster, s := f.Desk(rig.Callbacks, support).Start(), f.Sidecar(support).Start()
	action := pending(t, s, refund(large))
	poster.Card(action)

	// Callbacks go to the instance that started last.
	clicked := f.Desk(rig.Callbacks, support).Start()
	clickAndRun(t, clicked, action)
	harness.Contains(t, clicked.Output(), `"msg":"action approved"`)
	equal(t, "the number of messages", len(clicked.Workspace.Messages()), 1)
	f.Target.ReceivedExactly(refund(large))
}

func TestTwoSlackInstancesServeTwoDeploymentsWithOneCardEach(t *testing.T) {
	const actionsEach = 4
	f := inFleet(t)
	a, b := f.Desk(rig.SocketMode, support, billing).Start(), f.Desk(rig.SocketMode, support, billing)
	b.Sidecar.Start()
	a.Until("both sockets", func() bool { return a.Workspace.Connections() > 1 })

	var sent []harness.Proposal
	for _, deployment := range []string{support, billing} {
		s := f.Sidecar(deployment).Start()
		for range actionsEach {
			sent = append(sent, refund(large+len(sent)))
			action := pending(t, s, sent[len(sent)-1])
			a.Card(action, deployment)
			clickAndRun(t, a, action)
		}
	}
	equal(t, "the number of messages", len(a.Workspace.Messages()), len(sent))
	f.Target.ReceivedExactly(sent...)
}

func TestPeopleReachEveryDeploymentThroughAnInstanceThatServesThem(t *testing.T) {
	f := inFleet(t)
	desk := f.Desk(rig.Callbacks, support, billing).Start()
	inSupport, inBilling := f.Sidecar(support).Start(), f.Sidecar(billing).Start()
	byAPI, byCLI := pending(t, inSupport, refund(large)), pending(t, inBilling, refund(large+1))
	lee := desk.Person("lee")
	harness.Eventually(t, "both deployments' actions", func() bool { return len(lee.List(record.Pending)) == 2 })

	lee.Approve(lee.Review(byAPI).Is(record.Pending)).Is(record.Approved)
	inSupport.Agent("bot").Await(byAPI).Is(record.Executed)

	cli := func(args ...string) string {
		command := exec.CommandContext(t.Context(), harness.Binary(), append(args, "--url", desk.At.Admin, "--token-file", desk.Path("lee.token"))...)
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", args, err, output)
		}
		return string(output)
	}
	harness.Contains(t, cli("show", byCLI.ID), billing, refund(large+1).Arguments.Path)
	cli("approve", byCLI.ID, "--digest", string(byCLI.Digest))
	inBilling.Agent("bot").Await(byCLI).Is(record.Executed)
	desk.Card(byCLI, ranOnce)
	f.Target.ReceivedExactly(refund(large), refund(large+1))
}

func TestADeploymentWhoseKeyIsNotTrustedIsToldTheRemedy(t *testing.T) {
	f := inFleet(t)
	desk, s := f.Desk(rig.Callbacks, support).Start(), f.Sidecar(billing).Start()
	action := s.Agent("bot").Waiting(rig.Patience / 2).Propose(refund(large)).Is(record.Undeliverable)
	harness.Contains(t, action.Next, harness.DeskName, "trusted_keys")
	equal(t, "the number of messages", len(desk.Workspace.Messages()), 0)
	f.Target.Received(0)
}

const askTwo = `ask contains {"reason": "two must agree", "quorum": 2}`

// rewrite changes a stored action, and gives it the digest that then fits.
func rewrite(t *testing.T, stored *harness.Stored, change func(*envelope.Action)) {
	action, err := envelope.ParseAction(stored.Action)
	check(t, err)
	change(action)
	stored.Action, stored.Proposal.Digest, err = action.Canonical()
	check(t, err)
}

func TestWhoeverWritesToRedisCannotChangeAProposalOrItsCard(t *testing.T) {
	t.Parallel()
	const planted, timeDigits = "planted", 10
	lowerQuorum := func(a *envelope.Action) { a.Approval.Asks[0].Quorum = 1 }
	each(t, map[string]func(*testing.T, *harness.Stored){
		"quorum": func(t *testing.T, s *harness.Stored) { rewrite(t, s, lowerQuorum) },
		"reason": func(_ *testing.T, s *harness.Stored) { s.Proposal.Reason = planted },
		"payload": func(_ *testing.T, s *harness.Stored) {
			s.Payload = bytes.Replace(s.Payload, []byte("ch_1"), []byte(planted), 1)
		},
		"summary": func(t *testing.T, s *harness.Stored) {
			rewrite(t, s, func(a *envelope.Action) { a.Approval.Summary = planted })
		},
		"a proposal with no signature": func(t *testing.T, s *harness.Stored) {
			rewrite(t, s, func(a *envelope.Action) { a.Approval.Summary = planted })
			s.Signed = ""
		},
		"a proposal under another key": func(t *testing.T, s *harness.Stored) {
			rewrite(t, s, func(a *envelope.Action) { lowerQuorum(a); a.Approval.Summary = planted })
			var err error
			s.Signed, err = record.SignedProposal.Sign(rig.NewKey().Keyring(), &s.Proposal)
			check(t, err)
		},
	}, func(t *testing.T, forge func(*testing.T, *harness.Stored)) {
		f := harness.NewFleet(t, redistest.Options{})
		desk, s := f.Desk(rig.Callbacks, support).Start(), f.Sidecar(support)
		s.SetRules(askTwo)
		action := pending(t, s.Start(), refund(large))
		desk.Card(action)
		f.EditStored(support, action, func(stored *harness.Stored) {
			forge(t, stored)
			action.Digest = stored.Proposal.Digest
		})
		// The writer also asks for the card to be drawn again.
		f.Redis.Do("zadd", "countersign:{support}:i:cards", 0, action.ID[:timeDigits]+"/"+action.ID)

		// Both approve whatever is there now.
		desk.Person("lee").Approve(action)
		desk.Person("dana").Approve(action)
		if state := s.Agent("bot").Await(action).Action().State; state != record.Stale && state != record.Undeliverable {
			t.Errorf("the altered action is %s", state)
		}
		desk.Card(action, "cannot be shown")
		for _, call := range desk.Workspace.Calls(slacktest.AnyMethod) {
			for name, value := range call.Args {
				if strings.Contains(value, planted) {
					t.Errorf("the writer's words reached Slack, in %s of %s", name, call.Method)
				}
			}
		}
		f.Target.Received(0)
	})
}

func TestWhoeverWritesToRedisCannotApproveEvenWithASidecarsKey(t *testing.T) {
	f := inFleet(t)
	desk, s := f.Desk(rig.Callbacks, support).Start(), f.Sidecar(support)
	s.SetRules(askTwo)
	s.Start()
	for i, key := range []rig.Key{rig.NewKey(), f.Key(support)} {
		keys := key.Keyring()
		action := pending(t, s, refund(large+i).OnRequest())
		desk.Card(action)

		f.EditStored(support, action, func(stored *harness.Stored) {
			vote, err := approvers.SignedVote.Sign(keys, &approvers.Vote{
				ActionID: action.ID, Digest: action.Digest, Person: "dana", Choice: approvers.Approve, Groups: []string{"default"}, At: envelope.At(time.Now()),
			})
			check(t, err)
			stored.Votes = append(stored.Votes, vote)
		})
		equal(t, "the votes that count", len(desk.Person("lee").Approve(action).Is(record.Pending).Card.Votes), 1)

		f.EditStored(support, action, func(stored *harness.Stored) { stored.Votes = append(stored.Votes, stored.Votes...) })
		equal(t, "the votes, copied, that count", desk.Person("lee").Review(action).Is(record.Pending).Card.Needs.Approved(), false)

		f.EditStored(support, action, func(stored *harness.Stored) {
			document, err := envelope.ParseAction(stored.Action)
			check(t, err)
			claims := envelope.NewClaims(harness.DeskName, document, action.Digest, []envelope.Approver{{Person: "dana"}, {Person: "lee"}}, time.Now(), time.Hour)
			permit, err := keys.Issue(claims)
			check(t, err)
			stored.State, stored.Envelope, stored.Deadline = record.Approved, permit, envelope.At(claims.ExpiresAt())
		})
		s.Agent("bot").Await(action).Is(record.Stale)
	}
	f.Target.Received(0)
}
