//go:build !race

package harness

var buildFlags []string

// Race is set if the sidecar has the race detector, which makes it many times slower.
const Race = false
