package sidecar

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/gate"
)

func (s *Sidecar) assemble() (err error) {
	c := s.config
	if err := s.telemetry.ExportTraces(c.Name, s.version, s.log); err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { s.telemetry.Close(); return nil })
	var policy *livePolicy
	if runsActions(c) {
		if policy, err = loadPolicy(c, s.log); err != nil {
			return err
		}
	}
	if s.ledgerOf, err = s.openLedger(); err != nil {
		return err
	}
	if s.key, err = signingKey(c); err != nil {
		return err
	}
	s.openAudit()
	first, err := s.build(c, &generation{}, nil, policy)
	if err != nil {
		return err
	}
	s.current.Store(first)
	s.closers = append(s.closers, func() error {
		last := s.current.Load()
		last.desk.Close()
		s.retiring.Wait()
		last.close()
		return nil
	})
	return s.openListeners()
}

// openListeners is where each listener gets its handler, for the life of the process.
func (s *Sidecar) openListeners() (err error) {
	agents := s.telemetry.Requests(agentsDoor, s.route(func(d *doors) http.Handler { return d.agents }))
	admin := s.withMetrics(s.telemetry.Requests(adminDoor, s.route(func(d *doors) http.Handler { return d.admin })))
	mostAgents, mostAdmin := connectionLimits()
	if s.agents, err = s.listen("listen", s.config.Listen, mostAgents, agents); err != nil {
		return err
	}
	s.agents.server.RegisterOnShutdown(func() { s.current.Load().doors.endStreams() })
	s.admin, err = s.listen("admin", s.config.Admin, mostAdmin, admin)
	return err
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

// credentials has a hash of what each agent and person proves themselves with.
func credentials(c *config.Config) map[string]string {
	all := make(map[string]string)
	sum := func(parts ...string) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts))) }
	for name, agent := range c.Agents {
		all[name] = sum(agent.Token.Reveal(), agent.ServiceAccount)
	}
	for name, person := range c.People {
		all[name] = sum(person.Token.Reveal(), person.Email, person.Subject, person.Slack)
	}
	return all
}

func (g *generation) runner() (*gate.Runner, error) {
	c, boundary, keys := g.config, g.boundary.Boundary, g.options.Keys
	host, _ := os.Hostname() // without one, the check below asks for a name
	r := &gate.Runner{
		Boundary: boundary, Policy: g.policy.inForce, Replica: cmp.Or(c.Replica, host),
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
func (s *Sidecar) joinFleet(ctx context.Context, g *generation, replaced *gate.Desk) {
	if g.policy != nil {
		g.desk.Register()
	}
	// One that has lost its last agent does not become a desk by that.
	if g.policy != nil && g.slack == nil {
		replaced.StopServingOthers()
		return
	}
	g.desk.ServeAll(replaced, func(deployment string, previous *gate.Gate) *gate.Gate {
		options := g.options
		options.Deployment, options.Ledger, options.Runner, options.Previous = deployment, s.ledgerOf(deployment), nil, previous
		options.Log = s.log.With("deployment", deployment)
		other := gate.New(options)
		_ = other.Start(ctx) // it cannot fail on a shared ledger
		s.keepLog(deployment)
		return other
	})
}
