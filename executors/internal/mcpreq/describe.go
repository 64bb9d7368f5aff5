package mcpreq

import (
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// Describe shows all that an action sends. It leaves out what the server says
// about the tool, which could talk an approver into anything.
func Describe(a *envelope.Action, payload []byte) (protocol.Description, error) {
	var d digested
	if err := protocol.Decode(a.Arguments, &d, example); err != nil {
		return protocol.Description{}, err
	}
	if protocol.Bind(payload) != d.JSON {
		return protocol.Description{}, protocol.ErrOtherPayload
	}
	return protocol.Description{Headline: d.Tool, Fields: []protocol.Field{
		{Name: "Tool", Value: d.Tool}, {Name: "Arguments", Value: string(payload)},
	}}, nil
}

// ToolOf returns the name of the tool that an action calls, or "".
func ToolOf(a *envelope.Action) string {
	var d digested
	if protocol.Decode(a.Arguments, &d, example) != nil {
		return ""
	}
	return d.Tool
}
