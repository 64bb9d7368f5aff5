package protocol

import (
	"strings"
	"testing"
)

func TestAStrayByteHidesNoText(t *testing.T) {
	command, noise := strings.Repeat("echo one; ", 100)+"rm -rf /", strings.Repeat("\xff\x00ab", 1000)+"\xff"
	for payload, want := range map[string]string{
		"\xff" + command:          `\xFF` + command,
		`a\xFF` + "\xff":          `a\\xFF\xFF`,
		noise:                     `\[4001 binary bytes]`,
		command + noise + command: command + `\[4001 binary bytes]` + command,
	} {
		if got := Legible([]byte(payload)); got != want {
			t.Errorf("Legible(%.30q) = %.60q, want %.60q", payload, got, want)
		}
	}
}
