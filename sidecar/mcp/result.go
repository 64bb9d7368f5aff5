package mcp

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// Each answer that is not the target's own opens with one of these.
const (
	notDoneYet   = "NOT DONE YET"
	denied       = "DENIED, NOT RUN"
	notRun       = "NOT RUN"
	mayHaveRun   = "MAY HAVE RUN"
	ran          = "RAN"
	noEffect     = "RAN, BUT ITS EFFECT WAS NOT FOUND"
	done         = "DONE"
	notAccepted  = "NOT ACCEPTED"
	notWithdrawn = "NOT WITHDRAWN"
	noNews       = "NO NEWS OF THE ACTION"
)

// ownMeta opens the keys of _meta that only this door sets.
const ownMeta = "countersign/"

// A result is that of tools/call.
type result struct {
	sdk.ResultBase
	revised
	Content           []jsontext.Value `json:"content"`
	StructuredContent jsontext.Value   `json:"structuredContent,omitempty"`
	IsError           bool             `json:"isError,omitempty"`
}

// notice is an answer in the sidecar's own words. It is an error, so that no
// program takes it for success and no client holds it to the tool's output schema.
func notice(verdict, format string, args ...any) *result {
	r := &result{IsError: true}
	r.Meta = sdk.Meta{}
	r.say(verdict + ". " + fmt.Sprintf(format, args...))
	return r
}

func (r *result) say(text string) {
	block, _ := jsontext.AppendQuote([]byte(`{"type":"text","text":`), text) // invalid UTF-8 becomes U+FFFD
	r.Content = append(r.Content, append(block, '}'))
}

func (r *result) about(id string, state record.State) *result {
	r.Meta[ownMeta+"id"], r.Meta[ownMeta+"state"] = id, state
	return r
}

func refusal(verdict string, p *wire.Problem) *result {
	detail := p.Detail
	if !strings.HasSuffix(detail, "?") {
		detail += "."
	}
	r := notice(verdict, "Countersign says: %s %s", detail, p.Next)
	r.Meta[ownMeta+"code"] = p.Code
	if p.ID != "" {
		r.about(p.ID, p.State)
	}
	return r
}

// unaccepted answers a proposal that failed with err. An outage can come after the action was recorded.
func unaccepted(p *wire.Problem) *result {
	if p.State == record.Executed {
		r := refusal(ran, p)
		r.say(fmt.Sprintf("Call the tool %s with {\"id\":%q} to get the result.", wire.WaitTool, p.ID))
		return r
	}
	if p.Code != wire.Unavailable && p.Code != wire.Internal && !p.EndedAWait() {
		return refusal(notAccepted, p)
	}
	r := refusal(noNews, p)
	r.say("The call may have been recorded first, and then runs if a person approves it: report it neither as done nor as cancelled. " +
		"The same call again, with the same arguments, finds it if it was.")
	return r
}

