package features

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// A browser is signed in as dana.
type browser struct {
	http.Client
	root string
}

func (s *stage) browser(b *testing.B) *browser {
	jar, err := cookiejar.New(nil)
	check(b, err)
	w := &browser{http.Client{Jar: jar}, "http://" + s.at.Admin + "/console/"}
	csrf := regexp.MustCompile(`name="csrf" value="([^"]+)"`).FindStringSubmatch(w.get(b, "sign-in"))
	response, err := w.PostForm(w.root+"sign-in", url.Values{"csrf": {csrf[1]}, "token": {rig.Token("dana")}})
	check(b, err)
	check(b, response.Body.Close())
	return w
}

func (w *browser) get(b *testing.B, page string) string {
	response, err := w.Get(w.root + page)
	check(b, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if check(b, err); response.StatusCode != http.StatusOK {
		b.Fatalf("%s: %s", page, response.Status)
	}
	return string(text)
}

func (w *browser) time(b *testing.B, name, page, part string) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			contains(b, w.get(b, page), part)
		}
	})
}

func BenchmarkConsole(b *testing.B) {
	eachQueue(b, func(b *testing.B, s *stage) {
		w, id := s.browser(b), s.hold(b, small.document()).ID
		w.time(b, "queue", "", id)
		w.time(b, "action", "actions/"+id, "Approve")
		w.time(b, "search_without_match", "search?q=nothing", "Sign out")
	})
	b.Run(sizes[1].name, func(b *testing.B) {
		s := newStage(b).start(b)
		w, id := s.browser(b), s.hold(b, sizes[1].document()).ID
		w.time(b, "queue", "", id)
		w.time(b, "action", "actions/"+id, "sku")
		w.time(b, "action_last_page", "actions/"+id+"?page=9999", "Approve")
		w.time(b, "download", "actions/"+id+"/payload", "null]}")
	})
}
