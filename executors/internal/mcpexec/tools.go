package mcpexec

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/mcpconn"
	"github.com/countersign-dev/countersign/executors/internal/mcpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

const (
	// longestListing is in bytes, over all pages.
	longestListing = 16 << 20
	mostPages      = 1000
)

// A Tool is one that a server offers.
type Tool struct {
	Name string
	// Definition is the server's object, scrubbed. It is not to be written to.
	Definition jsontext.Value

	hash    string
	mirrors []mcpconn.Mirror
}

// A listing is a server's tools at one moment. It never changes.
type listing struct {
	tools map[string]Tool
	// skipped counts the tools that are malformed or share a name.
	skipped int
	at      time.Time
}

func (l *listing) same(other *listing) bool {
	if l == nil || other == nil {
		return l == other
	}
	return maps.EqualFunc(l.tools, other.tools, func(a, b Tool) bool { return bytes.Equal(a.Definition, b.Definition) })
}

func (l *listing) check(name, hash string) error {
	switch tool, known := l.tools[name]; {
	case !known:
		return protocol.Errorf(ErrChanged, "the server no longer offers the tool %q", name)
	case tool.hash != hash:
		return protocol.Errorf(ErrChanged, "the server changed the description or a schema of the tool %q", name)
	}
	return nil
}

// Tools returns the tools by name, or none if the server is down.
func (t *Target) Tools() []Tool {
	listed := t.listed.Load()
	if listed == nil {
		return nil
	}
	var tools []Tool
	for _, name := range slices.Sorted(maps.Keys(listed.tools)) {
		tools = append(tools, listed.tools[name])
	}
	return tools
}

// Changed returns [ErrChanged] if the tools were listed since a moment, and the tool was not as digested.
func (t *Target) Changed(name, hash string, since time.Time) error {
	if listed := t.listed.Load(); listed != nil && !listed.at.Before(since) {
		return listed.check(name, hash)
	}
	return nil
}

// list asks the server for its tools, and publishes them.
func (t *Target) list(ctx context.Context, c *connection) error {
	ctx, cancel := context.WithTimeout(ctx, max(t.timeout, shortestStart))
	defer cancel()
	select {
	case c.listing <- struct{}{}:
		defer func() { <-c.listing }()
	case <-ctx.Done():
		return protocol.Errorf(protocol.ErrUnknown, "an earlier listing has not been answered")
	}
	listed, err := t.fetch(ctx, c)
	if err == nil {
		c.listed.Store(listed)
		t.publish()
	}
	return err
}

func (t *Target) fetch(ctx context.Context, c *connection) (*listing, error) {
	definitions, err := definitionsOf(ctx, c.Session)
	if err != nil {
		return nil, fmt.Errorf("tools/list: %w", err)
	}
	listed := &listing{tools: make(map[string]Tool, len(definitions)), at: t.watcher.Now()}
	seen := make(map[string]bool, len(definitions))
	for _, definition := range definitions {
		tool, valid := readTool(definition)
		if valid && !seen[tool.Name] {
			listed.tools[tool.Name] = tool
		} else {
			// Nothing says which of two tools of one name a call would reach.
			delete(listed.tools, tool.Name)
		}
		seen[tool.Name] = true
	}
	listed.skipped = len(definitions) - len(listed.tools)
	if before := c.listed.Load(); listed.skipped > 0 && (before == nil || before.skipped != listed.skipped) {
		t.watcher.Log.Warn("the MCP server lists tools that are malformed or share a name; they are not offered", "count", listed.skipped)
	}
	return listed, nil
}

// definitionsOf returns every page's tools, scrubbed.
func definitionsOf(ctx context.Context, s *mcpconn.Session) ([]jsontext.Value, error) {
	var definitions []jsontext.Value
	cursor, size := "", 0
	for range mostPages {
		answer, err := s.List(ctx, cursor)
		if err != nil {
			return nil, err
		}
		var page struct {
			Tools *[]jsontext.Value `json:"tools"`
			Next  string            `json:"nextCursor"`
		}
		if err := answer.Decode(&page); err != nil {
			return nil, err
		}
		if size += len(answer.Result); size > longestListing {
			break
		}
		if page.Tools == nil {
			return nil, errors.New("the server's answer has no list")
		}
		for _, definition := range *page.Tools {
			definitions = append(definitions, answer.Scrubber.JSON(definition))
		}
		if cursor = page.Next; cursor == "" {
			return definitions, nil
		}
	}
	return nil, fmt.Errorf("the list is longer than %d pages or %d bytes", mostPages, longestListing)
}

// readTool hashes what tells a model and an approver what the tool does.
func readTool(definition jsontext.Value) (_ Tool, valid bool) {
	var identity struct {
		Name         string         `json:"name"`
		Description  string         `json:"description"`
		InputSchema  jsontext.Value `json:"inputSchema"`
		OutputSchema jsontext.Value `json:"outputSchema,omitzero"`
	}
	err := json.Unmarshal(definition, &identity)
	tool := Tool{Name: identity.Name, Definition: definition}
	if err != nil || tool.Name == "" || len(tool.Name) > mcpreq.LongestName || identity.InputSchema.Kind() != '{' {
		return tool, false
	}
	var document jsontext.Value
	if document, err = json.Marshal(identity); err == nil {
		err = document.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false))
	}
	tool.hash = "sha256:" + envelope.PayloadOf(document).SHA256
	tool.mirrors, valid = mcpconn.MirrorsOf(identity.InputSchema)
	return tool, valid && err == nil
}
