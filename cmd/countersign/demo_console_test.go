package main

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"syscall"
	"testing"
)

func TestDemoTakesTheApprovalFromTheConsole(t *testing.T) {
	p := tidyShell(t).atTerminal("demo")
	link := find(t, `http://\S+/console/enter\S+`, p.await(p.stdout, "[y/N]").stdout.String())
	jar, err := cookiejar.New(nil)
	must(t, err)
	browser := &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}
	read := func(method, to string, form url.Values) (at, page string) {
		request, err := http.NewRequestWithContext(t.Context(), method, to, strings.NewReader(form.Encode()))
		must(t, err)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response, err := browser.Do(request)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		return response.Request.URL.String(), string(body)
	}
	at, card := read(http.MethodGet, link, nil)
	_, again := read(http.MethodGet, link, nil)
	contains(t, again, "has been used")

	ballot := url.Values{"vote": {"approve"}}
	for _, name := range []string{"csrf", "digest"} {
		lead := `name="` + name + `" value="`
		ballot.Set(name, strings.TrimPrefix(find(t, lead+`[^"]+`, card), lead))
	}
	read(http.MethodPost, at+"/votes", ballot)
	p.await(p.stdout, "Ctrl-C ends the demo")
	_, outcome := read(http.MethodGet, at, nil)
	contains(t, outcome, "executed")
	equal(t, strings.Count(p.signal(syscall.SIGINT).exits(exitOK).stdout, refundLogged), 1)
}
