package e2e

import (
	"context"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
)

var (
	rewriteScreenshot = flag.Bool("screenshot", false, "rewrite docs/console.png")
	gallery           = flag.String("gallery", "", "a folder for screenshots of every page, on a phone and a desktop")
)

// A browser is one tab of a real Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
	// complaints returns the errors that it has logged, such as violations of the CSP.
	complaints func() []string
}

func newBrowser(t *testing.T) *browser {
	const patience = 3 * time.Minute
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testtools.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.StartTimeout(patience), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	var mu sync.Mutex
	var complaints []string
	listen := func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch event := event.(type) {
		case *log.EventEntryAdded:
			if event.Entry.Level == "error" || event.Entry.Source == "security" {
				complaints = append(complaints, event.Entry.Text)
			}
		case *runtime.EventExceptionThrown:
			complaints = append(complaints, event.ExceptionDetails.Text)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	ctx, release := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithListener(listen))
	t.Cleanup(func() {
		closeTab()
		release()
		cancel()
	})
	return &browser{t, ctx, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(complaints)
	}}
}

func ask[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, action)
	check(b.t, err)
	return value
}

func (b *browser) text(expression string) string {
	return ask(b, chromedp.Evaluate[string](expression))
}

func (b *browser) awaitText(part string) {
	b.t.Helper()
	harness.Eventually(b.t, part, func() bool { return strings.Contains(b.text("document.body.innerText"), part) })
}

func (b *browser) tabTo(id string) {
	b.t.Helper()
	for presses := 0; b.text("document.activeElement.id") != id; presses++ {
		if presses == 30 {
			b.t.Fatalf("the keyboard does not reach %s", id)
		}
		ask(b, chromedp.KeyEvent(kb.Tab))
	}
}

// enter presses Enter, and waits for the page that it leads to.
func (b *browser) enter() {
	b.t.Helper()
	_, err := chromedp.RunResponse(b.ctx, chromedp.KeyEvent(kb.Enter))
	check(b.t, err)
}

func (b *browser) screen(width int64, scheme string) {
	ask(b, chromedp.EmulateViewport(width, 760))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	check(b.t, err)
}

func (b *browser) shoot(path string) {
	const lossless = 100
	check(b.t, os.WriteFile(path, ask(b, chromedp.FullScreenshot(lossless)), 0o644))
}

// fits checks that the page needs no sideways scrolling, and leaves it on a desktop.
func (b *browser) fits(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		width  int64
		scheme string
	}{{360, "dark"}, {1160, "light"}} {
		b.screen(screen.width, screen.scheme)
		if over := ask(b, chromedp.Evaluate[int]("document.documentElement.scrollWidth - document.documentElement.clientWidth")); over > 0 {
			b.t.Errorf("%s overflows a width of %d by %d", name, screen.width, over)
		}
		if *gallery != "" {
			b.shoot(filepath.Join(*gallery, name+"-"+screen.scheme+".png"))
		}
	}
}

func TestConsoleInChromium(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Config.SetGroup("operators", "lee")
	s.Start()
	b, console := newBrowser(t), "http://"+s.At.Admin+"/console/"

	const markup = `</code></pre><img src=x onerror="document.title='ran'"><script>document.title='ran'</script>`
	hostile := harness.Request(http.MethodPost, "/v1/"+strings.Repeat("long", 60)).With("text/html", markup+"pay\u202Eevil\u200B\U000E0100"+strings.Repeat("\u00A0", 500)+"\x1b[2K")
	hostile.Reason, hostile.Task = markup, "<b>task</b>"
	suspect := pending(t, s, hostile)

	ask(b, chromedp.Navigate("http://"+s.At.Admin))
	b.fits("sign-in")
	b.tabTo("token")
	ask(b, chromedp.KeyEvent(rig.Token("lee")))
	b.enter()

	b.tabTo("a" + suspect.ID)
	p := refund(large)
	p.Reason = "The customer was charged twice."
	action := pending(t, s, p)
	b.awaitText(action.Digest.Short())
	equal(t, "the focus after a refresh", b.text("document.activeElement.id"), "a"+suspect.ID)
	b.fits("queue")

	b.enter()
	harness.Contains(t, b.text("document.body.innerText"), markup+"pay⟨U+202E⟩evil⟨U+200B⟩⟨U+E0100⟩⟨U+00A0×500⟩⟨U+001B⟩[2K", hostile.Task)
	equal(t, "elements that the agent wrote", ask(b, chromedp.Evaluate[int](`document.querySelectorAll("main img, main script, dd b").length`)), 0)
	b.fits("hostile")

	ask(b, chromedp.Navigate(console+"actions/"+action.ID))
	harness.Contains(t, b.text("document.body.innerText"), p.Arguments.Body, p.Reason)
	b.fits("card")
	if *rewriteScreenshot {
		b.shoot(filepath.Join(testtools.MustRoot(t), "docs", "console.png"))
	}
	s.Target.Received(0)
	release := s.Target.Stall()
	b.tabTo("approve")
	b.enter()
	s.Target.AwaitCalls(1)
	release()
	b.awaitText("The target's answer")
	equal(t, "the state", b.text(`document.querySelector(".state").innerText`), "executed")
	equal(t, "the claims", b.text(`[...document.querySelectorAll(".timeline b")].map(b => b.textContent).join(" ")`), "decision vote decision match attempt outcome")
	s.Target.ReceivedExactly(p)
	b.fits("outcome")

	for _, page := range []string{"search", "unknown", "policy", "pauses"} {
		ask(b, chromedp.Navigate(console+page))
		b.fits(page)
	}

	// One violation made on purpose shows that the CSP holds, and that any other would have been heard.
	equal(t, "the title after an inline script", b.text(`document.body.append(Object.assign(document.createElement("script"), {text: "document.title='ran'"})); document.title`),
		"Emergency stop · Countersign")
	harness.Eventually(t, "a complaint", func() bool { return len(b.complaints()) > 0 })
	if complaints := b.complaints(); len(complaints) != 1 || !strings.Contains(complaints[0], "inline script") {
		t.Errorf("the browser logged %q", complaints)
	}
}
