package features

import (
	"testing"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// From sending a proposal until the stand-in has its card.
func BenchmarkSlackCard(b *testing.B) {
	for _, z := range []size{small, {"100KiB", 100 << 10}, sizes[1]} {
		b.Run(z.name, func(b *testing.B) {
			workspace := slacktest.New(slacktest.Options{})
			b.Cleanup(workspace.Close)
			s, body := newStage(b), z.document()
			s.config.UseSlack(workspace, rig.SocketMode, "default")
			s.start(b)
			check(b, rig.SocketMode.Connect(b.Context(), workspace, s.at))
			for b.Loop() {
				id := s.hold(b, body).ID
				check(b, rig.AwaitSlack(b.Context(), workspace, func() bool { return len(rig.FindCards(workspace, id)) > 0 }))
			}
		})
	}
}
