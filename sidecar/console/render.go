package console

import (
	"bytes"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"line": approvers.VisibleLine, "brief": brief, "sentence": sentence, "marks": marks,
	"date": func(t envelope.Timestamp) string { return t.Time().UTC().Format("2 Jan 2006, 15:04:05 MST") },
}).ParseFS(files, "templates/*.html"))

// A page is the frame around every answer.
type page struct {
	Template, Title string
	// Tab is the entry of the navigation that the page is under.
	Tab     string
	Problem *wire.Problem

	// The rest is filled in by render.
	Deployment, Person, CSRF string
	SeesAll, Operates        bool
	Pauses                   []wire.Pause
	// PausesUnknown is set if they could not be read.
	PausesUnknown bool
	Body          any
	now           time.Time
}

// render answers with a page, whose template reads body.
func (c *Console) render(v *visit, p page, body any) {
	p.Deployment, p.Person, p.Body, p.now = c.Config.Name, v.Person, body, c.Now()
	if v.Person != "" {
		pauses, err := c.Desk.Pauses(v.r.Context(), v.Person)
		p.Pauses, p.PausesUnknown = pauses, err != nil
		p.CSRF, p.SeesAll, p.Operates = c.jar.formToken(v.ID), c.Directory.SeesAll(v.Person), c.Directory.Operates(v.Person)
	}
	// Half a card must never be shown.
	var out bytes.Buffer
	if err := templates.ExecuteTemplate(&out, p.Template+".html", &p); err != nil {
		http.Error(v.w, c.Desk.Problem(err).Detail, http.StatusInternalServerError)
		return
	}
	status := http.StatusOK
	if p.Problem != nil {
		status = p.Problem.Status
	}
	v.send(status, "text/html; charset=utf-8", out.Bytes())
}

func (v *visit) send(status int, contentType string, body []byte) {
	v.w.Header().Set("Content-Type", contentType)
	v.w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	// If either fails, the browser has gone.
	_ = http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(door.WriteTimeout))
	v.w.WriteHeader(status)
	_, _ = v.w.Write(body)
}

// Relative says how far off a time is, as in "in 5 min".
func (p *page) Relative(t envelope.Timestamp) string {
	const day = 24 * time.Hour
	span, text := t.Time().Sub(p.now), "under a minute"
	switch size := span.Abs(); {
	case size >= 2*day:
		text = fmt.Sprintf("%d days", size/day)
	case size >= 2*time.Hour:
		text = fmt.Sprintf("%d h", size/time.Hour)
	case size >= time.Minute:
		text = fmt.Sprintf("%d min", size/time.Minute)
	}
	if span > 0 {
		return "in " + text
	}
	return text + " ago"
}

// brief is for a list, whose entries lead to the whole text.
func brief(raw string) string {
	const longest = 200
	head, tail := cut(approvers.VisibleLine(raw), longest)
	if tail != "" {
		head += "…"
	}
	return head
}

// sentence makes one of a problem's detail.
func sentence(detail string) string {
	if detail != "" && 'a' <= detail[0] && detail[0] <= 'z' {
		detail = strings.ToUpper(detail[:1]) + detail[1:]
	}
	return approvers.VisibleLine(strings.TrimSuffix(detail, ".") + ".")
}
