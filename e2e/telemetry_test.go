package e2e

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const agentsWords = "words_of_the_agent"

// lifeOfADay makes one action of each usual kind.
func lifeOfADay(t *testing.T, s *harness.Sidecar) (approved *harness.Action) {
	t.Helper()
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Header.Get("Authorization")) })
	s.Agent("bot").Propose(refundOf(`{"charge":"` + agentsWords + `","amount":1}`)).Is(record.Executed)
	approved = approveAndRun(t, s, pending(t, s, get("/"+agentsWords)))
	s.Person("lee").Deny(pending(t, s, refund(large)), agentsWords).Is(record.Denied)
	pending(t, s, refund(large+1))
	return approved
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	lifeOfADay(t, s)
	viaProxy(t, s).send(refund(small)).ran()
	s.Agent("nobody").Propose(refund(small))
	s.Write(harness.PolicyFile, "not Rego")
	s.AwaitLog("the edited policy does not load")

	metrics := s.Metrics(nil)
	const bot = `agent="bot",deployment="support",`
	harness.Contains(t, metrics,
		`countersign_actions_total{`+bot+`state="executed",target="payments",tier="automatic"} 2`+"\n",
		`countersign_actions_total{`+bot+`state="executed",target="payments",tier="people"} 1`+"\n",
		`countersign_actions_total{`+bot+`state="pending",target="payments",tier="people"} 3`+"\n",
		`countersign_votes_total{deployment="support",vote="approve"} 1`+"\n",
		`countersign_votes_total{deployment="support",vote="deny"} 1`+"\n",
		`countersign_approval_seconds_count{deployment="support"} 2`+"\n",
		`countersign_policy_seconds_count{verdict="allow"} 2`+"\n",
		`countersign_target_seconds_count{target="payments"} 3`+"\n",
		`countersign_http_requests_total{door="api",status="401"} 1`+"\n",
		`countersign_pending_actions{agent="bot"} 1`+"\n",
		"countersign_ready 1\n", "countersign_policy_in_force 0\n", "countersign_config_in_force 1\n")
	if strings.Contains(metrics, agentsWords) {
		t.Error("the metrics repeat what an agent or a person wrote")
	}
	s.Target.Received(3)
	harness.Eventually(t, "the last seal", func() bool { return strings.Contains(s.Metrics(nil), "countersign_audit_unsealed_seconds 0\n") })

	lint := exec.Command(testtools.Program(t, "promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(metrics)
	if output, err := lint.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}

func TestMetricsAreNotServedToTheOutside(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.PublicURL = "https://approvals.example"
	s.Start()
	for name, value := range map[string]string{"Host": "Approvals.example:443", "X-Forwarded-For": "192.0.2.1", "Forwarded": "for=192.0.2.1"} {
		harness.Contains(t, s.Metrics(map[string]string{name: value}), `"code":"forbidden"`)
	}
	harness.Contains(t, s.Metrics(nil), "countersign_info")
}

func TestMetricsShowWhyProposalsAreRefused(t *testing.T) {
	t.Parallel()
	s := limitedTo(t, map[string]string{"open_cards": "1"}).Start()
	pending(t, s, get("/asked"))
	viaProxy(t, s).send(textOf("/asked", 1)).is(http.StatusTooManyRequests, "").says("limits.open_cards").says("started nothing")
	harness.Contains(t, s.Metrics(nil), `countersign_overload_refusals_total{limit="open_cards"} 1`+"\n", "countersign_disk_full 0\n")
	s.Config.Limits["disk_reserve"] = "1000000000GiB"
	s.Restart()
	harness.Contains(t, s.Metrics(nil), "countersign_disk_full 1\n", "countersign_ready 1\n")
	s.Target.Received(0)
}

func TestTheExampleAlertsHoldAndNameDocumentedMetrics(t *testing.T) {
	t.Parallel()
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(testtools.MustRoot(t), name))
		check(t, err)
		return string(text)
	}
	name, manual := regexp.MustCompile(`countersign_(\w+?)(_count|_bucket|_sum)?\b`), read("docs/monitoring.md")
	used := name.FindAllStringSubmatch(read("deploy/prometheus/alerts.yaml")+harness.Start(t).Metrics(nil), -1)
	if len(used) < 30 {
		t.Errorf("found only %d names", len(used))
	}
	for _, metric := range used {
		harness.Contains(t, manual, "`"+metric[1]+"`")
	}
	rules := filepath.Join(testtools.MustRoot(t), "deploy/prometheus/alerts_test.yaml")
	if output, err := exec.Command(testtools.Program(t, "promtool"), "test", "rules", rules).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}

func TestTracesFollowAnActionAndHoldNothingThatWasSent(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var exported [][]byte
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		exported = append(exported, body)
	}))
	defer server.Close()
	s := harness.New(t)
	s.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL}
	approved := lifeOfADay(t, s.Start())
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	const parent = "00-" + trace + "-00f067aa0ba902b7-01"
	viaProxy(t, s).with("Traceparent", parent).with("Tracestate", "a="+agentsWords).send(refund(small)).ran()
	s.Stop()

	var ofTheCaller, ofTheApproved []string
	for _, body := range exported {
		if text := string(body); strings.Contains(text, agentsWords) || strings.Contains(text, harness.Canary) {
			t.Error("a span holds what was sent")
		}
		var export collector.ExportTraceServiceRequest
		check(t, proto.Unmarshal(body, &export))
		for _, span := range export.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
			if hex.EncodeToString(span.GetTraceId()) == trace {
				ofTheCaller = append(ofTheCaller, span.GetName())
			}
			if strings.Contains(span.String(), approved.ID) {
				ofTheApproved = append(ofTheApproved, span.GetName())
			}
		}
	}
	equal(t, "the caller's trace", ofTheCaller, []string{"policy", "ledger", "send", "ledger", "proxy"})
	slices.Sort(ofTheApproved)
	equal(t, "the approved action's spans", slices.Compact(ofTheApproved), []string{"admin", "api", "run approved"})
	calls := s.Target.Received(3)
	equal(t, "the target's traceparent headers", []string{calls[0].Header.Get("Traceparent"), calls[2].Header.Get("Traceparent")}, []string{"", parent})
}

func TestACollectorThatCannotWorkIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	each(t, map[string][]string{
		"no scheme": {"OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:1"},
		"gRPC":      {"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"},
	}, func(t *testing.T, env []string) {
		s := harness.New(t)
		s.Env = env
		s.WriteConfig()
		name, _, _ := strings.Cut(env[len(env)-1], "=")
		harness.Contains(t, s.FailToStart(), name)
	})
}
