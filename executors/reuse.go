package executors

// Watchers returns a function that ends the calls which [Boundary.OnToolsChanged]
// has been asked for so far, for a boundary that outlasts those who asked.
func (b *Boundary) Watchers() (dismiss func()) {
	w := &b.toolWatchers
	w.mu.Lock()
	defer w.mu.Unlock()
	soFar := len(w.all)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.all = append([]func(){}, w.all[soFar:]...)
	}
}
