package mcp

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/internal/suggest"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A tool is one thing that a target can be asked.
type tool struct {
	target, operation string
	// definition has the tool's own name.
	definition definition
}

// offered returns the tools of every target, but for those that clients would choke on.
func offered(targets Targets, log *slog.Logger) []*tool {
	var tools []*tool
	for _, offer := range targets.Offers() {
		if describe := targetTools[offer.Operation]; describe != nil {
			tools = append(tools, &tool{offer.Target.Name, offer.Operation, describe(offer.Target)})
		}
	}
	var target string
	var compiled int
	for _, upstream := range targets.Tools() {
		if upstream.Target != target {
			target, compiled = upstream.Target, 0
		}
		definition, err := readDefinition(upstream.Definition, &compiled)
		if err != nil {
			log.Warn("a tool is not offered, because its definition is malformed", "target", upstream.Target, "tool", upstream.Name, "error", err)
			continue
		}
		tools = append(tools, &tool{upstream.Target, mcpCall, definition})
	}
	return tools
}

// A catalog is what an endpoint offers at one time. It never changes.
type catalog struct {
	tools       map[string]*tool
	definitions []jsontext.Value
	// down are the endpoint's targets that have no tool. A plain name of theirs has the prefix given.
	down map[string]string
	// replaced closes when the endpoint has another.
	replaced chan struct{}
}

// newCatalog offers the tools of one target under their own names, or with "" those of all.
func newCatalog(tools []*tool, only string) *catalog {
	c := &catalog{tools: make(map[string]*tool), replaced: make(chan struct{})}
	list := func(d definition) {
		encoded, _ := json.Marshal(&d, json.Deterministic(true)) // every part of it was read as JSON
		c.definitions = append(c.definitions, encoded)
	}
	for _, t := range tools {
		d := t.definition
		if only != "" && only != t.target {
			continue
		}
		if only == "" || !acceptable.MatchString(d.Name) || d.Name == wire.WaitTool || d.Name == wire.WithdrawTool {
			d.Name = qualifiedName(t.target, d.Name)
		}
		if c.tools[d.Name] == nil {
			c.tools[d.Name] = t
			list(d)
		}
	}
	list(waitDefinition)
	list(withdrawDefinition)
	return c
}

// noteDown finds the targets, among those that the catalog is for, of which it has no tool.
func (c *catalog) noteDown(offers []executors.Offer, only string) *catalog {
	c.down = make(map[string]string)
	for _, offer := range offers {
		if name := offer.Target.Name; only == "" {
			c.down[name] = name + separator
		} else if name == only {
			c.down[name] = ""
		}
	}
	for _, t := range c.tools {
		delete(c.down, t.target)
	}
	return c
}

// advise says what to do about a name that is not in the catalog.
func (c *catalog) advise(name string) string {
	for target, prefix := range c.down {
		if strings.HasPrefix(name, prefix) {
			return "the server of " + target + " is down or has no tools: try later, or tell your user that the operator can run countersign doctor"
		}
	}
	names := slices.Sorted(maps.Keys(c.tools))
	for _, qualified := range names {
		if c.tools[qualified].definition.Name == name {
			return fmt.Sprintf("did you mean %q?", qualified)
		}
	}
	return fmt.Sprintf("list the tools again, or %.500s", suggest.Hint(name, names))
}

func (c *catalog) equal(other *catalog) bool {
	return slices.EqualFunc(c.definitions, other.definitions, func(a, b jsontext.Value) bool { return bytes.Equal(a, b) })
}

const (
	separator = "__"
	// longestName leaves a client room to put "mcp__countersign__" before it, within models' limit of 64.
	longestName = 46
	hashLength  = 10
)

var (
	// acceptable is a name as the protocol recommends it.
	acceptable = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)
	// portable is a name as every model's API takes it.
	portable = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)
	// gaps are what a shortened name has one underscore for.
	gaps = regexp.MustCompile(`[^A-Za-z0-9-]+`)
)

// qualifiedName depends on nothing but its arguments, so no name moves when other
// tools come and go. A plain name splits at its first separator; any other has
// no separator, and ends in a hash.
func qualifiedName(target, tool string) string {
	name := target + separator + tool
	if len(name) <= longestName && portable.MatchString(name) && strings.Index(name, separator) == len(target) {
		return name
	}
	stem := gaps.ReplaceAllString(name, "_")
	if !portable.MatchString(stem) {
		stem = "t" + stem
	}
	stem = strings.TrimSuffix(stem[:min(len(stem), longestName-hashLength-1)], "_")
	hash := sha256.Sum256([]byte(target + "\x00" + tool))
	return stem + "_" + hex.EncodeToString(hash[:])[:hashLength]
}
