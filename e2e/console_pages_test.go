package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestConsoleSearch(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.Limits["open_cards"] = "100"
	s.Start()
	p := postJSON("/v1/Payouts", "{}")
	p.Task = "ticket-2"
	oldest := s.Agent("rival").Propose(p).Is(record.Pending)
	harness.Together(55, func(i int) *harness.Reply { return s.Agent("bot").Propose(refund(large + i)) })
	lee := signedIn(t, s, "lee")

	for _, query := range []string{"q=payouts", "q=" + oldest.Digest.Short(), "agent=rival&q=" + oldest.ID[:20], "agent=rival&target=payments", "task=ticket-2&state=pending"} {
		equal(t, query, lee.get("search?"+query).listed(), []string{oldest.ID})
	}
	for _, query := range []string{"q=nothing", "q=" + oldest.ID[1:20], "agent=rival&task=ticket-1", "target=other", "state=denied"} {
		lee.get("search?"+query).is(http.StatusOK, "No action that you may see matches")
	}
	equal(t, "where a whole id leads", lee.get("search?q="+strings.ToLower(oldest.ID)).header.Get("Location"), "/console/actions/"+oldest.ID)
	lee.get("search?state=pendng").is(http.StatusBadRequest, `"pending"`)

	for path, want := range map[string]int{"": 56, "search?agent=bot": 55} {
		first := lee.get(path)
		second := lee.get(first.all(`id="older" class="button" href="/console/([^"]*)"`)[0])
		second.lacks(`id="older"`)
		ids := append(first.listed(), second.listed()...)
		equal(t, "actions, and different ones", []int{len(ids), len(slices.Compact(ids))}, []int{want, want})
	}
}

func TestConsoleOffersApproveOnlyAfterTheLastByte(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	body := strings.Repeat("echo <é>; ", 30_000) + "shutdown"
	action := pending(t, s, harness.Request(http.MethodPost, "/v1/notes").With("text/plain", body))
	lee := signedIn(t, s, "lee")
	var shown []string
	for number := 1; number <= 3; number++ {
		page := lee.get(fmt.Sprintf("actions/%s?page=%d", action.ID, number)).is(http.StatusOK, `id="deny"`)
		shown = append(shown, page.all(`<h3>Body.*\s*<pre><code>([^<]*)`)...)
		equal(t, "Approve is offered", strings.Contains(page.body, `id="approve"`), number == 3)
	}
	equal(t, "the pages hold the body", strings.Join(shown, "") == body, true)
}

func TestConsoleListsUnknownOutcomesUntilAnOperatorResolvesThem(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.SetGroup("operators", "dana")
	s.Start()
	s.Target.Handle(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	action := s.Agent("bot").Propose(refund(small)).Is(record.Unknown)
	pending(t, s, refund(large))
	equal(t, "the unknown outcomes", signedIn(t, s, "audrey").get("unknown").listed(), []string{action.ID})

	page, finding := "actions/"+action.ID, url.Values{"finding": {"did_not_run"}, "comment": {"not in its log"}}
	signedIn(t, s, "audrey").get(page).lacks("Your finding")
	dana := signedIn(t, s, "dana")
	dana.submit(page, page+"/resolution", finding)
	dana.get(page).is(http.StatusOK, "dana says that it did not take effect", "not in its log").lacks("Your finding")
	equal(t, "the unknown outcomes", len(dana.get("unknown").listed()), 0)
}

func TestConsoleEmergencyStop(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.SetGroup("operators", "olga")
	s.Start()
	olga, lee := signedIn(t, s, "olga"), signedIn(t, s, "lee")
	pause := url.Values{"agent": {"bot"}, "reason": {"it loops"}}

	lee.get("pauses/confirm").is(http.StatusForbidden)
	lee.submit("", "pauses", pause).is(http.StatusForbidden)
	olga.get("pauses/confirm?agent=bot").is(http.StatusOK, "Pause agent bot?").lacks("Paused:")
	olga.submit("", "pauses", pause).is(http.StatusSeeOther)
	lee.get("").is(http.StatusOK, "Paused:</strong> agent bot")
	lee.get("pauses").is(http.StatusOK, "it loops").lacks("Resume")
	s.Agent("bot").Propose(refund(small)).Refused("paused")
	s.Target.Received(0)
}

func TestConsoleResumes(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.SetGroup("operators", "olga")
	olga := signedIn(t, s.Start(), "olga")
	olga.submit("", "pauses", url.Values{}).is(http.StatusSeeOther)
	signedIn(t, s, "lee").submit("", "pauses/resume", url.Values{}).is(http.StatusForbidden)
	olga.submit("", "pauses/resume", url.Values{"deployment": {olga.get("pauses").field("deployment")}}).is(http.StatusSeeOther)
	olga.get("").lacks("Paused:")
	s.Agent("bot").Propose(refund(small)).Is(record.Executed)
}

func TestConsolePagesStaySmall(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	huge := pending(t, s, harness.Request(http.MethodPost, "/v1/notes").With("text/plain", strings.Repeat("0123456789abcde\n", 1<<16)))
	usual, lee := pending(t, s, refund(large)), signedIn(t, s, "lee")
	for name, path := range map[string]string{"queue": "", "card": "actions/" + usual.ID, "huge card": "actions/" + huge.ID, "search": "search?q=nothing"} {
		if page := lee.get(path).is(http.StatusOK); len(page.body) > 200<<10 {
			t.Errorf("the %s has %d bytes", name, len(page.body))
		}
	}
}
