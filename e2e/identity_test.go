package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools/kubetest"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door/kube"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// inCluster writes a config in which bot and rival are service accounts, and the sidecar has own as its token.
func inCluster(t *testing.T, url, ca, own string) *harness.Sidecar {
	s := harness.New(t)
	s.SetRules(`allow contains "these" if input.actor in {"bot", "rival"}`)
	s.Config.Agents = nil
	s.WriteConfig()
	s.Write("kube.token", own)
	s.Secrets = append(s.Secrets, own)
	s.Write(rig.ConfigFile, strings.Replace(s.Read(rig.ConfigFile), "agents: {}", fmt.Sprintf(`
agents: {bot: {service_account: default/bot, owner: dana}, rival: {service_account: default/rival}}
kubernetes: {url: %q, ca: %q, token: "file:kube.token"}`, url, ca), 1))
	return s
}

// A heldTunnel is a connection after its CONNECT to "payments".
type heldTunnel struct {
	proxyClient
	conn    io.WriteCloser
	answers *bufio.Reader
	host    string
	// status and retryAfter are of the answer to the CONNECT.
	status     int
	retryAfter string
}

// headOf reads an answer's head, and leaves the rest on the connection.
func headOf(t *testing.T, answers *bufio.Reader) (status int, header http.Header) {
	t.Helper()
	answer, err := http.ReadResponse(answers, nil) //nolint:bodyclose // that would read a stream to its end
	check(t, err)
	return answer.StatusCode, answer.Header
}

func connectAs(c proxyClient, token string) heldTunnel {
	c.t.Helper()
	host := strings.TrimPrefix(c.s.Target.URL(), "http://")
	conn := c.dial(fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nProxy-Authorization: Bearer %s\r\n\r\n", host, token))
	answers := bufio.NewReader(conn)
	status, header := headOf(c.t, answers)
	return heldTunnel{c, conn, answers, host, status, header.Get("Retry-After")}
}

func (h heldTunnel) get(path string) *relayed {
	_, _ = fmt.Fprintf(h.conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, h.host) // the read fails too
	return h.read(http.ReadResponse(h.answers, nil))
}

func TestServiceAccountsAreAgentsAtEveryDoor(t *testing.T) {
	t.Parallel()
	cluster := kubetest.Start(t)
	for _, account := range []string{"bot", "rival", "sidecar"} {
		cluster.Kubectl("create", "serviceaccount", account)
	}
	cluster.Kubectl("create", "clusterrolebinding", "review", "--clusterrole=system:auth-delegator", "--serviceaccount=default:sidecar")
	own, token := cluster.Token("default", "sidecar"), cluster.Token("default", "bot", "countersign")
	start := func(t *testing.T, url, own string) (*harness.Sidecar, proxyClient) {
		s := inCluster(t, url, cluster.CA, own)
		s.Secrets = append(s.Secrets, token)
		s.StartAsWritten()
		return s, viaProxy(t, s).with("Authorization", "Bearer "+token)
	}
	propose := func(c proxyClient) *relayed {
		request, err := http.NewRequestWithContext(c.ctx, http.MethodPost, "http://"+c.s.At.Agents+"/v1/actions",
			strings.NewReader(`{"task_id":"t","target":"payments","arguments":{"method":"GET","path":"/api"}}`))
		check(c.t, err)
		request.Header, request.Close = c.header, true
		return c.read(http.DefaultClient.Do(request))
	}

	t.Run("a token is known, and goes no further", func(t *testing.T) {
		t.Parallel()
		s, c := start(t, cluster.URL, own)
		propose(c).is(http.StatusOK, "").says(`"state":"executed"`, `"actor":"bot"`)
		c.with("Authorization").with("X-Api-Key", token).send(get("/proxy?key=" + token)).ran()
		tunnel := connectAs(c, token)
		tunnel.get("/tunnel").ran()
		plainCaller(t, s, "Authorization", "Bearer "+token).finish("payments__request", `{"method":"GET","path":"/mcp"}`).is(record.Executed)
		c.send(postJSON("/stray", `"`+token+`"`)).is(http.StatusBadRequest, "").says("token is in the request's body")

		as := func(token string) proxyClient { return c.with("Authorization", "Bearer "+token) }
		propose(as(cluster.Token("default", "bot"))).is(http.StatusUnauthorized, "").says("not for the audience")
		as(cluster.Token("default", "sidecar", "countersign")).send(get("/")).is(http.StatusUnauthorized, "").says("default/sidecar", "not that of any agent")
		unsigned := token[:strings.LastIndex(token, ".")] + own[strings.LastIndex(own, "."):]
		propose(as(unsigned)).is(http.StatusUnauthorized, "").says("Kubernetes does not accept")
		propose(as("")).is(http.StatusUnauthorized, "")

		s.Target.ReceivedExactly(get("/api"), get("/proxy"), get("/tunnel"), get("/mcp"))
		if calls := fmt.Sprint(s.Target.Received(4)); strings.Contains(calls, token) {
			t.Errorf("the target has the token: %s", calls)
		}
	})

	t.Run("a tunnel and a stream end with their token", func(t *testing.T) {
		t.Parallel()
		s, c := start(t, cluster.URL, own)
		doomed := cluster.Token("default", "rival", "countersign")
		tunnel := connectAs(c, doomed)
		tunnel.get("/before").ran()
		s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, "event\n")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})
		watching := connectAs(c, doomed)
		ended := make(chan *relayed, 1)
		go func() { ended <- watching.get("/watch") }()
		s.Target.AwaitCalls(2)
		cluster.Kubectl("delete", "serviceaccount", "rival")

		equal(t, "the stream's end", (<-ended).err, io.ErrUnexpectedEOF)
		tunnel.get("/after").is(http.StatusUnauthorized, "")
		if again := tunnel.get("/again"); again.err == nil {
			t.Errorf("the tunnel is still open: %s", again)
		}
		s.Target.ReceivedExactly(get("/before"), get("/watch"))
	})

	t.Run("doctor's check passes only with the binding", func(t *testing.T) {
		t.Parallel()
		examine := func(own string) string {
			s := inCluster(t, cluster.URL, cluster.CA, own)
			s.Write(rig.ConfigFile, strings.Replace(s.Read(rig.ConfigFile), harness.CanaryEnv, "file:"+harness.CanaryFile, 1))
			c, err := config.Load(s.Path(rig.ConfigFile))
			check(t, err)
			return fmt.Sprint(kube.Examine(t.Context(), *c.Kubernetes))
		}
		equal(t, "what it finds", examine(own), "<nil> <nil>")
		harness.Contains(t, examine(cluster.Token("default", "bot")), "system:auth-delegator")
	})

	t.Run("without a review nothing runs", func(t *testing.T) {
		t.Parallel()
		s, c := start(t, strings.Replace(harness.NewTarget(t).URL(), "http:", "https:", 1), own)
		propose(c).is(http.StatusServiceUnavailable, "").says("could not be checked with Kubernetes", "tell the operator")
		c.send(get("/")).is(http.StatusServiceUnavailable, "").retry(true)
		refused := connectAs(c, token)
		equal(t, "the answer to CONNECT", fmt.Sprint(refused.status, " ", refused.retryAfter), "503 1")
		status, _ := postMCP(t.Context(), s, listTools, "Authorization", "Bearer "+token)
		equal(t, "MCP's status", status, http.StatusServiceUnavailable)
		s.Target.Received(0)

		s, c = start(t, cluster.URL, cluster.Token("default", "bot"))
		c.send(get("/")).is(http.StatusServiceUnavailable, "")
		s.AwaitLog("bind it to the cluster role system:auth-delegator")
	})
}
