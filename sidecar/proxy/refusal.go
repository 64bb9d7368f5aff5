package proxy

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// statusMayHaveRun is one that no common client retries: several retry 408, 409, 429 and every 5xx.
const statusMayHaveRun = http.StatusUnprocessableEntity

// The codes of an action that has no answer of the target's to give.
const (
	codePending    wire.Code = "pending"
	codeDenied     wire.Code = "denied"
	codeNotSent    wire.Code = "not_sent"
	codeNotRun     wire.Code = "not_run"
	codeMayHaveRun wire.Code = "may_have_run"
	codeResultLost wire.Code = "result_unavailable"
)

// A refusal is an answer of the door's own.
type refusal struct{ wire.Problem }

// Refuse answers with a problem, in the form that the request's client shows best.
func Refuse(w http.ResponseWriter, r *http.Request, problem *wire.Problem) {
	_ = (&exchange{w: w, r: r}).refuse(refusal{*problem}) // nothing depends on its arrival
}

// refusalFor says why an action has no answer of the target's.
func refusalFor(a *gate.Answer) refusal {
	action := &a.Action
	r := refusal{
		ID: action.ID, State: action.State, Detail: fmt.Sprintf("action %s is %s", action.ID, action.State),
		Next: strings.ReplaceAll(action.Next, "propose it again", "send it again"),
	}
	switch {
	case action.State.Waiting():
		r.Status, r.Code, r.RetryAfter = http.StatusServiceUnavailable, codePending, 2
		r.Next = nextWhileWaiting(a)
	case action.State == record.Executed:
		r.Status, r.Code = statusMayHaveRun, codeResultLost
		r.Detail = fmt.Sprintf("action %s ran, but its answer cannot be given (%s)", action.ID, cmp.Or(a.Lost, "the target switched protocols"))
		r.Next = "Do not send it again unless it should run again: check the target for what it did."
	case action.State.Consumed(), action.MayHaveRun:
		r.Status, r.Code = statusMayHaveRun, codeMayHaveRun
		r.Detail = fmt.Sprintf("action %s has no known outcome", action.ID)
	case action.State == record.Denied:
		r.Status, r.Code = http.StatusForbidden, codeDenied
	case action.State == record.Failed:
		r.Status, r.Code, r.RetryAfter = http.StatusBadGateway, codeNotSent, 1
		r.Detail = fmt.Sprintf("action %s failed", action.ID)
	default:
		// A retry would put a new card before people, which should be the agent's own choice.
		r.Status, r.Code = http.StatusGone, codeNotRun
	}
	r.Title = http.StatusText(r.Status)
	return r
}

func nextWhileWaiting(a *gate.Answer) string {
	next := "Pending, not started: a person must approve it, so send the same request again later and do not try another way."
	switch action := &a.Action; {
	case action.MayHaveRun:
		return action.Next
	case a.Twin && action.State == record.Pending:
		next += " It repeats an earlier request that may have run, so check the target first."
	case action.State == record.Approved && action.Cause.Reason != "":
		return fmt.Sprintf("Approved, not started (%s): send the same request again, and it will run once.", action.Cause.Reason)
	case action.State == record.Approved:
		return "Approved, not started: send the same request again, and it will run once."
	case len(a.Doubts) > 0:
		next += " " + a.Doubts[0]
	}
	return next
}

func (r *refusal) message() string {
	detail := r.Detail
	if !strings.HasSuffix(detail, ".") && !strings.HasSuffix(detail, "?") {
		detail += "."
	}
	return "Countersign: " + detail + " " + r.Next
}

func (x *exchange) refuse(r refusal) error {
	header := x.w.Header()
	retry := strconv.FormatBool(r.RetryAfter > 0)
	header.Set("Stripe-Should-Retry", retry)
	header.Set("X-Should-Retry", retry)
	header.Set("Cache-Control", "no-store")
	door.SetRetryAfter(header, &r.Problem)
	if r.Status == http.StatusUnauthorized {
		// Git and others send their password only once they are asked for Basic.
		header.Set("WWW-Authenticate", `Basic realm="countersign"`)
	}
	status, contentType, body := x.inDialect(&r)
	header.Set("Content-Type", contentType)
	return x.whole(status, body)
}
