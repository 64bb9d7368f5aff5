// Package config reads the sidecar's YAML file.
//   - Nothing in the file is ignored: a key is understood or it is a fault.
//   - All faults are reported at once, each with its line, key and remedy.
//   - No error holds a secret, and a target's credential stays in package executors.
//   - A token belongs to one identity, so an agent's token can never vote.
//
// docs/config.md describes the keys. A new section is a function from its
// [value] to its type, called from [parser.config].
package config

import (
	"cmp"
	"crypto/ed25519"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/internal/secretref"
	"github.com/countersign-dev/countersign/internal/textfile"
)

// A Config is a checked config file with its defaults filled in.
type Config struct {
	Name string
	// Listen is for agents, Admin for people.
	Listen, Admin Address
	// PublicURL is the origin at which browsers reach Admin, or "".
	PublicURL string `key:"public_url"`
	Console   Console
	// Data and Policy are absolute paths.
	Data, Policy string
	// Bundle, if set, takes the place of Policy.
	Bundle *Bundle `key:"policy"`
	// Redis is nil for the embedded ledger.
	Redis *Redis `key:"ledger"`
	// Replica names this machine among the replicas, or is "" for its host name.
	Replica string
	Audit   Audit
	// SigningKey is nil when the sidecar is to generate one under Data.
	SigningKey ed25519.PrivateKey `key:"signing_key"`
	// TrustedKeys are accepted beside the signing key's own public half.
	TrustedKeys []envelope.TrustedKey `key:"trusted_keys"`
	// Slack is nil on an instance that does not talk to Slack.
	Slack *Slack
	// Vault is nil if the file has no such section.
	Vault   *executors.VaultConfig
	Agents  map[string]Agent
	People  map[string]Person
	Groups  map[string]Group
	Targets map[string]executors.TargetConfig
	// Local says, for the targets that set it, whether only this replica can reach them.
	Local  map[string]bool `key:"targets"`
	Limits Limits
	Times  Times
	Log    Log
	// Kubernetes is nil unless an agent has a service account.
	Kubernetes *Kubernetes
	// Variables are the names that the file refers to as env:NAME.
	Variables []string `key:"-"`

	origin origin
}

// Contacts say where a sidecar listens and where each identity's token is kept.
type Contacts struct {
	Listen, Admin  Address
	Agents, People map[string]secretref.Ref
	// SlackGroups is [Config.UsesSlackGroups].
	SlackGroups bool
	// Console is [ConsoleURL].
	Console string
}

// Load reads the file at path, and the tokens and keys that it refers to.
// The error has one line per fault, in the file's order.
func Load(path string) (*Config, error) {
	return newParser(true).parse(path)
}

var envReference = regexp.MustCompile(`\benv:(\w+)`)

// Variables returns the names that a file's text refers to as env:NAME, even if it has faults.
func Variables(text []byte) (names []string) {
	for _, reference := range envReference.FindAllStringSubmatch(string(text), -1) {
		names = append(names, reference[1])
	}
	return names
}

// Check is [Load] for one who may be unable to read the sidecar's
// secrets: it reads no file but the one at path, and no variable.
func Check(path string) (*Contacts, error) { return newParser(false).contacts(path) }

// Peek is [Check] for a client. It overlooks faults outside the listeners and identities,
// since a sidecar runs on with its last good config, and must be reachable to be paused.
func Peek(path string) (*Contacts, error) {
	p := newParser(false)
	p.needed = []string{"listen", "admin", "tls", "agents", "people"}
	return p.contacts(path)
}

func (p *parser) contacts(path string) (*Contacts, error) {
	c, err := p.parse(path)
	if err != nil {
		return nil, err
	}
	contacts := &Contacts{c.Listen, c.Admin, map[string]secretref.Ref{}, map[string]secretref.Ref{}, c.UsesSlackGroups(), ConsoleURL(c.PublicURL, c.Admin)}
	for name, agent := range c.Agents {
		if !agent.Token.ref.IsZero() {
			contacts.Agents[name] = agent.Token.ref
		}
	}
	for name, person := range c.People {
		if !person.Token.ref.IsZero() {
			contacts.People[name] = person.Token.ref
		}
	}
	return contacts, nil
}

// A parser holds what is known about one file while it is read.
type parser struct {
	dir string
	// follow is whether references to secrets, keys and CAs are followed.
	follow bool
	// hasVault is whether the file has a vault section, even a faulty one.
	hasVault bool
	faults   []fault
	// needed, if not nil, are the only sections whose faults count.
	needed []string
	// homes has, for each key of a top-level section, its dotted paths.
	homes map[string][]string
	// lines has the line of each key seen, by path.
	lines map[string]int
	// sources and tokens have the path of the key that first used a
	// reference, and a token's value.
	sources, tokens map[string]string
	// files and readOnce become the config's [origin].
	files    Files
	readOnce map[string]content
}

func newParser(follow bool) *parser {
	return &parser{
		follow: follow, lines: map[string]int{}, sources: map[string]string{}, tokens: map[string]string{},
		homes: map[string][]string{}, files: Files{}, readOnce: map[string]content{},
	}
}

func (p *parser) parse(path string) (*Config, error) {
	p.note(path)
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("reading the config: %w", err)
	}
	if p.dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, fmt.Errorf("reading the config: %w", err)
	}
	var c *Config
	if root, ok := p.document(text); ok {
		c = p.config(root)
	}
	if slices.ContainsFunc(p.faults, p.counts) {
		return nil, p.report(path)
	}
	c.Variables, c.origin = Variables(text), origin{path, p.files, p.readOnce}
	return c, nil
}

// config reads each section after the ones that it refers to.
func (p *parser) config(root value) *Config {
	s := root.section()
	defer s.close()
	c := new(Config)
	c.Name = s.need("name", "name this deployment, such as support-prod").name()
	c.Listen, c.Admin = readListeners(s.key("listen"), s.key("admin"))
	readTLS(s.key("tls"), &c.Listen, &c.Admin)
	c.PublicURL, c.Console = readConsole(s, c.Admin)
	c.Data = cmp.Or(s.key("data").file(), p.absolute("data"))
	c.Policy, c.Bundle = readPolicy(s.key("policy"))
	c.Redis, c.Replica = readLedger(s.key("ledger")), s.key("replica").name()
	c.Audit = readAudit(s.key("audit"), c.Redis != nil)
	if c.Redis != nil {
		s.need("signing_key", `replicas must share a key; make one with "openssl genpkey -algorithm ed25519" and write signing_key: file:./signing.pem`)
	}
	c.SigningKey = readSigningKey(s.key("signing_key"))
	c.TrustedKeys = readTrustedKeys(s.key("trusted_keys"))
	c.Slack = optional(s.key("slack"), readSlack)
	people := s.key("people")
	c.People = readPeople(people)
	c.Agents = readAgents(s.key("agents"), c.People)
	c.Kubernetes = readCluster(s.key("kubernetes"), c.Agents)
	c.Groups = readGroups(s.key("groups"), c)
	checkSlackIdentities(people, c)
	c.Vault = readVault(s.key("vault"))
	c.Targets, c.Local = readTargets(s.key("targets"))
	c.Limits = readLimits(s.key("limits"))
	c.Times = readTimes(s.key("times"))
	c.Log = readLog(s.key("log"))
	return c
}

func (p *parser) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(p.dir, path)
}
