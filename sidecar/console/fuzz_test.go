package console

import (
	"crypto/ed25519"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/config"
)

func FuzzCookies(f *testing.F) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	j, err := newJar(key, &config.Config{Name: "prod"}, func() time.Time { return time.Unix(1e9, 0) })
	issued := httptest.NewRecorder()
	if err != nil || visitorCookie.set(j, issued, "visitor", time.Hour) != nil || sessionCookie.set(j, issued, session{Person: "dana"}, time.Hour) != nil {
		f.Fatal(err)
	}
	visitor, signedIn := issued.Result().Cookies()[0], issued.Result().Cookies()[1]
	f.Add("a=b; " + signedIn.Name + "=" + signedIn.Value)
	f.Add(signedIn.Name + "=" + visitor.Value)
	f.Fuzz(func(t *testing.T, header string) {
		s, valid := sessionCookie.get(j, &http.Request{Header: http.Header{"Cookie": {header}}})
		if valid && (s.Person != "dana" || !strings.Contains(header, signedIn.Value)) {
			t.Fatalf("%q signs in as %+v", header, s)
		}
	})
}

func FuzzNextPage(f *testing.F) {
	for _, next := range []string{"/console/search?q=a+b", "/console/%2e%2e//a.test", "/console/%252e%252e/\t"} {
		f.Add(next)
	}
	base := &url.URL{Scheme: "https", Host: "own.test", Path: root}
	f.Fuzz(func(t *testing.T, next string) {
		page := localPage(next)
		to, err := base.Parse(page)
		if err != nil || to.Host != base.Host || !strings.HasPrefix(to.Path, root) || strings.ContainsAny(page, "\\\t\r\n ") {
			t.Fatalf("%q leads to %q: %v", next, page, err)
		}
	})
}

func FuzzResultFields(f *testing.F) {
	f.Add(`{"status":200,"headers":{"a":"b"},"body":"é\n","empty":""}`)
	f.Fuzz(func(t *testing.T, result string) {
		fields := resultFields(jsontext.Value(result))
		var members map[string]jsontext.Value
		if json.Unmarshal([]byte(result), &members) != nil {
			return
		}
		for name, value := range members {
			shown := slices.ContainsFunc(fields, func(field approvers.Field) bool { return field.Name == name })
			if empty := string(value) == `""` || string(value) == "null"; shown == empty {
				t.Fatalf("%q of %s is shown: %t", name, result, shown)
			}
		}
	})
}
