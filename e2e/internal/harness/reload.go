package harness

import (
	"strings"
	"syscall"
)

// Reload writes the config, and returns once the running sidecar has it in force.
func (s *Sidecar) Reload() {
	s.t.Helper()
	s.WriteConfig()
	Contains(s.t, s.HangUp(), `"msg":"config reloaded"`)
}

// HangUp sends SIGHUP, and returns the line of the log that says what came of it.
func (s *Sidecar) HangUp() string {
	s.t.Helper()
	answers := func() (lines []string) {
		for line := range strings.Lines(s.Output()) {
			if strings.Contains(line, `"on":"signal"`) && strings.HasSuffix(line, "\n") {
				lines = append(lines, line)
			}
		}
		return lines
	}
	before := len(answers())
	s.Signal(syscall.SIGHUP)
	Eventually(s.t, "the reload", func() bool { return len(answers()) > before })
	return answers()[before]
}
