package policy

import (
	"context"
	"os"
	"slices"
	"time"
)

const (
	pollInterval = 250 * time.Millisecond
	// An edit can keep a file's size and time, so every so many polls read it anyway.
	pollsPerRead = 20
)

// Watch follows dir until ctx ends, starting from current. Once the folder has
// been the same for two polls and differs from what was last reported, it calls
// changed with the new policy, or with the reason why there is none. A mended
// folder is reported even if its id is that of the last good policy.
func Watch(ctx context.Context, dir string, current *Policy, changed func(*Policy, error)) {
	w := watcher{dir: dir, changed: changed}
	if current != nil {
		w.reported = current.id
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			w.poll()
			// After a slow poll the next must still be a full interval away.
			ticker.Reset(pollInterval)
		}
	}
}

// A watcher names each state of the folder by its id, or by the error that
// prevents reading it.
type watcher struct {
	dir            string
	changed        func(*Policy, error)
	entries        []entry
	seen, reported string
	skipped        int
}

func (w *watcher) poll() {
	entries, err := list(w.dir)
	untouched := err == nil && slices.EqualFunc(entries, w.entries, sameEntry)
	if untouched && len(entries) > 0 && w.seen == w.reported && w.skipped < pollsPerRead {
		w.skipped++
		return
	}
	w.entries, w.skipped = entries, 0

	var sources []source
	if err == nil {
		sources, err = read(w.dir, entries)
	}
	state := idOf(sources)
	if err != nil {
		state = err.Error()
	}
	stable := state == w.seen
	w.seen = state
	if !stable || state == w.reported {
		return
	}
	w.reported = state
	if err != nil {
		w.changed(nil, err)
		return
	}
	w.changed(compile(w.dir, sources))
}

func sameEntry(a, b entry) bool {
	return a.name == b.name && os.SameFile(a.info, b.info) &&
		a.info.Size() == b.info.Size() && a.info.Mode() == b.info.Mode() && a.info.ModTime().Equal(b.info.ModTime())
}
