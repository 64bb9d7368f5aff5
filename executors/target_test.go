package executors_test

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
)

type (
	config = executors.HTTPConfig
	auth   = executors.HTTPAuth
	named  = executors.NamedSecret
)

func TestEachKindOfCredentialIsSentScrubbedAndReserved(t *testing.T) {
	key := ref("env:TARGET_KEY")
	basic := &http.Request{Header: http.Header{}}
	basic.SetBasicAuth("dana", canary)
	for _, c := range []struct {
		auth                        auth
		bound, sent, echo, reserved string
	}{
		{auth{Bearer: key}, "bearer env:TARGET_KEY", "/?a=1 Bearer " + canary, "/?a=1 Bearer [redacted]", `"path":"/","headers":{"Authorization":"x"}`},
		{
			auth{Basic: &executors.BasicAuth{User: "dana", Password: key}}, "basic env:TARGET_KEY",
			"/?a=1 " + basic.Header.Get("Authorization"), "/?a=1 Basic [redacted]", `"path":"/","headers":{"authorization":"x"}`,
		},
		{
			auth{Header: &named{Name: "X-Key", Value: key, Prefix: "token "}}, "header x-key prefix=token+ env:TARGET_KEY",
			"/?a=1 token " + canary, "/?a=1 token [redacted]", `"path":"/","headers":{"X_KEY":"x"}`,
		},
		{
			auth{Query: &named{Name: "api_key", Value: key}}, "query api_key env:TARGET_KEY",
			"/?a=1&api_key=" + url.QueryEscape(canary) + " ", "/?a=1&api_key=[redacted] ", `"path":"/?API%5Fkey=x"`,
		},
	} {
		t.Run(c.bound, func(t *testing.T) {
			show := func(uri string, h http.Header) string { return uri + " " + h.Get("Authorization") + h.Get("X-Key") }
			s := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, show(r.RequestURI, r.Header)) })
			target := s.target(t)
			target.HTTP.Auth = c.auth
			g := newGate(t, target)
			p := g.allow(`{"method":"GET","path":"/?a=1"}`)
			equal(t, "bound", p.Action.Target.Credential, c.bound)
			equal(t, "echo", capture(must(g.execute(p)), 1000).Body, c.echo)
			equal(t, "sent", show(s.received()[0].uri, s.received()[0].header), c.sent)
			_, err := g.Prepare("api", jsontext.Value(`{"method":"GET",`+c.reserved+`}`))
			equal(t, "the agent's own is refused", errors.Is(err, executors.ErrInvalid), true)
		})
	}
}

func TestADialErrorHoldsNoQueryKey(t *testing.T) {
	s := serve(t, ok)
	target := s.target(t)
	target.HTTP.Auth = auth{Query: &named{Name: "key", Value: ref("env:TARGET_KEY")}}
	s.Close()
	g := newGate(t, target)
	_, err := g.execute(g.allow(get))
	wantFamily(t, err, executors.ErrNotSent)
	equal(t, "error", err.Error(), "cannot connect to "+s.Listener.Addr().String()+": connection refused")
	equal(t, "consumptions", g.consumed.Load(), 0)
}

func TestATokenFileWorksAsPeopleSaveAndRotateIt(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "token-1 token-2") })
	path := writeFile(t, "")
	target := s.target(t)
	target.HTTP.Auth.Bearer = ref("file:" + path)
	g := newGate(t, target)
	for i, c := range []struct {
		saved, token, echo string
		age                time.Duration
	}{
		{"token-1\n", "token-1", "[redacted] token-2", time.Hour},
		{"token-2\n", "token-2", "[redacted] [redacted]", time.Minute},
		{"token-1\n", "token-1", "[redacted] [redacted]", 0},
		{"\ufefftoken-2\r\n", "token-2", "[redacted] [redacted]", 0},
	} {
		written := time.Now().Add(-c.age)
		if err := errors.Join(os.WriteFile(path, []byte(c.saved), 0o600), os.Chtimes(path, written, written)); err != nil {
			t.Fatal(err)
		}
		for j := range 2 {
			equal(t, "echo", g.run(get).Body, c.echo)
			equal(t, "sent", s.received()[2*i+j].header.Get("Authorization"), "Bearer "+c.token)
		}
	}
}

