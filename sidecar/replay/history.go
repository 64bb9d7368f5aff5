package replay

import (
	"bytes"
	"encoding/json/v2"
	"sync"

	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const mostVersions = 256

// A History keeps the latest policies whose source is in the export that is written to it.
// One goroutine may write while others replay.
type History struct {
	line []byte

	mu       sync.RWMutex
	versions map[string]func() *version
	order    []string
}

// A version is a policy, with what is slow to ask of it.
type version struct {
	*policy.Policy
	guards      bool
	resultRules string
}

func versionOf(p *policy.Policy) *version { return &version{p, p.Guards(), p.ResultRules()} }

// Write never fails: a damaged line is for the reader of the actions to report.
func (h *History) Write(text []byte) (int, error) {
	for part := range bytes.Lines(text) {
		if len(h.line) < audit.LongestLine {
			h.line = append(h.line, part...)
		}
		if part[len(part)-1] == '\n' {
			h.note(h.line)
			h.line = h.line[:0]
		}
	}
	return len(text), nil
}

func (h *History) note(text []byte) {
	var line struct {
		Record record.Event `json:"record"`
	}
	var data struct {
		Files []audit.PolicyFile `json:"files"`
	}
	if !bytes.Contains(text, []byte(`"files"`)) || json.Unmarshal(text, &line) != nil || json.Unmarshal(line.Record.Data, &data) != nil || data.Files == nil {
		return
	}
	id := line.Record.Detail
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.versions == nil {
		h.versions = map[string]func() *version{}
	}
	if h.versions[id] != nil {
		return
	}
	if h.order = append(h.order, id); len(h.order) > mostVersions {
		delete(h.versions, h.order[0])
		h.order = h.order[1:]
	}
	h.versions[id] = sync.OnceValue(func() *version {
		var sources []policy.Source
		for _, file := range data.Files {
			sources = append(sources, policy.Source{Name: file.Name, Text: append([]byte(file.Text), file.Bytes...)})
		}
		if p, err := policy.Compile(id, sources); err == nil && p.ID() == id {
			return versionOf(p)
		}
		return nil
	})
}

// find returns nil unless a source that was seen has this id, and loads.
func (h *History) find(id string) *version {
	h.mu.RLock()
	load := h.versions[id]
	h.mu.RUnlock()
	if load == nil {
		return nil
	}
	return load()
}
