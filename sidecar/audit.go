package sidecar

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

// auditing keeps the audit logs. It outlasts the drain, so that the last outcomes are sealed.
type auditing struct {
	notary  *audit.Notary
	journal *audit.Journal

	ctx     context.Context
	running sync.WaitGroup
}

func (s *Sidecar) openAudit(key ed25519.PrivateKey) error {
	c := s.config
	var trusted []ed25519.PublicKey
	for _, other := range c.TrustedKeys {
		trusted = append(trusted, other.Key)
	}
	notary, err := audit.NewNotary(key, trusted...)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // an event can do without
	ctx, stop := context.WithCancel(context.Background())
	s.audit = &auditing{notary: notary, journal: &audit.Journal{Ledger: s.ledgerOf(c.Name), By: cmp.Or(c.Replica, host), Log: s.log}, ctx: ctx}
	s.closers = append(s.closers, func() error { stop(); s.audit.running.Wait(); return nil })
	return nil
}

// startAudit records the config and the policy before any action can rely on them.
func (s *Sidecar) startAudit(ctx context.Context) error {
	summary, err := s.configSummary()
	if err != nil {
		return err
	}
	a := s.audit
	a.journal.Config(ctx, summary)
	if s.policy != nil {
		recordPolicy(ctx, a.journal, s.policy.inForce)
	}
	a.running.Go(func() { a.journal.Run(a.ctx) })
	s.keepLog(s.config.Name, s.options.Ledger)
	return nil
}

// keepLog seals a deployment's claims, and archives them if there is a folder for that.
func (s *Sidecar) keepLog(deployment string, store ledger.Ledger) {
	a, c := s.audit, s.config
	retain, shared, log := 50_000, c.Redis != nil, s.log.With("deployment", deployment)
	if c.Audit.Backlog > 0 {
		retain = max(1, min(retain, c.Audit.Backlog/8))
	}
	sealer := &audit.Sealer{Ledger: store, Deployment: deployment, Notary: a.notary, Shared: shared, Page: min(retain, audit.MostInSeal), Log: log}
	sealing, sealed := context.WithCancel(context.Background())
	a.running.Go(func() { defer sealed(); sealer.Run(a.ctx) })
	if c.Audit.Archive != "" {
		archiver := &audit.Archiver{Ledger: store, Dir: filepath.Join(c.Audit.Archive, deployment), Retain: retain, Shared: shared, Log: log}
		a.running.Go(func() { archiver.Run(sealing) })
	}
}

func recordPolicy(ctx context.Context, journal *audit.Journal, p *policy.Policy) {
	var files []audit.PolicyFile
	for _, source := range p.Sources() {
		files = append(files, audit.NewPolicyFile(source.Name, source.Text))
	}
	journal.Policy(ctx, p.ID(), files)
}

// configSummary copies named fields only, so that a new secret cannot slip in.
// It leaves out what differs between replicas.
func (s *Sidecar) configSummary() (jsontext.Value, error) {
	type person struct {
		Token bool   `json:"token"`
		Slack string `json:"slack,omitempty"`
	}
	type group struct {
		Members    []string `json:"members"`
		SlackGroup string   `json:"slack_group,omitempty"`
		Channel    string   `json:"channel,omitempty"`
	}
	c, t := s.config, s.config.Times
	summary := struct {
		SigningKey  string              `json:"signing_key"`
		TrustedKeys map[string][]string `json:"trusted_keys"`
		Owners      map[string]string   `json:"agents"`
		People      map[string]person   `json:"people"`
		Groups      map[string]group    `json:"groups"`
		Targets     []envelope.Target   `json:"targets"`
		Slack       bool                `json:"slack"`
		Limits      map[string]int      `json:"limits"`
		Times       map[string]string   `json:"times"`
	}{
		SigningKey: s.options.Keys.SignerID(), Slack: c.Slack != nil,
		TrustedKeys: map[string][]string{}, People: map[string]person{}, Groups: map[string]group{},
		Limits: map[string]int{"payload": c.Limits.Payload, "json_depth": c.Limits.JSONDepth, "result": c.Limits.Result, "open_cards": c.Limits.OpenCards},
		Times:  map[string]string{"decide": t.Decide.String(), "run": t.Run.String(), "denial": t.Denial.String(), "doubt": t.Doubt.String(), "keep": t.Keep.String()},
	}
	uses := map[string]envelope.Trust{"propose": envelope.Propose, "approve": envelope.Approve}
	for _, key := range c.TrustedKeys {
		for _, use := range slices.Sorted(maps.Keys(uses)) {
			if id := envelope.KeyID(key.Key); key.Trust&uses[use] != 0 {
				summary.TrustedKeys[id] = append(summary.TrustedKeys[id], use)
			}
		}
	}
	for name, p := range c.People {
		summary.People[name] = person{p.Token.Reveal() != "", p.Slack}
	}
	for name, g := range c.Groups {
		summary.Groups[name] = group{g.Members, g.SlackGroup, g.Channel}
	}
	if runner := s.options.Runner; runner != nil {
		summary.Owners = runner.Owners
		for _, offer := range runner.Boundary.Offers() {
			summary.Targets = append(summary.Targets, offer.Target)
		}
	}
	return json.Marshal(&summary, json.Deterministic(true))
}
