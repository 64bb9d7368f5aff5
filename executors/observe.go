package executors

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/httpexec"
	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/mcpreq"
	"github.com/countersign-dev/countersign/executors/internal/sshreq"
)

// An Observation is a stored result as pins, read-back and policy see it.
type Observation struct {
	// View is the result, with "json" added where its text is JSON.
	View jsontext.Value
	// Unusable, if set, says why the result tells nothing about the target's state.
	Unusable string
}

// Observe reads the stored result of an action.
func Observe(a *envelope.Action, result jsontext.Value) Observation {
	var r struct {
		Truncated  bool   `json:"truncated"`
		Incomplete string `json:"incomplete"`

		Status int    `json:"status"`
		Body   string `json:"body"`

		ExitCode *int   `json:"exit_code"`
		Stdout   string `json:"stdout"`

		IsError bool `json:"isError"`
		Content []struct {
			Text string `json:"text"`
		} `json:"content"`
	}
	var members map[string]jsontext.Value
	if json.Unmarshal(result, &r) != nil || json.Unmarshal(result, &members) != nil || members == nil {
		return Observation{View: jsontext.Value("{}"), Unusable: "the result cannot be read"}
	}
	// The shell's own failures start here.
	const cannotExecute = 126
	var o Observation
	var text string
	switch a.Operation {
	case httpreq.Operation:
		absent := r.Status == http.StatusNotFound || r.Status == http.StatusGone
		if text = r.Body; r.Status/100 != 2 && !absent {
			o.Unusable = fmt.Sprintf("HTTP %d", r.Status)
		}
	case sshreq.Operation:
		if text = r.Stdout; r.ExitCode == nil || *r.ExitCode >= cannotExecute {
			o.Unusable = "the command could not run, or was killed"
		}
	case mcpreq.Operation:
		if len(r.Content) > 0 {
			text = r.Content[0].Text
		}
		if r.IsError {
			o.Unusable = "the tool reported an error"
		}
	}
	delete(members, "json")
	if r.Truncated || r.Incomplete != "" {
		o.Unusable = "the result is not whole"
	} else if parsed := jsontext.Value(text); parsed.IsValid() {
		members["json"] = parsed
	}
	var err error
	if o.View, err = json.Marshal(members); err != nil {
		return Observation{View: jsontext.Value("{}"), Unusable: "the result is nested too deeply"}
	}
	return o
}

// Keyed returns the request with an idempotency key derived from nonce, if it is
// a write without one and its target takes them. Otherwise it returns r.
func (r *Request) Keyed(nonce string) *Request {
	return r.extend(func(http *httpreq.Request, keyHeader string) *httpreq.Request { return http.Keyed(keyHeader, nonce) })
}

// AsProposed returns the request without what [Request.Keyed] and [Request.Conditional] added.
func (r *Request) AsProposed() *Request {
	return r.extend(func(http *httpreq.Request, _ string) *httpreq.Request { return http.AsProposed() })
}

// Like returns the request with whatever [Request.Keyed] and [Request.Conditional] added to an action.
func (r *Request) Like(a *envelope.Action) *Request {
	return r.extend(func(http *httpreq.Request, _ string) *httpreq.Request { return http.Like(a.Arguments) })
}

// Conditional returns the request on the condition that what read observed is
// unchanged, and the pointer to that condition in the observation. It returns
// nil if the target offers none. wanted overrides the choice, unless it is nil.
func (r *Request) Conditional(read *Request, observed jsontext.Value, wanted *bool) (_ *Request, pointer string) {
	var answer struct {
		Headers struct {
			ETag string `json:"etag"`
		} `json:"headers"`
	}
	source := httpexec.RequestOf(read.prepared)
	if wanted != nil && !*wanted || read.target != r.target || source == nil || json.Unmarshal(observed, &answer) != nil {
		return nil, ""
	}
	conditional := r.extend(func(http *httpreq.Request, _ string) *httpreq.Request {
		return http.IfMatch(source, answer.Headers.ETag, wanted != nil)
	})
	if conditional == r {
		return nil, ""
	}
	return conditional, "/headers/etag"
}

func (r *Request) extend(with func(*httpreq.Request, string) *httpreq.Request) *Request {
	extended := httpexec.Extend(r.prepared, with)
	if extended == nil {
		return r
	}
	return &Request{r.target, extended}
}
