package sidecar

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/config"
)

// auditing keeps the audit logs. It outlasts the drain, so that the last outcomes are sealed.
type auditing struct {
	journal *audit.Journal
	ctx     context.Context
	running sync.WaitGroup

	mu sync.Mutex
	// kept are the deployments whose logs are sealed, by notary, until sealing ends.
	kept        map[string]bool
	notary      *audit.Notary
	sealing     context.Context
	stopSealing context.CancelFunc
	sealers     sync.WaitGroup
}

func (s *Sidecar) openAudit() {
	c := s.config
	host, _ := os.Hostname() // an event can do without
	ctx, stop := context.WithCancel(context.Background())
	a := &auditing{journal: &audit.Journal{Ledger: s.ledgerOf(c.Name), By: cmp.Or(c.Replica, host), Log: s.log}, ctx: ctx, kept: map[string]bool{c.Name: true}}
	s.audit, s.closers = a, append(s.closers, func() error { stop(); a.running.Wait(); a.sealers.Wait(); return nil })
}

func newNotary(c *config.Config, key ed25519.PrivateKey) (*audit.Notary, error) {
	var trusted []ed25519.PublicKey
	for _, other := range c.TrustedKeys {
		trusted = append(trusted, other.Key)
	}
	return audit.NewNotary(key, trusted...)
}

func (s *Sidecar) startAudit(ctx context.Context, first *generation) error {
	if err := s.record(ctx, first); err != nil {
		return err
	}
	a := s.audit
	if first.policy != nil {
		recordPolicy(ctx, a.journal, first.policy.inForce)
	}
	a.running.Go(func() { a.journal.Run(a.ctx) })
	return nil
}

// record tells the journal of a config, before any action can rely on it.
func (s *Sidecar) record(ctx context.Context, g *generation) error {
	summary, err := g.configSummary()
	if err != nil {
		return err
	}
	s.audit.journal.Config(ctx, summary)
	return nil
}

// sealWith has every log sealed by notary from now on. A sealer takes a checkpoint by a key that it does not trust for a break.
func (s *Sidecar) sealWith(notary *audit.Notary) {
	a := s.audit
	a.mu.Lock()
	defer a.mu.Unlock()
	if notary == a.notary {
		return
	}
	if a.notary != nil {
		a.stopSealing()
		a.sealers.Wait()
	}
	a.notary = notary
	a.sealing, a.stopSealing = context.WithCancel(a.ctx)
	for deployment := range a.kept {
		s.startSealer(deployment)
	}
}

// keepLog takes on the log of another deployment.
func (s *Sidecar) keepLog(deployment string) {
	a := s.audit
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.kept[deployment] {
		a.kept[deployment] = true
		s.startSealer(deployment)
	}
}

// startSealer seals a deployment's claims, and archives them if there is a folder for that.
func (s *Sidecar) startSealer(deployment string) {
	a, c, ctx, store := s.audit, s.config, s.audit.sealing, s.ledgerOf(deployment)
	retain, shared, log := 50_000, c.Redis != nil, s.log.With("deployment", deployment)
	if c.Audit.Backlog > 0 {
		retain = max(1, min(retain, c.Audit.Backlog/8))
	}
	sealer := &audit.Sealer{Ledger: store, Deployment: deployment, Notary: a.notary, Shared: shared, Page: min(retain, audit.MostInSeal), Log: log}
	sealing, sealed := context.WithCancel(context.Background())
	a.sealers.Go(func() { defer sealed(); sealer.Run(ctx) })
	if c.Audit.Archive != "" {
		archiver := &audit.Archiver{Ledger: store, Dir: filepath.Join(c.Audit.Archive, deployment), Retain: retain, Shared: shared, Log: log}
		a.sealers.Go(func() { archiver.Run(sealing) })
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
func (g *generation) configSummary() (jsontext.Value, error) {
	type person struct {
		Token bool   `json:"token"`
		Slack string `json:"slack,omitempty"`
	}
	type group struct {
		Members    []string `json:"members"`
		SlackGroup string   `json:"slack_group,omitempty"`
		Channel    string   `json:"channel,omitempty"`
	}
	c, t := g.config, g.config.Times
	summary := struct {
		SigningKey  string              `json:"signing_key"`
		TrustedKeys map[string][]string `json:"trusted_keys"`
		Owners      map[string]string   `json:"agents"`
		Accounts    map[string]string   `json:"service_accounts,omitempty"`
		People      map[string]person   `json:"people"`
		Groups      map[string]group    `json:"groups"`
		Targets     []envelope.Target   `json:"targets"`
		Slack       bool                `json:"slack"`
		Limits      map[string]int      `json:"limits"`
		Times       map[string]string   `json:"times"`
	}{
		SigningKey: g.options.Keys.SignerID(), Slack: c.Slack != nil,
		TrustedKeys: map[string][]string{}, Accounts: map[string]string{}, People: map[string]person{}, Groups: map[string]group{},
		Limits: map[string]int{
			"payload": c.Limits.Payload, "json_depth": c.Limits.JSONDepth, "result": c.Limits.Result, "open_cards": c.Limits.OpenCards,
			"in_progress": c.Limits.InProgress, "per_target": c.Limits.PerTarget, "waiting": c.Limits.Waiting, "streams": c.Limits.Streams, "memory": c.Limits.Memory,
		},
		Times: map[string]string{"decide": t.Decide.String(), "run": t.Run.String(), "denial": t.Denial.String(), "doubt": t.Doubt.String(), "keep": t.Keep.String()},
	}
	uses := map[string]envelope.Trust{"propose": envelope.Propose, "approve": envelope.Approve}
	for _, key := range c.TrustedKeys {
		for _, use := range slices.Sorted(maps.Keys(uses)) {
			if id := envelope.KeyID(key.Key); key.Trust&uses[use] != 0 {
				summary.TrustedKeys[id] = append(summary.TrustedKeys[id], use)
			}
		}
	}
	for name, agent := range c.Agents {
		if agent.ServiceAccount != "" {
			summary.Accounts[name] = agent.ServiceAccount
		}
	}
	for name, p := range c.People {
		summary.People[name] = person{p.Token.Reveal() != "", p.Slack}
	}
	for name, listed := range c.Groups {
		summary.Groups[name] = group{listed.Members, listed.SlackGroup, listed.Channel}
	}
	if runner := g.options.Runner; runner != nil {
		summary.Owners = runner.Owners
		for _, offer := range runner.Boundary.Offers() {
			summary.Targets = append(summary.Targets, offer.Target)
		}
	}
	return json.Marshal(&summary, json.Deterministic(true))
}
