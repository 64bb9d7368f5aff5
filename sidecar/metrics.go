package sidecar

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"net/url"
	"strings"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/proxy"
	"github.com/countersign-dev/countersign/sidecar/telemetry"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const metricsPath = "/metrics"

func isProbe(r *http.Request) bool {
	return r.RequestURI == "/healthz" || r.RequestURI == "/readyz"
}

func agentsDoor(r *http.Request) string {
	switch {
	case proxy.Takes(r):
		return "proxy"
	case isProbe(r):
		return ""
	case strings.HasPrefix(r.URL.Path, "/mcp"):
		return "mcp"
	}
	return "api"
}

func adminDoor(r *http.Request) string {
	switch path := r.URL.Path; {
	case isProbe(r):
		return ""
	case strings.HasPrefix(path, config.ConsolePath):
		return "console"
	case strings.HasPrefix(path, "/slack/"):
		return "slack"
	}
	return "admin"
}

// withMetrics serves them beside next, to callers that reach the listener itself.
// They name agents and targets, and a listener that Slack calls faces the internet.
func (s *Sidecar) withMetrics(next http.Handler) http.Handler {
	metrics := s.telemetry.Metrics(s.readMetrics)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != metricsPath:
			next.ServeHTTP(w, r)
		case s.cameFromOutside(r):
			door.WriteProblem(w, wire.Refuse(wire.Forbidden,
				"Scrape the admin listener directly, at its IP address or under another name. With TLS, give the certificate's name as Prometheus's tls_config.server_name.",
				"metrics are not served through a proxy, or under the host of a public_url that leads through one"))
		default:
			metrics.ServeHTTP(w, r)
		}
	})
}

func (s *Sidecar) cameFromOutside(r *http.Request) bool {
	for _, header := range []string{"Forwarded", "X-Forwarded-For", "X-Real-Ip"} {
		if r.Header[header] != nil {
			return true
		}
	}
	public, err := url.Parse(s.current.Load().config.PublicURL)
	if err != nil || public.Host == "" || !strings.EqualFold(public.Hostname(), (&url.URL{Host: r.Host}).Hostname()) {
		return false
	}
	// Such a URL names the listener itself, and whoever reaches that can send any Host.
	own := s.admin.address()
	return !own.Secure() || public.Scheme != "https" || !strings.HasSuffix(own.Addr, ":"+cmp.Or(public.Port(), "443"))
}

func (s *Sidecar) readMetrics(ctx context.Context, m telemetry.Scrape) {
	g := s.current.Load()
	m.Gauge("info", "Always 1. Its labels say what runs.", 1, "deployment", g.config.Name, "version", s.version, "policy", g.gate.PolicyID())
	m.Flag("ready", "Whether /readyz says so.", g.gate.Ready(ctx) == nil)
	m.Flag("policy_in_force", "Whether the policy on disk is the one in force.", s.policyError() == nil)
	m.Flag("config_in_force", "Whether the config on disk is the one in force.", s.configError() == nil)
	m.Flag("disk_full", "Whether proposals are refused because free space is below limits.disk_reserve.", g.doors.load.DiskFull())
	const reloads = "Reloads of the config."
	m.Counter("config_reloads_total", reloads, float64(s.reloading.good.Load()), "result", "good")
	m.Counter("config_reloads_total", reloads, float64(s.reloading.failed.Load()), "result", "failed")
	for key, l := range map[string]*listener{"listen": s.agents, "admin": s.admin} {
		m.Gauge("busy_connections", "Connections whose request is being served.", float64(l.room.busy.Load()), "listener", key)
		m.Gauge("busy_connections_limit", "The most that there can be.", float64(l.room.mostBusy), "listener", key)
		if l.tls != nil {
			pair, _ := l.tls.GetCertificate(&tls.ClientHelloInfo{}) // it keeps the last good one
			m.Gauge("certificate_expiry_timestamp_seconds", "When the listener's certificate expires.", float64(pair.Leaf.NotAfter.Unix()), "listener", key)
			m.Flag("certificate_usable", "Whether the certificate and key on disk are a pair, and valid now.", usable(l.files), "listener", key)
		}
	}

	counts := g.doors.load.Counts()
	const refusals = "Requests refused, by the limit that they met."
	m.Counter("overload_refusals_total", refusals, float64(s.telemetry.OpenCardsRefusals()), "limit", "open_cards")
	for reason, count := range counts.Refusals {
		m.Counter("overload_refusals_total", refusals, float64(count), "limit", reason.String())
	}
	for agent, use := range counts.Agents {
		for stage, count := range map[string]int{"in_progress": use.InProgress, "queued": use.Queued, "waiting": use.Waiting, "stream": use.Streams} {
			m.Gauge("agent_calls", "What an agent has under way in this process.", float64(count), "agent", agent, "stage", stage)
		}
		m.Gauge("agent_held_bytes", "Large bodies and results held for an agent.", float64(use.Bytes), "agent", agent)
	}

	// While the ledger is away these are left out, which ready explains.
	if status, err := g.gate.Status(ctx); err == nil {
		for agent, pending := range status.Pending {
			m.Gauge("pending_actions", "Actions that wait for people, on all replicas.", float64(pending), "agent", agent)
		}
		m.Gauge("unresolved_actions", "Writes that wait for a person's finding, up to 1000.", float64(status.Unresolved))
		m.Gauge("pauses", "Pauses in force.", float64(status.Pauses))
		m.Gauge("audit_unsealed_seconds", "Age of the oldest claim that no checkpoint covers.", status.Unsealed.Seconds())
	}
}
