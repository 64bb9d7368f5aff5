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
	read := func(response *http.Response, err error) (at, page string) {
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		return response.Request.URL.String(), string(body)
	}
	at, card := read(browser.Get(link))
	_, again := read(browser.Get(link))
	contains(t, again, "has been used")

	ballot := url.Values{"vote": {"approve"}}
	for _, name := range []string{"csrf", "digest"} {
		lead := `name="` + name + `" value="`
		ballot.Set(name, strings.TrimPrefix(find(t, lead+`[^"]+`, card), lead))
	}
	read(browser.PostForm(at+"/votes", ballot))
	p.await(p.stdout, "Ctrl-C ends the demo")
	_, outcome := read(browser.Get(at))
	contains(t, outcome, "executed")
	equal(t, strings.Count(p.signal(syscall.SIGINT).exits(exitOK).stdout, refundLogged), 1)
}
