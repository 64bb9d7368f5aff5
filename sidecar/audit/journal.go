package audit

import (
	"context"
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const (
	policyKind, policyErrorKind, configKind = "policy", "policy_error", "config"

	lastPolicyKey, lastConfigKey = "audit/policy", "audit/config"
)

// A Journal records which policy and config an instance holds, whenever that
// differs from what was last recorded. What the ledger cannot take now, it takes later.
type Journal struct {
	Ledger ledger.Ledger
	// By names the machine.
	By  string
	Log *slog.Logger

	mu      sync.Mutex
	waiting []fact
	// standing facts are offered again to a ledger that may have lost them.
	standing    map[string]fact
	incarnation string
}

type fact struct {
	key   string
	event record.Event
	// files are recorded once for each policy.
	files []PolicyFile
}

// A PolicyFile is one source of a policy. It has Text, or Bytes if it is not UTF-8.
type PolicyFile struct {
	Name  string `json:"name"`
	Text  string `json:"text,omitempty"`
	Bytes []byte `json:"base64,omitempty"`
}

// NewPolicyFile keeps content exactly, so that the policy's id can be recomputed.
func NewPolicyFile(name string, content []byte) PolicyFile {
	if utf8.Valid(content) {
		return PolicyFile{Name: name, Text: string(content)}
	}
	return PolicyFile{Name: name, Bytes: content}
}

// Policy records that a policy is coming into force.
func (j *Journal) Policy(ctx context.Context, id string, files []PolicyFile) {
	j.add(ctx, fact{lastPolicyKey, record.Event{Kind: policyKind, Detail: id}, files})
}

// PolicyError records that a policy did not load.
func (j *Journal) PolicyError(ctx context.Context, why error) {
	j.add(ctx, fact{key: lastPolicyKey, event: record.Event{Kind: policyErrorKind, Detail: why.Error()}})
}

// Config records a summary of the config, which must hold no secret.
func (j *Journal) Config(ctx context.Context, summary jsontext.Value) {
	j.add(ctx, fact{key: lastConfigKey, event: record.Event{Kind: configKind, Data: summary}})
}

func (j *Journal) add(ctx context.Context, f fact) {
	f.event.At, f.event.By = envelope.At(time.Now()), j.By
	j.mu.Lock()
	behind := len(j.waiting) > 0
	j.waiting = append(j.waiting, f)
	j.mu.Unlock()
	if !behind {
		_, _ = j.step(ctx) // Run tries again
	}
}

// Run records what is waiting, until ctx ends.
func (j *Journal) Run(ctx context.Context) {
	repeat(ctx, j.Log, "a change of policy or config cannot be recorded", j.step)
}

func (j *Journal) step(ctx context.Context) (more bool, _ error) {
	incarnation, err := j.Ledger.Incarnation(ctx)
	if err != nil {
		return false, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if incarnation != j.incarnation {
		for _, f := range j.standing {
			j.waiting = append([]fact{f}, j.waiting...)
		}
		j.incarnation, j.standing = incarnation, make(map[string]fact)
	}
	for ; len(j.waiting) > 0; j.waiting = j.waiting[1:] {
		f := j.waiting[0]
		if err := j.record(ctx, f); err != nil {
			return false, err
		}
		if f.event.Kind != policyErrorKind && f.event.Kind != configErrorKind {
			j.standing[f.key] = f
		}
	}
	return false, nil
}

func (j *Journal) record(ctx context.Context, f fact) error {
	sum := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %q %s", f.event.Kind, f.event.Detail, f.event.Data)))
	last, err := j.Ledger.Get(ctx, f.key)
	if err != nil || string(last.Value) == sum {
		return err
	}
	batch := ledger.NewBatch()
	batch.Require(f.key, last.Version)
	batch.Put(f.key, []byte(sum), stateLife)
	if f.files != nil {
		key := lastPolicyKey + "/" + f.event.Detail
		seen, err := j.Ledger.Get(ctx, key)
		if err == nil && seen.Version == ledger.Absent {
			batch.Put(key, []byte(sum), stateLife)
			f.event.Data, err = json.Marshal(map[string][]PolicyFile{"files": f.files}, jsontext.AllowInvalidUTF8(true))
		}
		if err != nil {
			return err
		}
		if len(f.event.Data) > longestContent {
			j.Log.Warn("the policy is too large for the audit log, which records only its id", "policy", f.event.Detail)
			f.event.Data = nil
		}
	}
	if err := f.event.AppendTo(batch); err != nil {
		return err
	}
	return j.Ledger.Commit(ctx, batch)
}
