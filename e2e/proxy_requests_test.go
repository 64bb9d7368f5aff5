package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestProxyFindsTheTokenAndLeavesItBehind(t *testing.T) {
	t.Parallel()
	s, token := harness.New(t), rig.Token("bot")
	s.SetRules(allowEverything)
	s.Payments().HTTP.Auth = rig.Auth{Query: map[string]string{"name": "key", "value": harness.CanaryEnv}}
	s.Secrets = append(s.Secrets, token)
	sdk := viaProxy(t, s.Start()).with("Authorization")
	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

	places := [][2]string{
		{"Authorization", "token " + token}, {"Authorization", token}, {"Authorization", basic(token + ":")},
		{"Authorization", basic("git:" + token)}, {"X-Api-Key", token}, {"Private-Token", token}, {"X-Other", basic("a:" + token)},
	}
	for _, place := range places {
		sdk.with(place[0], place[1]).send(get("/a?b=%2F")).ran()
	}
	sdk.send(get("/a?key=" + token + "&b=%2F")).ran()
	sdk.send(get("/a?b=%2F&access_token=" + token + "&key=placeholder")).ran()

	for _, stranger := range []proxyClient{sdk, sdk.with("Authorization", "Bearer "+rig.Token("lee"))} {
		equal(t, "the challenge", stranger.send(get("/a")).is(http.StatusUnauthorized, "").header.Get("WWW-Authenticate"), `Basic realm="countersign"`)
	}
	known := viaProxy(t, s)
	known.send(get("/bot"+token+"/x")).is(http.StatusBadRequest, "").says("token is in the request's URL")
	known.send(postJSON("/a", `{"key":"`+token+`"}`)).is(http.StatusBadRequest, "").says("token is in the request's body")

	for _, call := range s.Target.Received(len(places) + 2) {
		equal(t, "the path", call.URI, "/a?b=%2F&key="+harness.Canary)
		equal(t, "the headers", call.Header, http.Header{"User-Agent": {"Go-http-client/1.1"}})
	}
}

func TestProxyRefusesWhatItCannotVouchFor(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.Limits["payload"] = "1KiB"
	s.SetRules(allowEverything)
	sdk := viaProxy(t, s.Start())
	for _, c := range []struct{ path, header, why string }{
		{"payments/public/../secret", "", "can be read as"},
		{"payments/public/%2e%2e/secret", "", "can be read as"},
		{"payments//secret", "", "empty segment"},
		{"paymnets/a", "", `did you mean \"payments\"? Correct`},
		{"payments/a", "Connection: Upgrade\r\nUpgrade: websocket\r\n", "an upgrade to"},
		{"payments/a", "X-Original-Url: /other\r\n", "where a request goes"},
		{"payments/a", "Cookie: a=b\r\n", "an agent sends none"},
		{"payments/a", "X-Name: caf\xe9\r\n", "not valid UTF-8"},
		{"payments/a", "Countersign-Task: " + strings.Repeat("x", 300) + "\r\n", "the limit is 255"},
	} {
		sdk.raw("GET /proxy/"+c.path+" HTTP/1.1", c.header+"\r\n").is(http.StatusBadRequest, "").retry(false).says(c.why)
	}
	sdk.with("Countersign-Wait", "5").send(get("/a")).is(http.StatusBadRequest, "").says("with its unit")
	const post = "POST /proxy/payments/a HTTP/1.1"
	sdk.raw(post, "Expect: 100-continue\r\nContent-Length: 5000\r\n\r\n").is(http.StatusRequestEntityTooLarge, "")
	// This client reads nothing until it has sent more than any socket holds.
	sdk.raw(post, "Content-Length: 16000000\r\n\r\n"+strings.Repeat("x", 16_000_000)).is(http.StatusRequestEntityTooLarge, "")
	sdk.raw(post, "Transfer-Encoding: chunked\r\n\r\n800\r\n"+strings.Repeat("x", 0x800)+"\r\n0\r\n\r\n").is(http.StatusRequestEntityTooLarge, "")
	sdk.raw(post, "Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\nnonsense\r\n").is(http.StatusBadRequest, "").says("could not be read")
	s.Target.Received(0)
}

