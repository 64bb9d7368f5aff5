package features

import (
	"encoding/json/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools/sshtest"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// Each action logs in anew, so the smallest one is the time of a login.
func BenchmarkSSH(b *testing.B) {
	key := sshtest.NewKey(b, ssh.KeyAlgoED25519)
	host, s := sshtest.Start(b, sshtest.Options{AuthorizedKey: key.Public}), newStage(b)
	s.write(b, "ssh.key", key.Private)
	s.config.Targets["host"] = &rig.Target{SSH: &rig.SSH{
		Address: host.Address, User: host.User, HostKey: host.HostKey, Auth: map[string]string{"key": "file:./ssh.key"},
	}}
	s.config.Limits["result"] = "10MiB"
	s.start(b)
	time := func(name string, a arguments, want string) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				action, err := s.propose(b.Context(), "host", a, record.Executed)
				check(b, err)
				var result struct {
					Stdout string `json:"stdout"`
				}
				if check(b, json.Unmarshal(action.Result, &result)); strings.TrimSpace(result.Stdout) != want {
					b.Fatalf("the result is %.200s", action.Result)
				}
			}
		})
	}
	for _, z := range sizes {
		text := z.document()
		s.write(b, z.name, text)
		time("stdin_"+z.name, arguments{Argv: []string{"wc", "-c"}, Stdin: text}, strconv.Itoa(len(text)))
		time("stdout_"+z.name, arguments{Argv: []string{"cat", filepath.Join(s.dir, z.name)}}, text)
	}
}
