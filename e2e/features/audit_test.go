package features

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/countersign-dev/countersign/sidecar/record"
)

// The larger log is as much as a ledger holds beside its archive.
func BenchmarkAudit(b *testing.B) {
	for _, n := range []int{10, 10_000} {
		b.Run(fmt.Sprint(n, "_actions"), func(b *testing.B) {
			s := newStage(b).start(b)
			s.fill(b, n-1, "/allowed", record.Executed)
			last, err := s.propose(b.Context(), "api", s.post("/allowed", small.document()), record.Executed)
			if check(b, err); s.calls.Load() != int64(n) {
				b.Fatalf("the target received %d calls", s.calls.Load())
			}
			s.write(b, "keys.json", (&browser{root: "http://" + s.at.Admin}).get(b, "/.well-known/jwks.json"))
			s.run(b, 0, "audit", "export", "--payloads", "-o", "export.jsonl")
			s.time(b, "export", last.ID, "audit", "export")
			s.time(b, "export_payloads", `"payload":"`, "audit", "export", "--payloads")
			s.time(b, "verify", "as they were sealed", "audit", "verify", "export.jsonl", "--key", "keys.json")
			s.time(b, "verify_signatures", "as they were sealed", "audit", "verify", "export.jsonl", "--key", "keys.json", "--signatures")
			s.time(b, "receipt", last.ID, "audit", "receipt", last.ID)
			check(b, os.CopyFS(filepath.Join(s.dir, "candidate"), os.DirFS(filepath.Join(s.dir, "policy"))))
			s.write(b, "candidate/more.rego", "package countersign\n\ndeny contains \"long\" if count(input.arguments.json.items) > 100\n")
			s.time(b, "replay", fmt.Sprint(n, " unchanged"), "policy", "replay", "candidate", "--from", "export.jsonl")
		})
	}
}
