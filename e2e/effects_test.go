package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const (
	allowPosts = `allow contains "write" if input.arguments.method == "POST"
ask contains {"reason": "it matters", "group": "finance"} if [input.arguments.method, input.arguments.path] == ["POST", "/asked"]
`
	allowGets = `allow contains "read" if input.arguments.method == "GET"
`
	verifyDone = `verify := {"read": {"method": "GET", "path": "/state"}, "expect": {"/json/done": true}, "within": "1ms"}
`
	pinItself = `pin contains {"name": "it", "read": {"method": "GET", "path": input.arguments.path}, "fields": ["/status"]} if input.arguments.method == "POST"
`
)

// effectOf waits for the end of the read-back.
func effectOf(t *testing.T, s *harness.Sidecar, action *harness.Action, want record.Effect) *harness.Action {
	t.Helper()
	action = s.Agent("bot").Await(action).Action()
	if action.Effect != want {
		t.Fatalf("the action is %s and its effect %s (%s), want %s", action.State, action.Effect, action.Observation.Detail, want)
	}
	return action
}

func TestA200WithoutAnEffectIsContradictedAndApproversAreTold(t *testing.T) {
	t.Parallel()
	s := harness.NewSlack(t, rig.SocketMode)
	s.SetRules(allowPosts + allowGets + verifyDone)
	s.Config.EditGroup("finance", func(g *rig.Group) { g.OnCall = rig.SlackUser("kim") })
	s.Start()

	automatic := s.Agent("bot").Propose(postJSON("/automatic", "{}")).Is(record.Executed)
	harness.Contains(t, effectOf(t, s.Sidecar, automatic, record.Contradicted).Next, "/json/done is missing", "do not report it as done")
	equal(t, "the channel", s.Card(automatic, "contradicted", "/json/done").Channel, rig.SlackChannel("default"))

	asked := pending(t, s.Sidecar, postJSON("/asked", "{}"))
	card := s.Card(asked)
	s.Click("lee", card, "Approve")
	effectOf(t, s.Sidecar, asked, record.Contradicted)
	s.Until("a reply in the channel that mentions who is on call", func() bool {
		return slices.ContainsFunc(s.Workspace.Messages(), func(m slacktest.Message) bool {
			return m.Thread == card.TS && m.Broadcast && strings.Contains(string(m.Blocks), rig.SlackUser("kim"))
		})
	})
	s.Card(asked, "contradicted")
}

func TestAnUnreachableReadBackIsUnknownUntilAPersonResolvesIt(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.Targets["books"] = harness.NewTarget(t).Config()
	s.Config.SetGroup("operators", "olga")
	s.SetRules(allowPosts + allowGets + strings.Replace(verifyDone, `{"read"`, `{"target": "books", "read"`, 1))
	action := s.Start().Agent("bot").Propose(refund(small)).Is(record.Executed)
	effectOf(t, s, action, record.EffectUnknown)

	asOlga := func(args ...string) string {
		t.Helper()
		out, err := exec.CommandContext(t.Context(), harness.Binary(), append(args, "--url", s.At.Admin, "--token-file", s.Path("olga.token"))...).Output()
		check(t, err)
		return string(out)
	}
	harness.Contains(t, asOlga("list", "--unresolved"), action.ID, "effect unknown")
	asOlga("resolve", action.ID, "--ran", "--comment", "seen in the books")
	equal(t, "what is left", asOlga("list", "--unresolved"), "")

	harness.Contains(t, effectOf(t, s, action, record.EffectUnknown).Next, "olga")
	audit := s.Person("olga").Audit()
	last := audit[len(audit)-1]
	equal(t, "the last claim", []string{string(last.Kind), last.By, last.Detail}, []string{"resolution", "olga", "seen in the books"})
	s.Target.ReceivedExactly(refund(small))
}

func TestIfMatchClosesTheGapAndEachReadIsAnAction(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(allowPosts + allowGets + pinItself + verifyDone)
	s.Target.Handle(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `"v1"`)
		fmt.Fprint(w, `{"done":true}`)
	})
	action := approveAndRun(t, s.Start(), pending(t, s, postJSON("/asked", "{}")))
	equal(t, "the effect", action.Effect, record.Confirmed)
	harness.Contains(t, string(action.Document), `"if-match"`)
	equal(t, "the condition", s.Target.Received(4)[2].Header.Get("If-Match"), `"v1"`)

	var reads []string
	for _, entry := range s.Person("audrey").Audit() {
		if entry.Kind == record.DecisionClaim && entry.ID != action.ID {
			reads = append(reads, entry.Result+" "+entry.Reason)
		}
	}
	equal(t, "the reads", reads, []string{"allow pin it", "allow pin it of " + action.ID, "allow read-back of " + action.ID})
}

func TestAReadThatPolicyDoesNotAllowIsNotSent(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.SetRules(allowPosts + verifyDone)
	bot := s.Start().Agent("bot")
	action := effectOf(t, s, bot.Propose(refund(small)).Is(record.Executed), record.EffectUnknown)
	harness.Contains(t, action.Observation.Detail, "add an allow rule")

	s.SetRules(allowPosts + pinItself)
	harness.Contains(t, bot.Propose(refund(small)).Is(record.Denied).Next, "add an allow rule")
	s.Person("audrey").Sees(0, record.Pending)
	s.Target.ReceivedExactly(refund(small))
}

func TestAProxiedWriteIsPinnedAndReadBackFromItsAnswer(t *testing.T) {
	t.Parallel()
	each(t, map[string]int{"small": 0, "streamed": 300 << 10}, func(t *testing.T, padding int) {
		s, client := proxyUnder(t, allowPosts+allowGets+pinItself+
			`verify := {"read": {"method": "GET", "path": $"/made/{id}"}, "expect": {"/json/id": id}} if id := input.result.json.id`)
		var version atomic.Int64
		s.Target.Handle(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("ETag", fmt.Sprintf(`"v%d"`, version.Load()))
			fmt.Fprint(w, `{"id":7}`, strings.Repeat(" ", padding))
		})
		actionOf := func(answer *relayed) *harness.Action {
			action := new(harness.Action)
			action.ID = answer.header.Get("Countersign-Id")
			return action
		}
		effectOf(t, s, actionOf(client.send(refund(small)).ran()), record.Confirmed)
		calls := s.Target.Received(3)
		equal(t, "the condition and the read", []string{calls[1].Header.Get("If-Match"), calls[2].URI}, []string{`"v0"`, "/made/7"})

		held := actionOf(client.send(postJSON("/asked", "{}")).is(http.StatusServiceUnavailable, record.Pending))
		s.Person("lee").Approve(s.Person("lee").Review(held).Action()).Is(record.Approved)
		version.Add(1)
		equal(t, "the retry's state", client.send(postJSON("/asked", "{}")).header.Get("Countersign-State"), string(record.Stale))
		s.Target.Received(5)
	})
}
