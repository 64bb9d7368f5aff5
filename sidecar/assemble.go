package sidecar

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"fmt"
	"os"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

func (s *Sidecar) assemble() (err error) {
	c := s.config
	if runsActions(c) {
		if s.policy, err = loadPolicy(c, s.log); err != nil {
			return err
		}
	}
	if s.ledgerOf, err = s.openLedger(); err != nil {
		return err
	}
	key, err := signingKey(c)
	if err != nil {
		return err
	}
	if err := s.openAudit(key); err != nil {
		return err
	}
	keys := keyring(c, key)
	options := gate.Options{
		Deployment: c.Name, Issuer: c.Name, Ledger: s.ledgerOf(c.Name), Keys: keys, Directory: directory(c),
		Limits: c.Limits, Times: c.Times, Now: time.Now, Log: s.log, Shared: c.Redis != nil, Backlog: int64(c.Audit.Backlog),
	}
	if runsActions(c) {
		if options.Runner, err = s.runner(keys); err != nil {
			return err
		}
	}
	s.desk = gate.NewDesk(s.ledgerOf(ledger.Common))
	if c.Slack != nil {
		s.slack = newSlack(c, s.desk, s.log)
		options.Messenger = s.slack
	}
	s.options, s.gate = options, s.desk.Open(options)
	s.closers = append(s.closers, func() error { s.desk.Close(); return nil })
	return s.serveDoors(keys, key)
}

// runsActions is false for an instance of a fleet that has no agents: it only serves approvers.
func runsActions(c *config.Config) bool { return c.Redis == nil || len(c.Agents) > 0 }

// servesFleet holds for an instance that takes votes for every deployment on its ledger.
func servesFleet(c *config.Config) bool { return c.Redis != nil && (c.Slack != nil || !runsActions(c)) }

func directory(c *config.Config) approvers.Directory {
	d := make(approvers.Directory)
	for name, group := range c.Groups {
		entry := approvers.Group{Members: group.Members}
		if group.SlackGroup != "" {
			entry.External = "Slack user group " + group.SlackGroup
		}
		d[name] = entry
	}
	return d
}

func (s *Sidecar) runner(keys *envelope.Keyring) (*gate.Runner, error) {
	c := s.config
	boundary, err := executors.New(executors.Options{
		Deployment: c.Name, Targets: c.Targets, Vault: c.Vault, Log: s.log, Keys: keys, Now: time.Now,
		Limits: executors.Limits{Payload: c.Limits.Payload, JSONDepth: c.Limits.JSONDepth, Result: c.Limits.Result},
	})
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, func() error { boundary.Close(); return nil })
	host, _ := os.Hostname() // without one, the check below asks for a name
	r := &gate.Runner{
		Boundary: boundary, Policy: s.policy.inForce, Replica: cmp.Or(c.Replica, host),
		Owners: make(map[string]string), LocalTargets: make(map[string]bool),
	}
	for name, agent := range c.Agents {
		r.Owners[name] = agent.Owner
	}
	var targets []envelope.Target
	for _, offer := range boundary.Offers() {
		name := offer.Target.Name
		targets = append(targets, offer.Target)
		if local, given := c.Local[name]; c.Redis != nil && (local || !given && boundary.Local(name)) {
			if r.LocalTargets[name] = true; r.Replica == "" {
				return nil, fmt.Errorf("target %s is local to this machine, which has no host name; set \"replica\" in the config", name)
			}
		}
	}
	// fmt prints maps in the order of their keys.
	r.Config = fmt.Sprintf("%q %q %q %q", targets, r.Owners, directory(c), keys.SignerID())
	return r, nil
}

// joinFleet lists this deployment on a shared ledger. An instance that is there
// for approvers takes on the other deployments, with their audit logs.
func (s *Sidecar) joinFleet(ctx context.Context) {
	c := s.config
	if runsActions(c) {
		s.desk.Register()
	}
	if !servesFleet(c) {
		return
	}
	s.desk.ServeAll(func(deployment string) *gate.Gate {
		options := s.options
		options.Deployment, options.Ledger, options.Runner = deployment, s.ledgerOf(deployment), nil
		options.Log = s.log.With("deployment", deployment)
		g := gate.New(options)
		_ = g.Start(ctx) // it cannot fail on a shared ledger
		s.keepLog(deployment, options.Ledger)
		return g
	})
}

func (s *Sidecar) serveDoors(keys *envelope.Keyring, key ed25519.PrivateKey) (err error) {
	c := s.config
	parts := doorParts{
		config: c, gate: s.gate, desk: s.desk, directory: s.options.Directory, slack: s.slack,
		keys: keys, key: key, notary: s.audit.notary, policyError: s.policy.broken, log: s.log, previous: s.doors,
	}
	if runsActions(c) {
		parts.boundary = s.options.Runner.Boundary
	}
	if s.doors, err = parts.open(); err != nil {
		return err
	}
	mostAgents, mostAdmin := connectionLimits()
	if s.agents, err = s.listen("listen", c.Listen, mostAgents, s.doors.agents); err != nil {
		return err
	}
	s.agents.server.RegisterOnShutdown(s.doors.endStreams)
	s.admin, err = s.listen("admin", c.Admin, mostAdmin, s.doors.admin)
	return err
}
