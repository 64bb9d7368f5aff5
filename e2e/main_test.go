package e2e

import (
	"fmt"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// The starter policy allows a refund of up to 5000, and asks the group "default" about any other.
const (
	small = 1200
	large = 90000
)

// askAboutEverything is a policy other than the starter.
const askAboutEverything = `ask contains {"reason": "everything is checked"}`

func refund(amount int) harness.Proposal {
	return refundOf(fmt.Sprintf(`{"charge":"ch_1","amount":%d}`, amount))
}

func refundOf(body string) harness.Proposal { return postJSON("/v1/refunds", body) }

func postJSON(path, body string) harness.Proposal {
	return harness.Request(http.MethodPost, path).With("application/json", body)
}

func get(path string) harness.Proposal { return harness.Request(http.MethodGet, path) }

// pending has bot propose an action that goes to people.
func pending(t *testing.T, s *harness.Sidecar, p harness.Proposal) *harness.Action {
	t.Helper()
	return s.Agent("bot").Propose(p).Is(record.Pending)
}

// approved returns an action that lee has approved.
func approved(t *testing.T, s *harness.Sidecar, p harness.Proposal) *harness.Action {
	t.Helper()
	return s.Person("lee").Approve(pending(t, s, p)).Is(record.Approved)
}

// approveAndRun has lee approve a pending action, and bot see it executed.
func approveAndRun(t *testing.T, s *harness.Sidecar, action *harness.Action) *harness.Action {
	t.Helper()
	s.Person("lee").Approve(action).Is(record.Approved)
	return s.Agent("bot").Await(action).Is(record.Executed)
}

// watch follows an action until it is over, without being there as its agent.
func watch(t *testing.T, s *harness.Sidecar, action *harness.Action) *harness.Reply {
	t.Helper()
	auditor := s.Person("audrey")
	harness.Eventually(t, "the action's end", func() bool { return auditor.Review(action).Action().State.Over() })
	return auditor.Review(action)
}

func warnings(action *harness.Action) string { return strings.Join(action.Card.Warnings, "\n") }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %+v, want %+v", what, got, want)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// each runs a parallel subtest for every case.
func each[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}