func TestAnUnusableSecretSpendsNothing(t *testing.T) {
	s := serve(t, ok)
	g := newGate(t, s.target(t))
	for _, value := range []string{"", canary + "\r\nX-Injected: 1", canary + "\xff"} {
		t.Setenv("TARGET_KEY", value)
		_, err := g.execute(g.allow(get))
		wantFamily(t, err, executors.ErrNotSent)
		equal(t, "names the reference", strings.Contains(err.Error(), "env:TARGET_KEY"), true)
	}
	equal(t, "consumptions", g.consumed.Load(), 0)
	s.want(t, 0, 0)
}

func TestCheckTargetNamesTheField(t *testing.T) {
	const api = "https://api.example.com"
	t.Setenv("TARGET_KEY", canary)
	key := ref("env:TARGET_KEY")
	for field, configs := range map[string][]*config{
		"": {
			{URL: api}, {URL: "http://api.example.com"}, {URL: "http://api.example.com", AllowPlaintext: true, Auth: auth{Bearer: key}},
			{URL: "http://localhost:1", Auth: auth{Bearer: key}}, {URL: "http://[::1]:1", Auth: auth{Bearer: key}},
			{URL: api, Auth: auth{Header: &named{Name: "Cookie", Value: key, Prefix: "session="}}},
		},
		"http": {nil},
		"http.url": {
			{}, {URL: "api.example.com"}, {URL: "ftp://a"}, {URL: api + ":70000"}, {URL: api + "?key=" + canary}, {URL: api + "/#"},
			{URL: "https://me:sk_live@a"}, {URL: api + "/a/../b"}, {URL: api + "//a"}, {URL: "https://bücher.example"},
			{URL: "http://api.example.com", Auth: auth{Bearer: key}},
		},
		"http.ca": {
			{URL: api, CA: writeFile(t, "") + ".missing"}, {URL: api, CA: writeFile(t, canary)}, {URL: "http://a", CA: writeFile(t, "")},
			{URL: api, CA: writeFile(t, "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")},
		},
		"http.auth":                {{URL: api, Auth: auth{Bearer: key, Query: &named{Name: "k", Value: key}}}},
		"http.auth.bearer":         {{URL: api, Auth: auth{Bearer: ref("env:NEVER_SET")}}, {URL: api, Auth: auth{Bearer: ref("file:" + writeFile(t, canary+"\nb"))}}},
		"http.auth.basic.user":     {{URL: api, Auth: auth{Basic: &executors.BasicAuth{User: "a:b", Password: key}}}},
		"http.auth.basic.password": {{URL: api, Auth: auth{Basic: &executors.BasicAuth{User: "a"}}}},
		"http.auth.header.name":    {{URL: api, Auth: auth{Header: &named{Name: "a b", Value: key}}}, {URL: api, Auth: auth{Header: &named{Name: "Host", Value: key}}}},
		"http.auth.header.prefix":  {{URL: api, Auth: auth{Header: &named{Name: "a", Value: key, Prefix: "\n"}}}},
		"http.auth.query.name":     {{URL: api, Auth: auth{Query: &named{Value: key}}}},
		"http.auth.query.prefix":   {{URL: api, Auth: auth{Query: &named{Name: "k", Value: key, Prefix: "p"}}}},
	} {
		for _, c := range configs {
			err := executors.CheckTarget(executors.TargetConfig{HTTP: c})
			fault, _ := errors.AsType[*executors.ConfigError](err)
			if field == "" && err == nil {
				continue
			}
			if fault == nil || fault.Field != field || fault.Remedy == "" || strings.Contains(err.Error(), canary[:7]) {
				t.Errorf("%+v: got %v, want a fault in %q", c, err, field)
			}
		}
	}
}

func identityOf(t *testing.T, c *config) envelope.Target {
	return newGate(t, executors.TargetConfig{HTTP: c}).allow(get).Action.Target
}

func TestTheAddressIsNormalised(t *testing.T) {
	for written, want := range map[string]string{
		"HTTPS://API.Example.com:443/": "https://api.example.com",
		"http://a:443/Base/a%2Fb/":     "http://a:443/Base/a%2Fb",
		"http://[::1]:080":             "http://[::1]",
	} {
		equal(t, written, identityOf(t, &config{URL: written}).Address, want)
	}
}

func TestTrustIsTheCertificateNotItsFile(t *testing.T) {
	s := serveTLS(t, ok)
	for _, saved := range []string{s.caPEM(), "\ufeff# ours\r\n" + strings.ReplaceAll(s.caPEM(), "\n", "\r\n")} {
		equal(t, "trust", identityOf(t, &config{URL: s.URL, CA: writeFile(t, saved)}).Trust, "sha256:"+envelope.PayloadOf(s.Certificate().Raw).SHA256)
	}
}
