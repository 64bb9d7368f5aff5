package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/client"
)

func TestATunnelAndASlackCallbackCrossTLSListeners(t *testing.T) {
	t.Parallel()
	s, ca := harness.NewSlack(t, rig.Callbacks), testtools.NewAuthority(t)
	s.Target = harness.NewTarget(t)
	s.Publish("https://payments.test")
	cert, key := ca.Issue("127.0.0.1", time.Now().Add(time.Hour))
	s.Write("tls.pem", key+cert)
	s.WriteConfig()
	s.Write(rig.ConfigFile, s.Read(rig.ConfigFile)+"tls: {listen: &pair {cert: tls.pem, key: tls.pem}, admin: *pair}\n")
	s.StartAsWritten()

	trust := func(roots *x509.CertPool) *tls.Config { return &tls.Config{RootCAs: roots} }
	agent := client.NewAgent(s.At.Agents, rig.Token("bot"), client.WithTLS(func() (*tls.Config, error) { return trust(ca.Roots), nil }))
	defer agent.Close()
	setup, err := agent.ProxySetup(t.Context())
	check(t, err)
	roots := ca.Roots.Clone()
	roots.AppendCertsFromPEM([]byte(setup.CA))
	proxy, err := url.Parse(s.At.Agents)
	check(t, err)
	proxy.User = url.UserPassword("agent", rig.Token("bot"))

	answered := make(chan string, 1)
	go func() {
		defer close(answered)
		through := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: trust(roots), DisableKeepAlives: true}}
		if response, err := through.Post("https://payments.test/v1/refunds", "application/json", strings.NewReader(refund(large).Arguments.Body)); err == nil {
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			answered <- string(body)
		}
	}()
	s.Until("the card", func() bool { return len(s.Workspace.Messages()) > 0 })
	click := slacktest.Sign(s.NewClick("lee", s.Workspace.Messages()[0], approveButton).Payload(), slacktest.SigningSecret, time.Now())
	request, err := http.NewRequest(http.MethodPost, s.At.Admin+"/slack/interactions", bytes.NewReader(click.Body))
	check(t, err)
	request.Header = http.Header{"X-Slack-Request-Timestamp": {click.Timestamp}, "X-Slack-Signature": {click.Signature}}
	response, err := (&http.Transport{TLSClientConfig: trust(ca.Roots), DisableKeepAlives: true}).RoundTrip(request)
	check(t, err)
	check(t, response.Body.Close())
	equal(t, "the target's answer", <-answered, harness.TargetAnswer)
	s.Target.ReceivedExactly(refund(large))
}
