package e2e

import (
	"html"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// A visitor is a browser without script that follows no redirect, and forgets no cookie until told to.
type visitor struct {
	t       *testing.T
	s       *harness.Sidecar
	cookies map[string]string
	header  http.Header
}

type webPage struct {
	t       *testing.T
	status  int
	header  http.Header
	cookies []*http.Cookie
	body    string
}

func newVisitor(t *testing.T, s *harness.Sidecar) *visitor {
	return &visitor{t, s, map[string]string{}, http.Header{}}
}

func signedIn(t *testing.T, s *harness.Sidecar, name string) *visitor {
	t.Helper()
	v := newVisitor(t, s)
	v.signIn(rig.Token(name), "").is(http.StatusSeeOther)
	return v
}

func (v *visitor) clone() *visitor {
	return &visitor{v.t, v.s, maps.Clone(v.cookies), v.header.Clone()}
}

func (v *visitor) do(method, path string, form url.Values) *webPage {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, "http://"+v.s.At.Admin+"/console/"+path, strings.NewReader(form.Encode()))
	check(v.t, err)
	request.Header = v.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for name, value := range v.cookies {
		request.AddCookie(&http.Cookie{Name: name, Value: value})
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	check(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(v.t, err)
	for _, cookie := range response.Cookies() {
		v.cookies[cookie.Name] = cookie.Value
	}
	return &webPage{v.t, response.StatusCode, response.Header, response.Cookies(), string(body)}
}

func (v *visitor) get(path string) *webPage { return v.do(http.MethodGet, path, nil) }

// submit posts a form with the token of the page at from.
func (v *visitor) submit(from, to string, form url.Values) *webPage {
	v.t.Helper()
	form.Set("csrf", v.get(from).field("csrf"))
	return v.do(http.MethodPost, to, form)
}

func (v *visitor) signIn(token, next string) *webPage {
	return v.submit("sign-in", "sign-in", url.Values{"token": {token}, "next": {next}})
}

func (v *visitor) isSignedIn() bool { return v.get("").status == http.StatusOK }

func ballot(action *harness.Action, choice string) url.Values {
	return url.Values{"digest": {string(action.Digest)}, "vote": {choice}}
}

func (v *visitor) vote(action *harness.Action, form url.Values) *webPage {
	return v.submit("", "actions/"+action.ID+"/votes", form)
}

func (p *webPage) is(status int, parts ...string) *webPage {
	p.t.Helper()
	if p.status != status {
		p.t.Fatalf("got %d, want %d: %.3000s", p.status, status, p.body)
	}
	harness.Contains(p.t, html.UnescapeString(p.body), parts...)
	return p
}

func (p *webPage) lacks(parts ...string) {
	p.t.Helper()
	for _, part := range parts {
		if strings.Contains(p.body, part) {
			p.t.Errorf("the page has %q", part)
		}
	}
}

// all returns the first group of every match.
func (p *webPage) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(p.body, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func (p *webPage) field(name string) string {
	p.t.Helper()
	values := p.all(`name="` + name + `" value="([^"]*)"`)
	if len(values) == 0 {
		p.t.Fatalf("the page has no field %s: %d %.2000s", name, p.status, p.body)
	}
	return values[0]
}

func (p *webPage) listed() []string { return p.all(`<li><a id="a(\w+)"`) }
