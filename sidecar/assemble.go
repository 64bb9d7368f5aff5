package sidecar

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/api"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door"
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
	store, err := ledger.OpenEmbedded(filepath.Join(c.Data, "ledger"), time.Now, s.log)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, store.Close)
	keys, err := keyring(c)
	if err != nil {
		return err
	}
	options := gate.Options{
		Deployment: c.Name, Issuer: c.Name, Ledger: store, Keys: keys, Directory: directory(c),
		Limits: c.Limits, Times: c.Times, Now: time.Now, Log: s.log,
	}
	if runsActions(c) {
		if options.Runner, err = s.runner(keys); err != nil {
			return err
		}
	}
	s.desk = gate.NewDesk(store)
	if c.Slack != nil {
		s.slack = newSlack(c, s.desk, s.log)
		options.Messenger = s.slack
	}
	s.gate = s.desk.Open(options)
	s.closers = append(s.closers, func() error { s.desk.Close(); return nil })
	return s.openDoors(keys)
}

// runsActions is false for an instance of a fleet that has no agents: it only serves approvers.
func runsActions(c *config.Config) bool { return c.Redis == nil || len(c.Agents) > 0 }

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
		Deployment: c.Name, Targets: c.Targets, Keys: keys, Now: time.Now,
		Limits: executors.Limits{Payload: c.Limits.Payload, JSONDepth: c.Limits.JSONDepth},
	})
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, func() error { boundary.Close(); return nil })
	r := &gate.Runner{Boundary: boundary, Policy: s.policy.inForce, Owners: make(map[string]string)}
	for name, agent := range c.Agents {
		r.Owners[name] = agent.Owner
	}
	var targets []envelope.Target
	for _, name := range slices.Sorted(maps.Keys(c.Targets)) {
		resolved := envelope.Action{Target: envelope.Target{Name: name}}
		boundary.Resolve(&resolved)
		targets = append(targets, resolved.Target)
	}
	// fmt prints maps in the order of their keys.
	r.Config = fmt.Sprintf("%q %q %q %q", targets, r.Owners, directory(c), keys.SignerID())
	return r, nil
}

func (s *Sidecar) openDoors(keys *envelope.Keyring) (err error) {
	c := s.config
	doors := &api.API{
		Gate: s.gate, Desk: s.desk, Agents: door.Tokens{}, People: door.Tokens{},
		JWKS: keys.JWKS(), Limits: c.Limits, Times: c.Times, PolicyError: s.policy.broken,
	}
	for name, agent := range c.Agents {
		doors.Agents.Add(name, agent.Token.Reveal())
	}
	for name, person := range c.People {
		if token := person.Token.Reveal(); token != "" {
			doors.People.Add(name, token)
		}
	}
	if s.agents, err = s.listen("listen", c.Listen, doors.AgentMux()); err != nil {
		return err
	}
	admin := doors.AdminMux()
	if c.Slack != nil && c.Slack.SigningSecret.Reveal() != "" {
		admin.Handle("POST /slack/interactions", s.slack)
	}
	s.admin, err = s.listen("admin", c.Admin, admin)
	return err
}
