package ledger

import "sync"

// watchers implements [Ledger.Watch]. The zero value is ready.
type watchers struct {
	mu    sync.Mutex
	byKey map[string]map[chan struct{}]struct{}
}

func (w *watchers) Watch(key string) (<-chan struct{}, func()) {
	changed := make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byKey == nil {
		w.byKey = make(map[string]map[chan struct{}]struct{})
	}
	if w.byKey[key] == nil {
		w.byKey[key] = make(map[chan struct{}]struct{})
	}
	w.byKey[key][changed] = struct{}{}
	return changed, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.byKey[key], changed)
		if len(w.byKey[key]) == 0 {
			delete(w.byKey, key)
		}
	}
}

func (w *watchers) signal(key string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for changed := range w.byKey[key] {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}
