package bundle

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/countersign-dev/countersign/internal/durable"
	"github.com/countersign-dev/countersign/policy"
)

// A Follower holds the last good bundle of a source. It is for one goroutine.
type Follower struct {
	source Source
	kept   string
	// ReadOnly keeps nothing, for a check beside a running sidecar.
	ReadOnly bool

	current *policy.Policy
	// floor is the highest revision accepted so far.
	floor uint64
	// etag and sum identify the last bundle that was judged, and refusal is what came of it.
	etag    string
	sum     [sha256.Size]byte
	refusal error
}

// NewFollower starts from the bundle in the file kept, which it verifies again.
// The follower is usable even with an error, which says why that bundle is not.
func NewFollower(source Source, kept string) (*Follower, error) {
	f := &Follower{source: source, kept: kept}
	if err := f.restore(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return f, fmt.Errorf("the kept bundle %s: %w", kept, err)
	}
	return f, nil
}

func (f *Follower) restore() error {
	packed, err := readFile(f.kept)
	if err != nil {
		return err
	}
	b, err := open(packed, f.source.Key, f.source.Scope)
	if err != nil {
		return err
	}
	f.floor = b.revision
	f.current, err = policy.Compile(f.kept, b.sources)
	return err
}

// Policy returns that of the last good bundle, or nil.
func (f *Follower) Policy() *policy.Policy { return f.current }

// Poll takes the source's bundle if it is good and passes vet, which may be nil.
// It returns why what the source offers is not in force.
func (f *Follower) Poll(ctx context.Context, vet func(*policy.Policy) error) error {
	if err := f.poll(ctx, vet); err != nil {
		return fmt.Errorf("the bundle %s: %w", f.source, err)
	}
	return nil
}

func (f *Follower) poll(ctx context.Context, vet func(*policy.Policy) error) error {
	packed, etag, err := f.source.fetch(ctx, f.etag)
	if errors.Is(err, errUnchanged) {
		return f.refusal
	} else if err != nil {
		return err
	}
	sum := sha256.Sum256(packed)
	if sum != f.sum {
		p, revision, refusal := f.judge(packed, vet)
		if refusal == nil {
			if err := f.keep(packed); err != nil {
				return fmt.Errorf("it cannot be kept, and is tried again: %w", err)
			}
			f.current, f.floor = p, revision
		}
		f.refusal = refusal
	}
	f.etag, f.sum = etag, sum
	return f.refusal
}

func (f *Follower) judge(packed []byte, vet func(*policy.Policy) error) (*policy.Policy, uint64, error) {
	b, err := open(packed, f.source.Key, f.source.Scope)
	if err != nil {
		return nil, 0, err
	}
	const remedy = "build the policy that you want with a higher --revision"
	if b.revision < f.floor {
		return nil, 0, fmt.Errorf("its revision %d is older than %d, which was accepted before; %s", b.revision, f.floor, remedy)
	}
	p, err := policy.Compile("", b.sources)
	switch {
	case err != nil:
	case b.revision == f.floor && f.current != nil && p.ID() != f.current.ID():
		err = fmt.Errorf("another policy was accepted as revision %d; %s", b.revision, remedy)
	case vet != nil:
		err = vet(p)
	}
	return p, b.revision, err
}

func (f *Follower) keep(packed []byte) error {
	if f.ReadOnly {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(f.kept), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(f.kept, packed)
}

// Watch polls until ctx ends, and calls changed as [policy.Watch] does. fault is what the last poll returned.
func (f *Follower) Watch(ctx context.Context, every time.Duration, fault error, vet func(*policy.Policy) error, changed func(*policy.Policy, error)) {
	state := func(err error) string {
		if err != nil {
			return err.Error()
		}
		return f.current.ID()
	}
	for reported := state(fault); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		}
		if err := f.Poll(ctx, vet); ctx.Err() == nil && state(err) != reported {
			reported = state(err)
			changed(f.current, err)
		}
	}
}
