package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
)

var noCommit, commitA, commitB = strings.Repeat("0", 40), strings.Repeat("a", 40), strings.Repeat("b", 40)

func pktLine(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }

func gitPush(body string) harness.Proposal {
	return harness.Request(http.MethodPost, "/r.git/git-receive-pack").With("application/x-git-receive-pack-request", body)
}

func TestProxyShowsAPushsRefs(t *testing.T) {
	t.Parallel()
	s, sdk := proxyUnder(t, `allow contains "own branches" if {
	input.arguments.git.service == "git-receive-pack"
	every ref in input.arguments.git.refs { startswith(ref.name, "refs/heads/bot/") }
}`)
	own := pktLine(noCommit + " " + commitA + " refs/heads/bot/fix\x00 report-status")
	sdk.send(gitPush("0000")).ran()
	sdk.send(gitPush(own + "0000PACK\xff")).ran()

	more := own + pktLine(commitA+" "+commitB+" refs/heads/main") + pktLine(commitB+" "+noCommit+" refs/tags/v1")
	equal(t, "the refs on the card", cardField(sdk.send(gitPush(more+"0000PACK\xff")).waits().action(), "Refs pushed"),
		"create refs/heads/bot/fix at "+commitA+"\nmove refs/heads/main from "+commitA+" to "+commitB+"\ndelete refs/tags/v1, which is at "+commitB)
	sdk.send(gitPush(own)).waits().says("cannot tell which refs")
	s.Target.Received(2)
}
