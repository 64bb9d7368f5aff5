package e2e

import (
	"net/http"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
)

const githubRules = `
allow contains "reads" if input.arguments.method == "GET"
allow contains "queries" if {
	input.arguments.path == "/api/graphql"
	input.arguments.graphql.type == "query"
}
ask contains {"reason": "merges are checked"} if input.arguments.method == "PUT"
deny contains "repositories are never deleted" if input.arguments.method == "DELETE"`

func TestGh(t *testing.T) {
	t.Parallel()
	gh := testtools.Program(t, "gh")
	// Go programs skip the proxy for loopback, and Go's own resolver never looks up an onion name.
	const host = "github.example.onion"
	s := newClientStage(t, "https://"+host)
	s.env = append(s.env, "GODEBUG=netdns=go", "GH_HOST="+host,
		"GH_NO_UPDATE_NOTIFIER=1", "GH_NO_EXTENSION_UPDATE_NOTIFIER=1", "GH_TELEMETRY=false", "DO_NOT_TRACK=1")
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet:
			s.pagesOfIssues(w, r)
		case http.MethodPost:
			answerAsJSON(w, `{"data":{"repository":{"description":"The shop"}}}`)
		default:
			answerAsJSON(w, `{"merged":true}`)
		}
	})
	s.SetRules(githubRules)
	s.Start()

	s.run(gh, "api", "--paginate", "repos/acme/app/issues", "--jq", ".[].title").succeeds("first\nsecond\n")
	s.run(gh, "repo", "view", "acme/app", "--json", "description").succeeds("The shop")

	merge := []string{gh, "api", "-X", "PUT", "repos/acme/app/pulls/7/merge", "-f", "sha=abc"}
	client := s.run(merge...)
	action := s.held()
	s.sent(http.MethodPut, 0)
	s.approve(action)
	client.succeeds(`"merged":true`)
	call := s.sent(http.MethodPut, 1)[0]
	equal(t, "the merge", call.URI+" "+call.Body, `/api/v3/repos/acme/app/pulls/7/merge {"sha":"abc"}`)

	s.run(gh, "repo", "delete", "acme/app", "--yes").fails("repositories are never deleted")
	s.sent(http.MethodDelete, 0)
}
