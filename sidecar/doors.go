package sidecar

import (
	"crypto/ed25519"
	"log/slog"
	"net/http"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/approvers/slack"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/api"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/console"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/mcp"
	"github.com/countersign-dev/countersign/sidecar/proxy"
)

// doorParts are what the doors lead to.
type doorParts struct {
	config    *config.Config
	gate      *gate.Gate
	desk      *gate.Desk
	directory approvers.Directory
	// boundary is nil on an instance that runs nothing, and slack on one without Slack.
	boundary                 *executors.Boundary
	slack                    *slack.App
	keys                     *envelope.Keyring
	key                      ed25519.PrivateKey
	notary                   *audit.Notary
	policyError, configError func() error
	log                      *slog.Logger
	// previous are the doors that these replace, or nil.
	previous *doors
}

// doors are the handlers of the two listeners.
type doors struct {
	agents, admin http.Handler
	console       *console.Console
	known         *door.Agents
	// These are shared with the doors before and after.
	load     *load.Limiter
	inFlight *mcp.Cancellations
	// endStreams ends the calls that would hold up a shutdown.
	endStreams func()
}

func (p doorParts) open() (*doors, error) {
	c := p.config
	previous := p.previous
	if previous == nil {
		previous = &doors{load: load.New(), inFlight: new(mcp.Cancellations)}
	}
	agents, err := door.NewAgents(c, previous.known, p.log)
	if err != nil {
		return nil, err
	}
	d := &doors{known: agents, load: previous.load, inFlight: previous.inFlight, endStreams: func() {}}
	calls := &api.API{
		Gate: p.gate, Desk: p.desk, Agents: agents, People: door.Tokens{}, Load: d.load,
		JWKS: p.keys.JWKS(), Notary: p.notary, Limits: c.Limits, Times: c.Times, PolicyError: p.policyError, ConfigError: p.configError,
	}
	if err := p.openForAgents(d, calls); err != nil {
		return nil, err
	}
	return d, p.openForPeople(d, calls)
}

// replace is called only once the config is in force, so that one that fails changes nothing. previous is nil at start.
func (d *doors) replace(previous *doors, c *config.Config, log *slog.Logger) {
	data := c.Data
	if c.Redis != nil {
		data = ""
	}
	d.load.Configure(c.Limits, data, log)
	if previous != nil {
		d.known.Replace(previous.known)
	}
}

func (p doorParts) openForAgents(d *doors, calls *api.API) error {
	c := p.config
	mux := calls.AgentMux()
	var offers []executors.Offer
	if p.boundary != nil {
		offers = p.boundary.Offers()
		tools := mcp.New(mcp.Options{Gate: p.gate, Targets: p.boundary, Agents: calls.Agents, Load: d.load, Limits: c.Limits, Times: c.Times, Log: p.log, InFlight: d.inFlight})
		tools.Route(mux)
		d.endStreams = tools.EndStreams
	}
	relay := proxy.New(proxy.Options{Gate: p.gate, Agents: calls.Agents, Load: d.load, Limits: c.Limits, Times: c.Times, Withhold: c.Variables})
	tunnels, err := relay.Tunnels(offers, p.key, c.Name)
	if err != nil {
		return err
	}
	d.agents = tunnels.Wrap(relay.Wrap(mux))
	return nil
}

func (p doorParts) openForPeople(d *doors, calls *api.API) (err error) {
	c := p.config
	for name, person := range c.People {
		if token := person.Token.Reveal(); token != "" {
			calls.People.Add(name, token)
		}
	}
	d.console, err = console.New(console.Options{
		Config: c, Desk: p.desk, Directory: p.directory, People: calls.People, Key: p.key,
		PolicyError: p.policyError, Now: time.Now, Log: p.log,
	})
	if err != nil {
		return err
	}
	mux := calls.AdminMux()
	mux.Handle(config.ConsolePath, d.console)
	mux.Handle("GET /{$}", http.RedirectHandler(config.ConsolePath, http.StatusSeeOther))
	if c.Slack != nil && c.Slack.SigningSecret.Reveal() != "" {
		mux.Handle("POST /slack/interactions", p.slack)
	}
	d.admin = mux
	return nil
}