// outcome tells the model where an action stands.
func outcome(a *wire.Action, operation string) *result {
	var r *result
	switch {
	case a.Effect == record.Contradicted:
		// The target's answer claims a success, so it comes second, and is nothing for a program to act on.
		r = notice(noEffect, "%s The target's own answer follows.", a.Next)
		r.Content = append(r.Content, targetsAnswer(a.Result, operation).Content...)
	case a.State == record.Executed:
		r = targetsAnswer(a.Result, operation)
		if a.Repeat != "" || a.MayHaveRun || a.Checking || a.Effect == record.EffectUnknown {
			r.say("Countersign: " + a.Next)
		}
	case a.Effect == record.Confirmed:
		r = notice(done, "%s There is no result to show.", a.Next)
	case !a.State.Over():
		r = notice(notDoneYet, "%s\nDo not call this tool again for it, and do not report it as done. Call the tool %s with {\"id\":%q} to get the result.", a.Next, wire.WaitTool, a.ID)
		if a.State.Waiting() {
			r.say("It runs once it is approved, even if you stop waiting. If it is no longer wanted, call " + wire.WithdrawTool + " with that id.")
		}
		approval := documentOf(a).Approval
		for _, ask := range approval.Asks {
			r.say("It needs approval because: " + ask.Reason)
		}
		for _, warning := range approval.Warnings {
			r.say("Its approvers are warned: " + warning)
		}
	case a.State == record.Unknown, a.MayHaveRun:
		r = notice(mayHaveRun, "%s (Action %s, state %s.)", a.Next, a.ID, a.State)
	case a.State == record.Denied:
		r = notice(denied, "%s", a.Next)
	default:
		r = notice(notRun, "%s (Action %s, state %s.)", a.Next, a.ID, a.State)
	}
	if a.Checking {
		r.say(fmt.Sprintf("Call the tool %s with {\"id\":%q} to learn its effect.", wire.WaitTool, a.ID))
	}
	if a.Observation.Effect != "" {
		r.Meta[ownMeta+"effect"] = a.Effect
	}
	if a.MayHaveRun {
		r.Meta[ownMeta+"may_have_run"] = true
	}
	return r.about(a.ID, a.State)
}

// A document is what answers need of a digested action.
type document struct {
	Operation string            `json:"operation"`
	Approval  envelope.Approval `json:"approval"`
}

func documentOf(a *wire.Action) (d document) {
	_ = json.Unmarshal(a.Document, &d) // the gate ends an action that it cannot read
	return d
}

func targetsAnswer(stored jsontext.Value, operation string) *result {
	read := readExchange
	if operation == mcpCall {
		read = readToolResult
	}
	r := &result{Content: []jsontext.Value{}}
	r.Meta = sdk.Meta{}
	if err := read(stored, r); err != nil {
		return notice(ran, "The target answered, but the answer cannot be shown (%v). Do not call again just to see it.", err)
	}
	return r
}

// readToolResult passes on an upstream's result, but not what it says of itself
// as a server, or in this door's name.
func readToolResult(stored jsontext.Value, r *result) error {
	var upstream struct {
		Content           []jsontext.Value `json:"content"`
		StructuredContent jsontext.Value   `json:"structuredContent"`
		IsError           bool             `json:"isError"`
		Meta              object           `json:"_meta"`
		Truncated         jsontext.Value   `json:"truncated"`
	}
	err := json.Unmarshal(stored, &upstream)
	if err == nil && slices.ContainsFunc(upstream.Content, isNoBlock) {
		return errors.New("its content is malformed")
	}
	// A client throws away a success that lacks what the output schema promises, and the model would call again.
	if upstream.Truncated.Kind() == 't' && upstream.StructuredContent == nil {
		ending := "succeeded"
		if upstream.IsError {
			ending = "reported an error"
		}
		*r, upstream.IsError = *notice(ran, "The tool %s, but its answer cannot be shown in full.", ending), true
	}
	r.Content, r.StructuredContent, r.IsError = append(r.Content, upstream.Content...), upstream.StructuredContent, upstream.IsError
	for key, value := range upstream.Meta {
		if !strings.HasPrefix(key, ownMeta) && key != sdk.MetaKeyServerInfo {
			r.Meta[key] = value
		}
	}
	return err
}

func isNoBlock(block jsontext.Value) bool {
	var head struct {
		Type string `json:"type"`
	}
	return json.Unmarshal(block, &head) != nil || head.Type == ""
}

// readExchange gives the result of an HTTP request or a command as the API has it.
func readExchange(stored jsontext.Value, r *result) error {
	var ending struct {
		Status   int    `json:"status"`
		ExitCode uint32 `json:"exit_code"`
		Signal   string `json:"signal"`
	}
	err := json.Unmarshal(stored, &ending)
	r.say(string(stored))
	r.StructuredContent, r.IsError = stored, ending.Status >= 400 || ending.ExitCode != 0 || ending.Signal != ""
	return err
}
