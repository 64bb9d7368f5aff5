package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/countersign-dev/countersign/rego"
)

// opaInput is what policy gets from the sidecar for a refund, around its body.
const opaInput = `{"input":{"task_id":"bench","actor":"bot","acting_surface":"bench/http","operation":"http.request",` +
	`"target":{"name":"payments","address":%q,"credential":"bearer env:PAYMENTS_KEY","labels":{}},` +
	`"arguments":{"method":"POST","path":"/v1/refunds","segments":["v1","refunds"],"headers":{"content-type":["application/json"]},` +
	`"query":{},"doubts":[],"json":%s}}}`

// startOPA starts OPA's own server on the starter policy. It decides, and neither sends nor records.
func startOPA(ctx context.Context, s settings, t *target) (*side, error) {
	dir := filepath.Join(s.dir, "opa")
	if err := os.CopyFS(dir, rego.Starter); err != nil {
		return nil, err
	}
	process, address, err := startServer(ctx, "opa", func(program, port string) *exec.Cmd {
		return exec.Command(program, "run", "--server", "--addr", "127.0.0.1:"+port, "--skip-version-check", "--log-level", "error", "--ignore", "*_test.rego", dir)
	})
	if err != nil {
		return nil, err
	}
	return &side{
		name: "OPA, deciding only", process: process, address: address, decidesOnly: true, success: []byte(`"allow":["small refund"]`),
		request: func(body string) []byte {
			return post("/v1/data/countersign", "none", fmt.Sprintf(opaInput, t.url(), body))
		},
	}, nil
}
