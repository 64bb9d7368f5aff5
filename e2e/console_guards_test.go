package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestConsoleAdmitsOnlyPeople(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.PublicURL = "https://console.example"
	s.Start()
	harness.Contains(t, s.AwaitLog(`"msg":"ready"`), "https://console.example/console/")
	action := pending(t, s, refund(large))

	v := newVisitor(t, s)
	for _, token := range []string{rig.Token("bot"), "", "wrong"} {
		v.signIn(token, "").is(http.StatusForbidden, "not a person's token")
	}
	v.do(http.MethodPost, "sign-in", url.Values{"token": {rig.Token("lee")}}).is(http.StatusForbidden)
	v.get("enter?code=").is(http.StatusForbidden)
	for _, path := range []string{"", "search", "unknown", "policy", "pauses", "actions/" + action.ID, "actions/" + action.ID + "/payload"} {
		page := v.get(path).is(http.StatusSeeOther)
		equal(t, "where a stranger is sent", page.header.Get("Location"), "/console/sign-in?next="+url.QueryEscape("/console/"+path))
	}
	v.submit("sign-in", "actions/"+action.ID+"/votes", ballot(action, "approve")).is(http.StatusForbidden, "not signed in")

	page := v.signIn(rig.Token("lee"), "https://elsewhere.example/console/").is(http.StatusSeeOther)
	equal(t, "where lee is sent", page.header.Get("Location"), "/console/")
	if c := page.cookies[0]; !strings.HasPrefix(c.Name, "__Host-") || !c.Secure || !c.HttpOnly || c.SameSite != http.SameSiteLaxMode || c.Path != "/" {
		t.Errorf("the cookie is %s", c)
	}
	for _, path := range []string{"", "sign-in", "nowhere", "live.js"} {
		header := v.get(path).header
		harness.Contains(t, header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "style-src 'self';", "frame-ancestors 'none'")
		equal(t, "caching and sniffing", header.Get("Cache-Control")+" "+header.Get("X-Content-Type-Options"), "no-store nosniff")
	}
	s.Target.Received(0)
}

func TestConsoleCountsOnlyAVoteFromItsOwnPage(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	action, other := pending(t, s, refund(large)), pending(t, s, refund(large+1))
	lee, votes := signedIn(t, s, "lee"), "actions/"+action.ID+"/votes"

	for _, token := range []string{"", signedIn(t, s, "lee").get("").field("csrf")} {
		form := ballot(action, "approve")
		form.Set("csrf", token)
		lee.do(http.MethodPost, votes, form).is(http.StatusForbidden, "nothing was done")
	}
	for name, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": "https://elsewhere.example"} {
		foreign := lee.clone()
		foreign.header.Set(name, value)
		foreign.vote(action, ballot(action, "approve")).is(http.StatusForbidden, "nothing was done")
	}
	lee.get(votes + "?" + ballot(action, "approve").Encode()).is(http.StatusNotFound)
	lee.vote(action, ballot(other, "approve")).is(http.StatusConflict, "another version")
	signedIn(t, s, "audrey").vote(action, ballot(action, "approve")).is(http.StatusForbidden, "does not count")
	equal(t, "the votes", len(s.Person("lee").Review(action).Is(record.Pending).Card.Votes), 0)

	denial := ballot(action, "deny")
	denial.Set("comment", "not this customer")
	lee.vote(action, denial).is(http.StatusSeeOther)
	lee.get("actions/"+action.ID).is(http.StatusOK, "not this customer").lacks(`id="approve"`)
	equal(t, "how lee was authenticated", s.Person("lee").Review(action).Is(record.Denied).Card.Votes[0].Via, "console:token")
	s.Target.Received(0)
}

func TestConsoleSessionsEnd(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	dana, lee, kim, sam := signedIn(t, s, "dana"), signedIn(t, s, "lee"), signedIn(t, s, "kim"), signedIn(t, s, "sam")
	copied := kim.clone()
	kim.submit("", "sign-out", url.Values{}).is(http.StatusSeeOther)

	s.Stop()
	s.Write("rotated.token", rig.Token("rotated"))
	s.Config.People["lee"] = rig.Identity{Token: "file:./rotated.token"}
	s.Config.SetGroup("security", "kim")
	delete(s.Config.People, "sam")
	s.Start()
	equal(t, "dana is signed in after a restart", dana.isSignedIn(), true)
	equal(t, "lee is signed in after a new token", lee.isSignedIn(), false)
	equal(t, "sam is signed in after leaving", sam.isSignedIn(), false)
	equal(t, "a copy of kim's cookie works after signing out", copied.isSignedIn(), false)
}

func TestConsoleShowsEachPersonWhatTheAPIDoes(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	const script = "<script>alert(1)</script>"
	asked := pending(t, s, harness.Request(http.MethodPost, "/v1/notes").With("text/html", script))
	automatic := s.Agent("bot").Propose(refund(small)).Is(record.Executed)
	lee, sam, audrey := signedIn(t, s, "lee"), signedIn(t, s, "sam"), signedIn(t, s, "audrey")

	equal(t, "lee's actions", lee.get("search").listed(), []string{asked.ID})
	equal(t, "sam's actions", len(sam.get("search?q="+asked.ID).is(http.StatusOK).listed()), 0)
	equal(t, "audrey's actions", len(audrey.get("search").listed()), 2)
	sam.get("actions/" + asked.ID).is(http.StatusNotFound)
	sam.get("actions/" + asked.ID + "/payload").is(http.StatusNotFound)
	lee.get("actions/" + automatic.ID).is(http.StatusNotFound)
	audrey.get("actions/"+asked.ID).is(http.StatusOK, "none of the groups").lacks(`id="approve"`, `id="deny"`, script)

	download := lee.get("actions/" + asked.ID + "/payload").is(http.StatusOK)
	equal(t, "the payload", download.body, script)
	equal(t, "its type", download.header.Get("Content-Type"), "application/octet-stream")
	harness.Contains(t, download.header.Get("Content-Disposition"), "attachment")
	harness.Contains(t, download.header.Get("Content-Security-Policy"), "sandbox")

	lee.get("policy").is(http.StatusForbidden)
	audrey.get("policy").is(http.StatusOK, "package countersign", s.Person("audrey").Readiness().PolicyID)
	s.Write(harness.PolicyFile, "package countersign\nallow contains if {")
	s.AwaitLog("does not load")
	audrey.get("policy").is(http.StatusOK, "A newer policy does not load")
}
