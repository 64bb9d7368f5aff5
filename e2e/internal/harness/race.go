//go:build race

package harness

var buildFlags = []string{"-race"}

// Race is set if the sidecar has the race detector, which makes it many times slower.
const Race = true
