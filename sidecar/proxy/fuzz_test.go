package proxy

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Wherever a client puts its token, the request is refused or goes on without it.
func FuzzTheTokenGoesNoFurther(f *testing.F) {
	const token = "agent-token-0123456789"
	f.Add("/a?key="+token+"&b=%zz", "Bearer "+token)
	f.Add("/a?x=agent%2Dtoken-0123456789;y", "basic "+base64.StdEncoding.EncodeToString([]byte("u:"+token)))
	f.Add("/agent%2Dtoken-0123456789?%", "a")
	f.Fuzz(func(t *testing.T, target, value string) {
		site := executors.HTTPSite{CredentialParameter: "api_key"}
		m := &gate.Message{}
		m.Path, m.Header = withoutCredential(target, site, token), endToEnd(http.Header{"X-Key": {value}}, site, token)
		if refuseStrayToken(m, token) != nil {
			return
		}
		read := []string{m.Path, m.Header.Get("X-Key")}
		for _, part := range strings.FieldsFunc(m.Path, func(r rune) bool { return strings.ContainsRune("/?&=", r) }) {
			decoded, _ := url.PathUnescape(part)
			read = append(read, decoded)
		}
		user, password, _ := (&http.Request{Header: http.Header{"Authorization": m.Header["X-Key"]}}).BasicAuth()
		if user == token || password == token || strings.Contains(strings.Join(read, " "), token) {
			t.Fatalf("%q with %q goes on", m.Path, m.Header)
		}
	})
}

// A link is changed only if it points into the target, and then leads through the door to the same place.
func FuzzLinks(f *testing.F) {
	for _, link := range []string{"https://API.test:443/v1/a?b#c", "//api.test/v1", "/v1x", "https://api.test@evil.test/v1/", "a/b", "///v1"} {
		f.Add(link)
	}
	x := &exchange{}
	x.site.Address, x.base = "https://api.test/v1", "http://door.test/proxy/api"
	site, _ := url.Parse(x.site.Address)
	f.Fuzz(func(t *testing.T, link string) {
		got := x.throughDoor(link)
		if header := x.linksThroughDoor("<" + link + `>; title="</v1/a>"`); !strings.ContainsAny(link, `<>"`) && header != "<"+got+`>; title="</v1/a>"` {
			t.Fatalf("%q becomes %q", link, header)
		}
		meant, err := site.Parse(link)
		if got == link || err != nil {
			return
		}
		below, inside := strings.CutPrefix(got, x.base)
		again, err := site.Parse(x.site.Address + below)
		if !inside || err != nil || originOf(meant.Scheme, meant.Host) != originOf("https", "api.test") || again.RequestURI() != meant.RequestURI() {
			t.Fatalf("%q becomes %q: %v", link, got, err)
		}
	})
}

// A tunnelled request gets a target's credential only at that target's host and below its path.
func FuzzRoutes(f *testing.F) {
	f.Add("API.test.:443", "/v1/files?a")
	f.Add("[::ffff:10.0.0.1]", "/")
	urls := map[string]string{"api": "https://api.test/v1", "files": "https://api.test/v1/files", "ip": "https://10.0.0.1"}
	var targets []wire.ProxyTarget
	for name, address := range urls {
		targets = append(targets, wire.ProxyTarget{Name: name, URL: address})
	}
	all, err := newRoutes(targets)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, authority, uri string) {
		at := originOf("https", authority)
		target, below, problem := all.find(at, uri)
		if problem == nil && (at.port != "443" || urls[target]+below != "https://"+at.host+uri || target == "api" && strings.HasPrefix(below, "/files/")) {
			t.Fatalf("%s%s goes to %q of %s", authority, uri, below, target)
		}
	})
}
