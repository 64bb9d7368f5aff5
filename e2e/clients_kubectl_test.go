package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func podNamed(name string) string {
	return fmt.Sprintf(`{"kind":"Pod","apiVersion":"v1","metadata":{"name":%q,"namespace":"default","resourceVersion":"1"}}`, name)
}

// cluster has as much of the Kubernetes API as kubectl needs for pods. A watch reports the pods sent on added.
func cluster(added <-chan string) http.HandlerFunc {
	documents := map[string]string{
		"/api":  `{"kind":"APIVersions","versions":["v1"]}`,
		"/apis": `{"kind":"APIGroupList","apiVersion":"v1","groups":[]}`,
		"/api/v1": `{"kind":"APIResourceList","groupVersion":"v1","resources":[` +
			`{"name":"pods","singularName":"pod","namespaced":true,"kind":"Pod","verbs":["get","list","watch","delete"]}]}`,
		"/api/v1/namespaces/default/pods": `{"kind":"PodList","apiVersion":"v1","metadata":{"resourceVersion":"1"},"items":[` + podNamed("web-1") + `]}`,
	}
	return func(w http.ResponseWriter, r *http.Request) {
		switch document, known := documents[r.URL.Path]; {
		case r.URL.Query().Has("watch"):
			for {
				select {
				case name := <-added:
					answerAsJSON(w, `{"type":"ADDED","object":%s}`, podNamed(name))
					_ = http.NewResponseController(w).Flush()
				case <-r.Context().Done():
					return
				}
			}
		case r.Method == http.MethodDelete:
			answerAsJSON(w, `{"kind":"Status","apiVersion":"v1","status":"Success"}`)
		case known:
			answerAsJSON(w, "%s", document)
		default:
			http.NotFound(w, r)
		}
	}
}

func TestKubectl(t *testing.T) {
	t.Parallel()
	program := testtools.Program(t, "kubectl")
	kubectl := func(args ...string) []string { return append([]string{program, "--context", "payments"}, args...) }
	s := newClientStage(t, deadEnd(t, "https", "127.0.0.1"))
	added := make(chan string, 1)
	s.Target.Handle(cluster(added))
	s.SetRules(`
allow contains "reads" if input.arguments.method == "GET"
deny contains "the database stays" if input.arguments.path == "/api/v1/namespaces/default/pods/db"`)
	s.Start()

	// Each pod is shown while the answer is still open.
	watch := s.run(kubectl("get", "pods", "--watch", "-o", "name")...).prints("pod/web-1")
	for _, name := range []string{"web-2", "web-3"} {
		added <- name
		watch.prints("pod/" + name)
	}

	client := s.run(kubectl("delete", "pod", "web-1", "--wait=false")...)
	action := s.held()
	s.sent(http.MethodDelete, 0)
	s.approve(action)
	client.succeeds(`pod "web-1" deleted`)

	retrying := s.waiting("0s", kubectl("delete", "pod", "web-2", "--wait=false", "-v=6")...).prints("503")
	s.approve(s.held())
	retrying.succeeds(`pod "web-2" deleted`)
	s.Person("lee").Sees(0, record.Pending)

	s.run(kubectl("delete", "pod", "db")...).fails("Forbidden", "the database stays")
	deletes := s.sent(http.MethodDelete, 2)
	equal(t, "the deletes", deletes[0].URI+" "+deletes[1].URI, "/api/v1/namespaces/default/pods/web-1 /api/v1/namespaces/default/pods/web-2")
}
