package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"unicode"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

type mcpCmd struct {
	Target string `arg:"" optional:"" help:"Offer only this target's tools, under their own names."`
	Task   string `env:"COUNTERSIGN_TASK" placeholder:"ID" help:"The task that the calls are part of; by default a new one."`
	agentFlags
}

func (c *mcpCmd) Run(ctx context.Context, u *ui) error {
	u.json = false // stdout is the protocol's, also for an error
	if strings.ContainsFunc(c.Task, unicode.IsControl) {
		return misuse("give --task a name on one line", "the task has a control character")
	}
	a, err := c.connect()
	if err != nil {
		return err
	}
	defer a.Close()
	r := &mcpRelay{agent: a, target: c.Target, task: cmp.Or(c.Task, "mcp-"+rand.Text()[:10]), out: os.Stdout}
	return r.serve(ctx, os.Stdin)
}

// An mcpRelay carries messages between a client's pipes and the sidecar's MCP
// door. It passes their bytes on as they are, and sends no call twice.
type mcpRelay struct {
	*agent
	target, task string

	work sync.WaitGroup
	// open has a *context.CancelFunc for each request's id.
	open      sync.Map
	following sync.Once

	writing sync.Mutex
	out     io.Writer
}

// An mcpMessage is a message's bytes, and what routing needs of them.
type mcpMessage struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Name      string         `json:"name"`
		RequestID jsontext.Value `json:"requestId"`
		Meta      struct {
			Revision string `json:"io.modelcontextprotocol/protocolVersion"`
		} `json:"_meta"`
	} `json:"params"`

	raw []byte
}

// parseMCP is lenient, so that the sidecar's refusal of a message can be given its id.
func parseMCP(raw []byte) (*mcpMessage, error) {
	m := &mcpMessage{raw: raw}
	return m, json.Unmarshal(raw, m, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// serve relays until in ends. It then hangs up on what is open, so that the
// sidecar knows those answers to be lost.
func (r *mcpRelay) serve(ctx context.Context, in io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer r.work.Wait()
	defer cancel()
	lines, ended := make(chan []byte), make(chan error, 1)
	go func() {
		for reader := bufio.NewReader(in); ; {
			line, err := reader.ReadBytes('\n')
			if err != nil {
				ended <- err
				return
			}
			lines <- bytes.TrimSpace(line)
		}
	}()
	for {
		select {
		case line := <-lines:
			if len(line) > 0 {
				r.take(ctx, line)
			}
		case err := <-ended:
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

func (r *mcpRelay) take(ctx context.Context, line []byte) {
	m, err := parseMCP(line)
	switch {
	case err != nil:
		r.fail(m, jsonrpc.CodeParseError, "NOT RUN: a line must be one JSON-RPC message: "+err.Error())
	case m.Method == "notifications/cancelled":
		if cancel, found := r.open.Load(string(m.Params.RequestID)); found {
			(*cancel.(*context.CancelFunc))()
		}
	case m.Method == "notifications/initialized":
		r.following.Do(func() { r.work.Go(func() { r.follow(ctx) }) })
	case m.ID == nil, m.Method == "":
		// The door keeps no session, and asks clients nothing.
	default:
		ctx, cancel := context.WithCancel(ctx)
		r.open.Store(string(m.ID), &cancel)
		r.work.Go(func() {
			defer cancel()
			defer r.open.CompareAndDelete(string(m.ID), &cancel)
			if m.Method == "subscriptions/listen" {
				r.subscribe(ctx, m)
			} else {
				r.ask(ctx, m)
			}
		})
	}
}

func (r *mcpRelay) write(message []byte) {
	r.writing.Lock()
	defer r.writing.Unlock()
	// If the client has gone, its end of stdin closes too.
	_, _ = r.out.Write(append(bytes.TrimSpace(message), '\n'))
}
