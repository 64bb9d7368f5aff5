package mcp

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// followUpRefusals has the door's own tools, and how a refusal of each opens.
var followUpRefusals = map[string]string{wire.WaitTool: noNews, wire.WithdrawTool: notWithdrawn}

// call answers tools/call. What the model can act on is a result; only a tool
// that is not offered is an error of the protocol.
func (d *Door) call(x *exchange, e *endpoint, name string, arguments jsontext.Value) (*result, *jsonrpc.Error) {
	v, noRoom := &x.visit, x.noRoom
	if x.apart && noRoom == nil {
		v = new(load.Visit)
		defer v.Leave()
		noRoom = d.Load.Enter(x.ctx, v, x.agent, "")
	}
	ctx, cancel := context.WithTimeout(v, longestCall)
	defer cancel()
	if len(arguments) == 0 || arguments.Kind() == 'n' {
		arguments = jsontext.Value("{}")
	}
	var answer *result
	switch {
	case noRoom != nil:
		answer = refusal(cmp.Or(followUpRefusals[name], notAccepted), d.Gate.Problem(noRoom))
	case followUpRefusals[name] != "":
		answer = d.followUp(ctx, x, name, arguments)
	default:
		t := e.catalog.Load().tools[name]
		if t == nil {
			t = d.current(ctx, e).tools[name]
		}
		if t == nil {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf(
				"NOT RUN: no tool %.128q is offered now; %s", name, e.catalog.Load().advise(name))}
		}
		answer = d.propose(ctx, x, t, arguments)
	}
	answer.revised = x.revised()
	return answer, nil
}

func (d *Door) propose(ctx context.Context, x *exchange, t *tool, arguments jsontext.Value) *result {
	if err := load.Of(ctx).Propose(); err != nil {
		return refusal(notAccepted, d.Gate.Problem(err))
	}
	if t.operation == mcpCall {
		// Joined by hand, because an encoder would respace the arguments.
		start, _ := jsontext.AppendQuote([]byte(`{"tool":`), t.definition.Name) // the name was read as JSON
		arguments = slices.Concat(start, []byte(`,"json":`), arguments, []byte("}"))
	}
	proposal := &wire.Proposal{TaskID: x.task, Target: t.target, Arguments: arguments, Run: record.OnApproval}
	action, err := d.Gate.ProposeWithin(ctx, x.agent, proposal, d.wait, d.patience)
	if err != nil {
		return unaccepted(d.Gate.Problem(err))
	}
	x.carries(action)
	return outcome(action, t.operation)
}

// followUp waits for an earlier call, or withdraws it.
func (d *Door) followUp(ctx context.Context, x *exchange, tool string, arguments jsontext.Value) *result {
	var given struct {
		ID string `json:"id"`
	}
	if err := strictjson.Unmarshal(arguments, &given, ""); err != nil {
		return refusal(noNews, wire.Invalid("%v", err))
	}
	if given.ID == "" {
		return refusal(noNews, wire.Invalid("id is required: take it from the answer that said %s", notDoneYet))
	}
	if tool == wire.WithdrawTool {
		return d.withdraw(ctx, x, given.ID)
	}
	action, err := d.Gate.Read(ctx, x.agent, given.ID, d.patience)
	if err != nil {
		return refusal(noNews, d.Gate.Problem(err))
	}
	x.carries(action)
	return outcome(action, documentOf(action).Operation)
}

func (d *Door) withdraw(ctx context.Context, x *exchange, id string) *result {
	action, err := d.Gate.Withdraw(ctx, x.agent, id)
	if err != nil {
		problem := d.Gate.Problem(err)
		answer := refusal(notWithdrawn, problem)
		if problem.State.Consumed() {
			answer.say("Call " + wire.WaitTool + " with that id to get the result.")
		}
		return answer
	}
	answer := outcome(action, documentOf(action).Operation)
	answer.IsError = action.State != record.Withdrawn || action.MayHaveRun
	return answer
}
