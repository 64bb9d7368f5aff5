package e2e

import (
	"encoding/json/jsontext"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/record"
)

type blockKit struct {
	Blocks jsontext.Value `json:"blocks,omitzero"`
	View   jsontext.Value `json:"view,omitzero"`
}

// typeErrors returns what tsc holds against each document under Slack's own types, or "".
func typeErrors(t *testing.T, documents []blockKit) []string {
	t.Helper()
	return runScript[[]blockKit, string](t, "blocks.js", documents, len(documents))
}

// wellTyped checks all that the workspace has received, and returns it as one text.
func wellTyped(t *testing.T, s *harness.Slack) (all string) {
	t.Helper()
	var documents []blockKit
	for _, d := range s.Workspace.Documents() {
		documents = append(documents, blockKit{d.Blocks, d.View})
		all += string(d.Blocks) + string(d.View)
	}
	for i, fault := range typeErrors(t, documents) {
		if fault != "" {
			t.Errorf("%.1000s\nin %.1000s%.1000s", fault, documents[i].Blocks, documents[i].View)
		}
	}
	return all
}

func TestEveryBlockAndViewHasSlacksOwnTypes(t *testing.T) {
	testtools.Program(t, "node")
	s := inSlack(t)
	const rules = `
ask contains {"reason": "checked"} if input.task_id != "urgent"
ask contains {"reason": "urgent", "within": "3s"} if input.task_id == "urgent"
ask contains {"reason": "money", "group": "finance"} if input.task_id == "both"`
	s.SetRules(rules)
	withUserGroup(s)("pat")
	s.Config.EditGroup("default", func(g *rig.Group) { g.OnCall = approversGroup })
	s.Config.Targets["down"] = harness.NewTarget(t).Config()
	s.Config.Times["run"] = "3s"
	s.Start()
	serial := 0
	propose := func(edit func(*harness.Proposal)) (*harness.Action, slacktest.Message) {
		serial++
		p := refund(large + serial)
		edit(&p)
		return posted(t, s, p)
	}
	plain := func(*harness.Proposal) {}
	onRequest := func(p *harness.Proposal) { *p = p.OnRequest() }

	expired, _ := propose(func(p *harness.Proposal) { p.Task = "urgent" })
	unclaimed, card := propose(onRequest)
	s.Press("pat", card, approveButton)
	unsent, card := propose(func(p *harness.Proposal) { p.Target = "down" })
	s.Press("lee", card, approveButton)

	for _, size := range []int{0, 15_000, 200_000} {
		withdrawn, _ := propose(func(p *harness.Proposal) { *p = note(script(size)) })
		s.Agent("bot").Withdraw(withdrawn).Is(record.Withdrawn)
		s.Card(withdrawn, "Withdrawn")
	}

	release := s.Target.Stall()
	executed, card := propose(func(p *harness.Proposal) { *p = note(script(16_000)) })
	last, _ := readThrough(t, s, card)
	s.Open("lee", last, approveButton)
	s.Card(executed, "Running")
	release()
	s.Card(executed, ranOnce)

	s.Target.Handle(hangUp)
	unknown, card := propose(plain)
	s.Press("lee", card, approveButton)
	s.Card(unknown, "Outcome unknown")

	denied, card := propose(plain)
	s.Press("sam", card, approveButton)
	form := s.Open("lee", card, reasonButton)
	s.Workspace.Fail("users.info", slackIsDown)
	s.Submit("lee", s.Submit("lee", form, "no"), "no")
	s.Card(denied, "Denied")
	s.Press("dana", card, approveButton)

	s.Card(expired, "Expired")
	s.Card(unclaimed, "never came back")
	s.Card(unsent, "Could not be sent")

	reissued, _ := propose(plain)
	stale, card := propose(onRequest)
	s.Press("lee", card, approveButton)
	s.SetRules(rules + "\n" + `summary := "A refund"`)
	s.Card(reissued, "policy changed")
	s.Card(stale, watch(t, s.Sidecar, stale).Action().Card.Status)

	s.Workspace.SetChannel(slacktest.Channel{ID: rig.SlackChannel("finance"), Archived: true})
	undeliverable, _ := propose(func(p *harness.Proposal) { p.Task = "both" })
	s.Card(undeliverable, "No approver could be reached")

	harness.Contains(t, wellTyped(t, s), `"modal"`, `"input"`, `"initial_value"`, `"actions"`, `"divider"`,
		`"rich_text_preformatted"`, `"date"`, `"user"`, `"usergroup"`, "page 3 of")
}

func TestTheTypeCheckCanFail(t *testing.T) {
	t.Parallel()
	cases := []struct {
		blockKit
		fault string
	}{
		{blockKit{Blocks: jsontext.Value(`[{"type":"divider"}]`)}, ""},
		{blockKit{Blocks: jsontext.Value(`[{"type":"divider","colour":"red"}]`)}, "colour"},
		{blockKit{Blocks: jsontext.Value(`[{"type":"banner"}]`)}, "banner"},
		{blockKit{Blocks: jsontext.Value(`[{"type":"header","text":{"type":"mrkdwn","text":"a"}}]`)}, "mrkdwn"},
		{blockKit{View: jsontext.Value(`{"type":"modal","blocks":[]}`)}, "title"},
		{blockKit{View: jsontext.Value(`{"type":"modal","title":{"type":"plain_text","text":"a"},"blocks":[{"type":"banner"}]}`)}, "banner"},
	}
	var documents []blockKit
	for _, c := range cases {
		documents = append(documents, c.blockKit)
	}
	for i, got := range typeErrors(t, documents) {
		if want := cases[i].fault; (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("tsc says %q, want %q", got, want)
		}
	}
}
