package mcp

import (
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const (
	httpRequest = "http.request"
	sshExec     = "ssh.exec"
	mcpCall     = "mcp.call"
)

const idSchema = `{"type": "object", "required": ["id"], "additionalProperties": false, "properties": {
	"id": {"type": "string", "description": "The action's id, from the answer that said NOT DONE YET."}}}`

var waitDefinition = definition{
	Name: wire.WaitTool, Title: "Wait for a held call", InputSchema: jsontext.Value(idSchema),
	Description: "Wait for a tool call that answered NOT DONE YET, and get that call's own result. It never runs anything twice. " +
		"People may take minutes to decide: if it answers NOT DONE YET again, call it again.",
	Annotations: &annotations{ReadOnly: new(true), OpenWorld: new(false)},
}

var withdrawDefinition = definition{
	Name: wire.WithdrawTool, Title: "Withdraw a held call", InputSchema: jsontext.Value(idSchema),
	Description: "Take back a tool call that answered NOT DONE YET and is no longer wanted. " +
		"Unless you withdraw it, it runs when a person approves it, even if you have stopped waiting.",
	Annotations: &annotations{Destructive: new(false), Idempotent: new(true), OpenWorld: new(false)},
}

// targetTools describes, by operation, the one tool of a target that lists none itself.
var targetTools = map[string]func(envelope.Target) definition{
	httpRequest: func(t envelope.Target) definition {
		return definition{
			Name: "request", Title: "HTTP request to " + t.Name, InputSchema: jsontext.Value(httpSchema),
			Description: fmt.Sprintf("Send one HTTP request to %s, at %s%s. Credentials are added for you: send none. "+
				"Returns the status, headers and body; redirects are not followed. A person may have to approve it first.", t.Name, t.Address, labels(t)),
		}
	},
	sshExec: func(t envelope.Target) definition {
		return definition{
			Name: "exec", Title: "Command on " + t.Name, InputSchema: jsontext.Value(sshSchema),
			Description: fmt.Sprintf("Run one command on the host %s%s over SSH, as the user %s, with no terminal. "+
				"Returns the exit code, stdout and stderr. A person may have to approve it first.", t.Name, labels(t), t.User),
		}
	},
}

func labels(t envelope.Target) string {
	if len(t.Labels) == 0 {
		return ""
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(t.Labels)) {
		pairs = append(pairs, name+": "+t.Labels[name])
	}
	return " (" + strings.Join(pairs, ", ") + ")"
}

const httpSchema = `{"type": "object", "required": ["method", "path"], "additionalProperties": false, "properties": {
	"method": {"type": "string", "description": "Such as GET, POST, PUT, PATCH or DELETE."},
	"path": {"type": "string", "description": "The path below the address, with its query, percent-encoded: /v1/items?limit=3"},
	"headers": {"type": "object", "additionalProperties": {"type": "string"}, "description": "Set content-type when there is a body."},
	"body": {"type": "string", "description": "The exact text to send. JSON goes here as a string."},
	"body_base64": {"type": "string", "description": "A binary body, in place of body."}}}`

const sshSchema = `{"type": "object", "required": ["argv"], "additionalProperties": false, "properties": {
	"argv": {"type": "array", "minItems": 1, "items": {"type": "string"},
		"description": "The program and its arguments, one to an element: [\"ls\", \"-l\", \"/srv\"]. Each arrives as written: no quoting, pipes, globs or variables."},
	"stdin": {"type": "string", "description": "Text for standard input."},
	"stdin_base64": {"type": "string", "description": "Binary input, in place of stdin."}}}`
