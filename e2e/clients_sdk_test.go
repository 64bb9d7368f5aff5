package e2e

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// sdk starts a script that is given the target's base URL at the sidecar.
func (s *clientStage) sdk(script string, args ...string) clientRun {
	node := testtools.Node(s.t, "e2e/js", script)
	return s.direct(append([]string{node.Path, filepath.Join(node.Dir, script), "http://" + s.At.Agents + "/proxy/payments"}, args...)...)
}

func TestStripeSDKUnderRun(t *testing.T) {
	t.Parallel()
	script := filepath.Join(testtools.Node(t, "e2e/js", "stripe.js").Dir, "stripe.js")
	s := newClientStage(t, deadEnd(t, "https", "localhost"))
	s.Start()
	s.run(testtools.Program(t, "node"), script, s.public, "refund", "1200").succeeds("succeeded")
	equal(t, "the refund", s.sent(http.MethodPost, 1)[0].Body, "charge=ch_1&amount=1200")
}

func TestStripeSDK(t *testing.T) {
	t.Parallel()
	each(t, map[string]struct{ wait, sign string }{
		"approved while it waits":      {"1m", "request"},
		"approved between its retries": {"1ms", "retry"},
	}, func(t *testing.T, c struct{ wait, sign string }) {
		s := newClientStage(t, deadEnd(t, "https", "localhost"))
		s.Config.Times["wait"] = c.wait
		s.Start()
		s.sdk("stripe.js", "refund", "1200").succeeds("succeeded")

		client := s.sdk("stripe.js", "refund", "90000").prints(c.sign)
		action := s.held()
		s.sent(http.MethodPost, 1)
		s.approve(action)
		client.succeeds("succeeded")
		s.Person("lee").Sees(0, record.Pending)

		s.sdk("stripe.js", "forget", "cus_1").fails("StripePermissionError", starterDenial)
		calls := s.sent(http.MethodPost, 2)
		equal(t, "the refunds", calls[0].Body+" "+calls[1].Body, "charge=ch_1&amount=1200 charge=ch_1&amount=90000")
		s.Target.Received(2)
	})
}

func TestOctokitSDK(t *testing.T) {
	t.Parallel()
	s := newClientStage(t, deadEnd(t, "https", "localhost"))
	s.Target.Handle(s.pagesOfIssues)
	s.SetRules(githubRules)
	s.Start()
	s.sdk("octokit.js", "issues").succeeds("first,second")
	equal(t, "the second page", s.sent(http.MethodGet, 2)[1].URI, "/repositories/1/issues?page=2")

	s.Target.Handle(func(w http.ResponseWriter, _ *http.Request) { answerAsJSON(w, `{"merged":true}`) })
	client := s.sdk("octokit.js", "merge")
	action := s.held()
	s.sent(http.MethodPut, 0)
	s.approve(action)
	client.succeeds("merged: true")
	equal(t, "the merge", s.sent(http.MethodPut, 1)[0].Body, `{"sha":"abc"}`)

	s.sdk("octokit.js", "delete").fails("403", "repositories are never deleted")
	s.Target.Received(3)
}
