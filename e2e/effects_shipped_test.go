package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/internal/testtools/redistest"
	"github.com/countersign-dev/countersign/rego"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// underShipped gives the sidecar a shipped policy, and its target that policy's name.
func underShipped(t *testing.T, s *harness.Sidecar, name string) *harness.Sidecar {
	folder, _ := rego.Folder(name)
	check(t, os.RemoveAll(s.Path("policy")))
	check(t, os.CopyFS(s.Path("policy"), folder))
	s.Config.Targets[name] = s.Payments()
	return s
}

func aimedAt(target string, p harness.Proposal) harness.Proposal {
	p.Target = target
	return p
}

func TestAPushBetweenApprovalAndMergeIsRefused(t *testing.T) {
	t.Parallel()
	s := underShipped(t, harness.New(t), "github").Start()
	reviewed, pushed := strings.Repeat("a", 40), strings.Repeat("b", 40)
	var head atomic.Value
	var merges atomic.Int64
	head.Store(reviewed)
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			merges.Add(1)
		}
		fmt.Fprintf(w, `{"state":"open","merged":%t,"head":{"sha":%q},"base":{"ref":"main"}}`, merges.Load() > 0, head.Load())
	})
	merge := func(sha string) harness.Proposal {
		return aimedAt("github", harness.Request(http.MethodPut, "/repos/acme/app/pulls/7/merge").With("application/json", `{"sha":"`+sha+`"}`))
	}

	action := approved(t, s, merge(reviewed).OnRequest())
	harness.Contains(t, action.Card.Fields[0].Value, `/json/head/sha = "`+reviewed)
	harness.Contains(t, string(action.Document), `"pinned"`)
	head.Store(pushed)
	harness.Contains(t, s.Agent("bot").Await(action).Is(record.Stale).Next, "/json/head/sha", reviewed, pushed)
	equal(t, "the merges", merges.Load(), 0)

	equal(t, "the effect", approveAndRun(t, s, pending(t, s, merge(pushed))).Effect, record.Confirmed)
	equal(t, "the merges", merges.Load(), 1)
}

func stripeRefund(form string) harness.Proposal {
	return aimedAt("stripe", harness.Request(http.MethodPost, "/v1/refunds").With("application/x-www-form-urlencoded", form))
}

func TestASidecarKilledAfterSendingConfirmsWithoutResending(t *testing.T) {
	t.Parallel()
	s := underShipped(t, harness.New(t), "stripe")
	s.Payments().HTTP.IdempotencyHeader = "Idempotency-Key"
	var key atomic.Value
	received := make(chan struct{})
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			key.Store(r.Header.Get("Idempotency-Key"))
			close(received)
			<-r.Context().Done()
			return
		}
		fmt.Fprintf(w, `{"data":[{"request":{"idempotency_key":null}},{"request":{"idempotency_key":%q},"data":{"object":{"amount":1200,"charge":"ch_1"}}}]}`, key.Load())
	})
	bot := s.Start().Agent("bot")
	s.Meanwhile(func() *harness.Reply { return bot.Propose(stripeRefund("charge=ch_1&amount=1200")) })
	s.Target.AwaitCalls(1)
	<-received
	action := s.Person("audrey").Sees(1, record.Running)[0]

	s.Kill()
	s.Start()

	action = bot.Await(action).Is(record.Unknown)
	equal(t, "the effect", action.Effect, record.Confirmed)
	harness.Contains(t, action.Next, "treat it as done")
	harness.Contains(t, string(action.Document), fmt.Sprintf(`"idempotency-key":[%q]`, key.Load()))
	calls := s.Target.Received(2)
	equal(t, "the calls", []string{calls[0].URI, calls[1].URI}, []string{"/v1/refunds", "/v1/events?type=refund.created&limit=100"})
}

func TestThreeReplicasNeverOverspendABudget(t *testing.T) {
	t.Parallel()
	f := harness.NewFleet(t, redistest.Options{})
	var refunds atomic.Int64
	f.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			refunds.Add(1)
		}
		fmt.Fprint(w, `{"id":"re_1","amount":4000,"status":"succeeded"}`)
	})
	var replicas []*harness.Sidecar
	for range 3 {
		replicas = append(replicas, underShipped(t, f.Replica(support), "stripe").Start())
	}
	states := map[record.State]int{}
	for _, reply := range harness.Together(36, func(i int) *harness.Reply {
		return replicas[i%3].Agent("bot").Propose(stripeRefund(fmt.Sprintf("charge=ch_%d&amount=4000", i)))
	}) {
		action := reply.Action()
		if states[action.State]++; action.State == record.Pending {
			harness.Contains(t, string(action.Document), "48000 of 50000 used in 24h")
		}
	}
	equal(t, "the states", states, map[record.State]int{record.Executed: 12, record.Pending: 24})
	equal(t, "the refunds", refunds.Load(), 12)
	replicas[0].Agent("rival").Propose(stripeRefund("charge=ch_1&amount=4000")).Is(record.Executed)
}