func TestProxySendsRequestsAsTheyAreWritten(t *testing.T) {
	t.Parallel()
	s, sdk := proxyUnder(t, allowEverything)
	const path, binary = "/projects/group%2Frepo/a|b?q=%7e&&x", "\uFEFF\x00\xff"
	conn := sdk.dial("PUT /proxy/payments" + path + " HTTP/1.1\r\nHost: door\r\nAuthorization: Bearer TOKEN\r\nUser-Agent: raw\r\n" +
		"Accept: b\r\nAccept: a\r\nAccept-Encoding: compress\r\nConnection: Upgrade, X-Hop\r\nX-Hop: 1\r\nUpgrade: h2c\r\nProxy-Connection: close\r\n" +
		"Countersign-Task: t\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n")
	answers := bufio.NewReader(conn)
	sdk.read(http.ReadResponse(answers, nil)).is(http.StatusContinue, "")
	_, err := io.WriteString(conn, "4\r\n"+binary[:4]+"\r\n1\r\n"+binary[4:]+"\r\n0\r\n\r\n")
	check(t, err)
	sdk.read(http.ReadResponse(answers, nil)).ran()
	sdk.raw("GET /proxy/payments?a=1 HTTP/1.0", "\r\n").ran()

	calls := s.Target.Received(2)
	equal(t, "the paths and the body", []string{calls[0].URI, calls[0].Body, calls[1].URI}, []string{path, binary, "/?a=1"})
	equal(t, "the headers", calls[0].Header, http.Header{
		"Accept": {"b", "a"}, "User-Agent": {"raw"}, "Authorization": {"Bearer " + harness.Canary},
		"Content-Length": {"5"}, "Content-Type": {"application/octet-stream"},
	})
}

func TestProxyWorksBehindALoadBalancer(t *testing.T) {
	t.Parallel()
	s, sdk := proxyUnder(t, allowEverything)
	s.Target.Handle(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Link", `</a?page=2>; rel="next"`) })
	balanced := sdk.with("X-Forwarded-Proto", "https").with("X-Forwarded-For", "192.0.2.1").with("X-Real-Ip", "192.0.2.1").with("Forwarded", "for=192.0.2.1")
	equal(t, "the link", balanced.send(get("/a")).ran().header.Get("Link"), "<https://"+s.At.Agents+`/proxy/payments/a?page=2>; rel="next"`)
	equal(t, "the headers", s.Target.Received(1)[0].Header, http.Header{"User-Agent": {"Go-http-client/1.1"}, "Authorization": {"Bearer " + harness.Canary}})
}

func TestProxyJudgesACompressedBodyByItsContent(t *testing.T) {
	t.Parallel()
	s := harness.Start(t)
	compressed := func(amount int) harness.Proposal {
		var body bytes.Buffer
		w := gzip.NewWriter(&body)
		_, _ = io.WriteString(w, refund(amount).Arguments.Body)
		check(t, w.Close())
		return refundOf(body.String())
	}
	sdk := viaProxy(t, s).with("Content-Encoding", "gzip")
	sdk.send(compressed(small)).ran()
	asked := sdk.send(compressed(large)).waits()
	equal(t, "the card's reading", cardField(asked.action(), "Decompressed body"), refund(large).Arguments.Body)
	asked.approve()
	sdk.send(compressed(large)).ran()
	s.Target.ReceivedExactly(compressed(small), compressed(large))
}

func upload(boundary, filename string) harness.Proposal {
	return harness.Request(http.MethodPost, "/v1/files").With("multipart/form-data; boundary="+boundary,
		fmt.Sprintf("--%s\r\nContent-Disposition: form-data; name=\"file\"; filename=%q\r\n\r\n\x89PNG\r\n--%[1]s--\r\n", boundary, filename))
}

func TestProxyJudgesAnUploadAndKnowsItsRetry(t *testing.T) {
	t.Parallel()
	s, sdk := proxyUnder(t, `deny contains "no programs" if endswith(input.arguments.parts[_].filename, ".exe")`)
	sdk.send(upload("first", "a.exe")).is(http.StatusForbidden, record.Denied)
	asked := sdk.send(upload("first", "a.png")).waits().approve()
	equal(t, "the retry's action", sdk.send(upload("second", "a.png")).ran().id(), asked.id())
	s.Target.ReceivedExactly(upload("first", "a.png"))
}

func cardField(action *harness.Action, name string) string {
	for _, field := range action.Card.Fields {
		if field.Name == name {
			return field.Value
		}
	}
	return ""
}
