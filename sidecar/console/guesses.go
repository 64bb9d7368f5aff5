package console

import (
	"sync"
	"time"
)

// Past freeGuesses wrong tokens in a guessWindow, every try waits for guessPause,
// so that a guesser learns nothing sooner. Refusing tries would let a flood lock
// people out, and behind a proxy or on loopback they share the flood's address.
const (
	freeGuesses = 10
	guessWindow = time.Minute
	guessPause  = 2 * time.Second
)

// guesses counts the sign-ins by token that failed or are under way.
type guesses struct {
	mu    sync.Mutex
	since time.Time
	tries int
}

// count returns the number of this try in the window.
func (g *guesses) count(now time.Time) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now.Sub(g.since).Abs() >= guessWindow {
		g.since, g.tries = now, 0
	}
	g.tries++
	return g.tries
}

// forgive takes back a try that succeeded.
func (g *guesses) forgive() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tries = max(g.tries-1, 0)
}
