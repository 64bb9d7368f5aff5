package proxy

import (
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestTheLongestBasePathWinsAndATieIsRefused(t *testing.T) {
	all, err := newRoutes([]wire.ProxyTarget{
		{Name: "site", URL: "https://example.com"},
		{Name: "v1", URL: "https://example.com/v1"},
		{Name: "reader", URL: "https://example.com/v2"},
		{Name: "admin", URL: "https://example.com/v1/admin"},
		{Name: "writer", URL: "https://example.com/v2"},
		{Name: "local", URL: "http://[::1]:8080/a%2Fb"},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ scheme, authority, uri, want string }{
		{"https", "example.com", "/", "site at /;"},
		{"https", "EXAMPLE.com.:443", "/v1/a%2Fb?c", "v1 at /a%2Fb?c;"},
		{"https", "example.com", "/v1?c", "v1 at ?c;"},
		{"https", "example.com", "/v10", "site at /v10;"},
		{"https", "example.com", "/v1/admin/keys", "admin at /keys;"},
		{"https", "example.com", "/v2/keys", "reader and another target have the same URL"},
		{"https", "example.com:444", "/", "https://example.com:444 is not a configured target"},
		{"http", "example.com:443", "/", "http://example.com:443 is not a configured target"},
		{"http", "[0::1]:8080", "/a%2Fb/c", "local at /c;"},
		{"http", "[::1]:8080", "/a/b/c", "this path is outside every target at [::1]:8080, such as local below /a%2Fb"},
	} {
		target, below, problem := all.find(originOf(c.scheme, c.authority), c.uri)
		got := target + " at " + below + ";"
		if problem != nil {
			got = problem.Detail
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s://%s%s gives %q, want %q", c.scheme, c.authority, c.uri, got, c.want)
		}
	}
}
