package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/rego"
	"github.com/countersign-dev/countersign/sidecar/client"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const (
	agent   = "bot"
	auditor = "dana"
)

// A sidecar is one way to set up the binary and to call it.
type sidecar struct {
	name string
	// proxy is set for calls behind an SDK's base URL, in place of the API.
	proxy bool
	redis bool
	// adjust, if set, changes the config.
	adjust func(*rig.Config)
}

func (c sidecar) start(ctx context.Context, s settings, t *target) (side *side, err error) {
	config := configFor(t)
	if c.adjust != nil {
		c.adjust(config)
	}
	if c.redis {
		side, err = s.onRedis(ctx, config)
	} else {
		side, err = s.sidecarSide(config)
	}
	if err == nil {
		c.enter(side)
	}
	return side, err
}

// enter points the side's load at a door.
func (c sidecar) enter(s *side) {
	s.name, s.success = c.name, []byte(`"state":"executed"`)
	s.request = func(body string) []byte { return post("/v1/actions", rig.Token(agent), proposalOf(body)) }
	if c.proxy {
		s.success = []byte(refunded)
		s.request = func(body string) []byte { return post("/proxy/payments"+refundsPath, rig.Token(agent), body) }
	}
}

func (s settings) sidecarSide(config *rig.Config) (*side, error) {
	process, at, err := s.serve(config)
	if err != nil {
		return nil, err
	}
	return &side{process: process, address: at.Agents, recorded: executedAt(at.Admin)}, nil
}

func configFor(t *target) *rig.Config {
	config := rig.NewConfig("bench")
	config.AddAgent(agent, "")
	config.SetGroup("default", auditor)
	config.SetGroup("auditors", auditor)
	config.Targets["payments"] = &rig.Target{HTTP: rig.HTTP{URL: t.url(), Auth: rig.Auth{Bearer: "env:PAYMENTS_KEY"}}}
	if t.certificate != nil {
		config.AddFile("ca.pem", t.certificate)
		config.Targets["payments"].HTTP.CA = "./ca.pem"
	}
	return config
}

// serve starts a sidecar with the starter policy and an empty ledger.
func (s settings) serve(config *rig.Config) (process *rig.Process, at rig.Addresses, err error) {
	dir, err := os.MkdirTemp(s.dir, "sidecar-")
	if err != nil {
		return nil, at, err
	}
	if err := errors.Join(os.CopyFS(filepath.Join(dir, "policy"), rego.Starter), config.Write(dir)); err != nil {
		return nil, at, err
	}
	if process, err = rig.Serve(s.binary, dir, "PAYMENTS_KEY=sk_"+rand.Text()); err != nil {
		return nil, at, err
	}
	if at, err = rig.Ready(process); err != nil {
		process.Kill()
	}
	return process, at, err
}

func proposalOf(body string) string {
	// The body is printable ASCII, which Go and JSON quote alike.
	return fmt.Sprintf(
		`{"task_id":"bench","target":"payments","arguments":{"method":"POST","path":%q,"headers":{"content-type":"application/json"},"body":%q}}`,
		refundsPath, body)
}

func executedAt(admin string) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) { return countExecuted(ctx, admin) }
}

func countExecuted(ctx context.Context, admin string) (int, error) {
	person := client.NewPerson(admin, rig.Token(auditor))
	defer person.Close()
	executed := 0
	for after := ""; ; {
		page, err := person.Claims(ctx, after)
		if err != nil || len(page.Claims) == 0 {
			return executed, err
		}
		for _, stored := range page.Claims {
			if !bytes.Contains(stored, []byte(record.Executed)) {
				continue
			}
			var claim record.Claim
			if err := json.Unmarshal(stored, &claim); err != nil {
				return 0, err
			}
			if claim.Kind == record.OutcomeClaim && claim.Result == string(record.Executed) {
				executed++
			}
		}
		after = page.After
	}
}
