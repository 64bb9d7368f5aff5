package console

import (
	"crypto/ed25519"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestACookieHoldsOnlyAsItWasSigned(t *testing.T) {
	const name cookie[string] = "a"
	jarOf := func(seed, deployment string, later time.Duration) *jar {
		key := ed25519.NewKeyFromSeed([]byte(strings.Repeat(seed, ed25519.SeedSize)))
		j, err := newJar(key, &config.Config{Name: deployment}, func() time.Time { return time.Unix(1e9, 0).Add(later) })
		if err != nil {
			t.Fatal(err)
		}
		return j
	}
	issuer, answer := jarOf("1", "prod", 0), httptest.NewRecorder()
	if err := name.set(issuer, answer, "dana", time.Hour); err != nil {
		t.Fatal(err)
	}
	signed := answer.Result().Cookies()[0].Value
	for what, c := range map[string]struct {
		jar   *jar
		name  cookie[string]
		value string
		want  string
	}{
		"on a replica":          {jarOf("1", "prod", time.Hour-time.Second), name, signed, "dana"},
		"expired":               {jarOf("1", "prod", time.Hour), name, signed, ""},
		"under another key":     {jarOf("2", "prod", 0), name, signed, ""},
		"in another deployment": {jarOf("1", "test", 0), name, signed, ""},
		"under another name":    {issuer, "b", signed, ""},
		"edited":                {issuer, name, signed[:9] + "X" + signed[10:], ""},
		"unsigned":              {issuer, name, strings.Split(signed, ".")[0], ""},
	} {
		request := httptest.NewRequest(http.MethodGet, root, nil)
		request.AddCookie(&http.Cookie{Name: c.jar.prefix + string(c.name), Value: c.value})
		if got, valid := c.name.get(c.jar, request); got != c.want || valid != (c.want != "") {
			t.Errorf("%s: got %q, %t", what, got, valid)
		}
	}
}

func TestASignInLeadsOnlyIntoTheConsole(t *testing.T) {
	for _, next := range []string{
		"", "https://a.test/console/", "//a.test/console/", `/\a.test`, "/console/../v1/actions", "/console/%2e%2e//a.test",
		`/console/..\..\a.test`, "/console/\r\nSet-Cookie: a=b", "javascript:alert(1)", "/console//a.test",
	} {
		if got := localPage(next); got != root {
			t.Errorf("%q leads to %q", next, got)
		}
	}
	if next := "/console/search?q=a+b"; localPage(next) != next {
		t.Errorf("%q leads to %q", next, localPage(next))
	}
}

func TestAListSaysThatAnEffectWasContradicted(t *testing.T) {
	for effect, want := range map[record.Effect]string{record.Confirmed: ">executed<", record.Contradicted: ">executed, effect contradicted<"} {
		var out strings.Builder
		view := &listView{Actions: []wire.Listed{{State: record.Executed, Effect: effect}}}
		if err := templates.ExecuteTemplate(&out, "actions", &page{Body: view}); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%s: %v in %s", effect, err, out.String())
		}
	}
}

func FuzzSheetsLeaveNothingOut(f *testing.F) {
	for _, unit := range []string{"", "a", "é😀", "a\u202E", "⟨⟩", "\xff", "line\n"} {
		f.Add(unit, uint8(1))
	}
	f.Fuzz(func(t *testing.T, unit string, offset uint8) {
		fields := []approvers.Field{{Value: strings.Repeat("x", int(offset))}, {Value: strings.Repeat(unit, sheetSize/(len(unit)+1)*2)}}
		var shown strings.Builder
		for _, sheet := range sheets(fields) {
			start := shown.Len()
			for _, b := range sheet {
				if !utf8.ValidString(b.Text) {
					t.Fatal("a character was cut")
				}
				for _, r := range marks(b.Text) {
					shown.WriteString(r.Text + r.Mark)
				}
			}
			if size := shown.Len() - start; size > sheetSize {
				t.Fatalf("a sheet has %d bytes", size)
			}
		}
		if shown.String() != approvers.Visible(fields[0].Value)+approvers.Visible(fields[1].Value) {
			t.Error("the sheets differ from the fields")
		}
	})
}
