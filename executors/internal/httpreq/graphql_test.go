package httpreq

import (
	"net/url"
	"strings"
	"testing"
)

func TestGraphQLIsTheOperationThatWouldRun(t *testing.T) {
	const (
		two      = "query Read { viewer } mutation Drop { deleteRepo }"
		mutation = `{"type":"mutation","name":"","fields":["deleteRepo"]}`
		picked   = `{"type":"mutation","name":"Drop","fields":["deleteRepo"]}`
	)
	for arguments, want := range map[string]string{
		post(`{"query":"{ viewer { id } }","operationName":null,"variables":{"query":"mutation{a}"}}`): `{"type":"query","name":"","fields":["viewer"]}`,
		post(`{"query":"# query { viewer }\nmutation { deleteRepo }"}`):                                mutation,
		post(`{"Query":"\ufeff,\u006dutation { viewer: deleteRepo }"}`):                                mutation,
		post(`{"query":"` + two + `","operationName":"Drop"}`):                                         picked,
		post(`{"query":"` + two + `","operationName":"Read"}`):                                         `{"type":"query","name":"Read","fields":["viewer"]}`,
		typed(typeForm, "operationName=Drop&query="+url.QueryEscape(two)):                              picked,
		get("/x?operationName=Drop&query=" + url.QueryEscape(two)):                                     picked,
		typed(typeGraphQL, "mutation { deleteRepo }"):                                                  mutation,
		typed(typeGraphQL, "fragment F on M { deleteRepo ...F } mutation { ... on M { ...F } ...F }"):  mutation,
	} {
		r := prepare(t, arguments)
		if got := string(view(t, r)["graphql"]); got != want || len(r.Doubts()) > 0 {
			t.Errorf("%s: got %s with doubts %q, want %s", r.body, got, r.Doubts(), want)
		}
	}
}

func TestUnresolvableGraphQLIsADoubt(t *testing.T) {
	for _, arguments := range []string{
		post(`[{"query":"{a}"},{"query":"mutation{b}"}]`),
		post(`{"query":"query A{a} mutation B{b}"}`),
		post(`{"query":"query A{a} mutation A{b}","operationName":"A"}`),
		post(`{"query":"query A{a}","operationName":"B"}`),
		post(`{"query":"mutation { a"}`),
		post(`{"query":"type T {a: Int} mutation {a}"}`),
		post(`{"query":["mutation{a}"]}`),
		post(`{"query":"{...F}"}`),
		post(`{"query":"{...F} fragment F on Q{a} fragment F on Q{b}"}`),
		post(`{"query":"{a #\rb\n}"}`),
		post(`{"query":"{a}","documentId":"abc"}`),
		post(`{"extensions":{"persistedQuery":{"sha256Hash":"abc"}}}`),
		post(`{"query":"` + strings.Repeat("{a", mostTokens) + strings.Repeat("}", mostTokens) + `"}`),
		get("/x?query={a}&query=mutation{b}"),
		call("POST", "/x?query={a}", "opaque"),
		call("POST", "/x?operationName=B", `{"query":"query A{a} mutation B{b}"}`),
		call("POST", "/graphql", `{"query":"nonsense"}`),
		call("POST", "/graphql", parts("operations"), "Content-Type", typeMultipart+"; boundary=b"),
		typed(typeGraphQL, "nonsense"),
	} {
		r := prepare(t, arguments)
		if view(t, r)["graphql"] != nil || !strings.Contains(strings.Join(r.Doubts(), " "), "GraphQL") {
			t.Errorf("%s %.80s: got %v with doubts %q", r.target, r.body, r.graphql, r.Doubts())
		}
	}
}

func TestOtherQueriesAreNotGraphQL(t *testing.T) {
	for _, query := range []string{
		`"query optimization"`, `"mutation testing"`, `"SELECT * FROM t WHERE tags = '{a}'"`, `"{job=\"api\"} |= \"error\""`,
		`"rate(requests{job=\"api\"}[5m])"`, `"{\"a\":1}"`, `{"match":{"title":"mutation"}}`, `""`, `7`,
	} {
		for _, body := range []string{`{"id":1,"query":` + query + `}`, `[{"query":` + query + `}]`} {
			if r := prepare(t, post(body)); r.graphql != nil || len(r.Doubts()) > 0 {
				t.Errorf("%s: got %v with doubts %q", body, r.graphql, r.Doubts())
			}
		}
	}
}
