package e2e

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
)

var noCommit, commitA, commitB = strings.Repeat("0", 40), strings.Repeat("a", 40), strings.Repeat("b", 40)

func pktLine(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }

func gitPush(body string) harness.Proposal {
	return harness.Request(http.MethodPost, "/r.git/git-receive-pack").With("application/x-git-receive-pack-request", body)
}
