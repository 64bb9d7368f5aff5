package main

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"net/http/httptrace"
	"os"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

type proposeCmd struct {
	Target string `arg:"" help:"A target's name in the sidecar's config."`
	Method string `arg:"" optional:"" help:"The HTTP method."`
	Path   string `arg:"" optional:"" help:"The path, with its query."`

	requestFlags
	When record.Run    `name:"run" enum:"on_approval,on_request" default:"on_approval" help:"Run it once approved (on_approval), or only while you wait for it (on_request)."`
	Wait time.Duration `default:"25s" help:"How long to wait for people."`
	proposalFlags
	agentFlags
}

type requestFlags struct {
	Header    []string `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A header to send. May be repeated."`
	Data      string   `short:"d" placeholder:"BODY" help:"The body, byte for byte: text, @FILE, or @- for stdin. Without a content-type, text that is not JSON goes as a form."`
	Arguments string   `placeholder:"JSON" help:"The raw arguments, in place of method and path: JSON, @FILE or @-."`
}

const defaultTask = "cli"

type proposalFlags struct {
	Task   string `env:"COUNTERSIGN_TASK" placeholder:"ID" help:"The task that the action is part of; by default cli."`
	Reason string `placeholder:"TEXT" help:"Why, for the approvers to read."`
	Key    string `placeholder:"KEY" help:"An idempotency key: a repeat with it returns the same action."`
}

func (*proposeCmd) Help() string {
	return `The result's body goes to stdout, and the action's state to stderr. For example:

	countersign propose payments GET /v1/balance
	countersign propose payments POST /v1/refunds -d @refund.json --wait 10m
	countersign propose files --arguments '{"tool":"read_text_file","json":{"path":"/srv/notes.txt"}}'

` + outcomeHelp
}

func (c *proposeCmd) Run(ctx context.Context, u *ui) error {
	if c.Wait < 0 {
		return misuse("give 0 to return at once", "--wait cannot be negative")
	}
	arguments, err := c.arguments(ctx, c.Method, c.Path, c.command("propose", c.Target, "GET", "/v1/balance"))
	if err != nil {
		return err
	}
	if err := requireText(c.Target, c.Task, c.Reason); err != nil {
		return err
	}
	a, err := c.connect()
	if err != nil {
		return err
	}
	action, err := c.send(ctx, u, a, &wire.Proposal{TaskID: cmp.Or(c.Task, defaultTask), Target: c.Target, Arguments: arguments, Reason: c.Reason, Run: c.When})
	if err != nil {
		return err
	}
	return a.follow(ctx, u, action, time.Now().Add(c.Wait))
}

func noteWhyHeld(u *ui, action *wire.Action) {
	var document struct {
		Approval envelope.Approval `json:"approval"`
	}
	// The outcome is good without it, so a failure here is not reported.
	if json.Unmarshal(action.Document, &document) != nil {
		return
	}
	for _, ask := range document.Approval.Asks {
		u.note("held for %d of group %s: %s", ask.Quorum, ask.Group, ask.Reason)
	}
	for _, warning := range document.Approval.Warnings {
		u.note("warning: %s", warning)
	}
}

// send does not wait for people, so that the id is known before anything can interrupt the wait.
func (c proposalFlags) send(ctx context.Context, u *ui, a *agent, p *wire.Proposal) (*wire.Action, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	action, err := a.Propose(httptrace.WithClientTrace(ctx, trace), p, c.Key, 0)
	if err == nil && action.State == record.Pending && !u.json {
		noteWhyHeld(u, action)
		if isTerminal(os.Stderr) {
			u.note("A person reviews it with: %s", a.configFlag.command("show", action.ID))
		}
	}
	if err == nil || turnedDown(err) || !connected.Load() {
		return action, a.explain(err)
	}
	hint := "before you propose it again, check the target or have an operator look for it with: " +
		a.configFlag.command("list", "--all") + " (with --key, a repeat is always safe)"
	if c.Key != "" {
		hint = "run the same command again: with the same --key it returns that action, and does not run it twice"
	}
	return nil, fail(exitMayHaveRun, codeNoAnswer, hint, "the proposal may have been received, and may have run: %v", cause(err))
}

type httpArguments struct {
	Method     string              `json:"method"`
	Path       string              `json:"path"`
	Headers    map[string][]string `json:"headers,omitempty"`
	Body       string              `json:"body,omitempty"`
	BodyBase64 []byte              `json:"body_base64,omitempty"`
}

func (c requestFlags) arguments(ctx context.Context, method, path, example string) (jsontext.Value, error) {
	switch {
	case c.Arguments != "" && (method != "" || c.Data != "" || len(c.Header) > 0):
		return nil, misuse("put them into the JSON, or leave out --arguments", "--arguments takes the place of METHOD, PATH, -H and -d")
	case c.Arguments != "":
		return c.rawArguments(ctx)
	case path == "":
		return nil, misuse("for example: "+example, "give a METHOD and a PATH, or --arguments")
	}
	if err := requireText(append([]string{method, path}, c.Header...)...); err != nil {
		return nil, err
	}
	arguments := httpArguments{Method: method, Path: path, Headers: map[string][]string{}}
	for i, header := range c.Header {
		name, value, found := strings.Cut(header, ":")
		if !found {
			return nil, misuse("write -H 'name: value'", "header %d has no colon", i+1)
		}
		name = strings.ToLower(name)
		arguments.Headers[name] = append(arguments.Headers[name], strings.Trim(value, " \t"))
	}
	body, err := readValue(ctx, c.Data)
	if err != nil {
		return nil, err
	}
	// In a JSON string a control character takes six bytes, which the sidecar's limit does not allow for.
	if text := string(body); utf8.Valid(body) && !strings.ContainsFunc(text, isBinary) {
		arguments.Body = text
		if arguments.Headers["content-type"] == nil && defaultsToForm(body) {
			arguments.Headers["content-type"] = []string{"application/x-www-form-urlencoded"}
		}
	} else {
		arguments.BodyBase64 = body
	}
	return json.Marshal(arguments)
}

// defaultsToForm follows curl, but leaves what opens as JSON to the sidecar, which says what is wrong with it.
func defaultsToForm(body []byte) bool {
	kind := jsontext.Value(body).Kind()
	return len(body) > 0 && kind != '{' && kind != '['
}

func isBinary(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }

func (c requestFlags) rawArguments(ctx context.Context) (jsontext.Value, error) {
	text, err := readValue(ctx, c.Arguments)
	if err != nil {
		return nil, err
	}
	var arguments jsontext.Value
	if err := json.Unmarshal(text, &arguments); err != nil {
		return nil, misuse(`give an object such as {"method":"GET","path":"/"}`, "--arguments: %v", strictjson.Explain(err, ""))
	}
	return arguments, nil
}

// readValue returns a flag's own bytes, those of @FILE, or for @- those of stdin.
func readValue(ctx context.Context, value string) ([]byte, error) {
	path, indirect := strings.CutPrefix(value, "@")
	if !indirect {
		return []byte(value), nil
	}
	data, err := interruptible(ctx, func() ([]byte, error) {
		if path == "-" {
			return io.ReadAll(os.Stdin)
		}
		return os.ReadFile(path)
	})
	if err != nil && ctx.Err() == nil {
		return nil, misuse("a value that starts with @ names a file, and @- is stdin", "%v", err)
	}
	return data, err
}

// requireText refuses what JSON could carry only by changing it.
func requireText(values ...string) error {
	for _, value := range values {
		if !utf8.ValidString(value) {
			return misuse("only a body or stdin may hold other bytes", "%q is not valid UTF-8", value)
		}
	}
	return nil
}
