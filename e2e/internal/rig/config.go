package rig

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// A Config is the config file as an operator writes it. It shares no type with
// the sidecar, so a renamed key fails a test.
type Config struct {
	Name        string              `yaml:"name"`
	Listen      string              `yaml:"listen"`
	Admin       string              `yaml:"admin"`
	PublicURL   string              `yaml:"public_url,omitempty"`
	Console     *Console            `yaml:"console,omitempty"`
	Ledger      *Ledger             `yaml:"ledger,omitempty"`
	Replica     string              `yaml:"replica,omitempty"`
	Audit       *Audit              `yaml:"audit,omitempty"`
	SigningKey  string              `yaml:"signing_key,omitempty"`
	TrustedKeys []TrustedKey        `yaml:"trusted_keys,omitempty"`
	Slack       *Slack              `yaml:"slack,omitempty"`
	Vault       *Vault              `yaml:"vault,omitempty"`
	Agents      map[string]Identity `yaml:"agents"`
	People      map[string]Identity `yaml:"people"`
	Groups      map[string]Group    `yaml:"groups"`
	Targets     map[string]*Target  `yaml:"targets"`
	Limits      map[string]string   `yaml:"limits,omitempty"`
	Times       map[string]string   `yaml:"times,omitempty"`
	Log         map[string]string   `yaml:"log"`

	// files are written beside the config, by name.
	files map[string][]byte
}

// A TrustedKey is a public key and what it may sign.
type TrustedKey struct {
	Key string   `yaml:"key"`
	May []string `yaml:"may"`
}

// An Identity is an agent or a person.
type Identity struct {
	Token   string `yaml:"token,omitempty"`
	Owner   string `yaml:"owner,omitempty"`
	Slack   string `yaml:"slack,omitempty"`
	Email   string `yaml:"email,omitempty"`
	Subject string `yaml:"subject,omitempty"`
}

// Console says how people sign in.
type Console struct {
	OIDC map[string]string `yaml:"oidc"`
}

// A Group is a set of people.
type Group struct {
	Members    []string `yaml:"members,omitempty"`
	Channel    string   `yaml:"channel,omitempty"`
	SlackGroup string   `yaml:"slack_group,omitempty"`
	OnCall     string   `yaml:"on_call,omitempty"`
}

// A Target is one alias.
type Target struct {
	Labels  map[string]string `yaml:"labels,omitempty"`
	Local   *bool             `yaml:"local,omitempty"`
	Timeout string            `yaml:"timeout,omitempty"`
	HTTP    HTTP              `yaml:"http,omitempty"`
	SSH     *SSH              `yaml:"ssh,omitempty"`
	MCP     *MCP              `yaml:"mcp,omitempty"`
}

// SSH is where a host is, how to know it, and how to be let in.
type SSH struct {
	Address string            `yaml:"address"`
	User    string            `yaml:"user"`
	HostKey string            `yaml:"host_key,omitempty"`
	Auth    map[string]string `yaml:"auth"`
}

// HTTP is where a target is, and how to be let in.
type HTTP struct {
	URL       string `yaml:"url"`
	ConnectTo string `yaml:"connect_to,omitempty"`
	CA        string `yaml:"ca,omitempty"`
	Auth      Auth   `yaml:"auth,omitempty"`

	IdempotencyHeader string `yaml:"idempotency_header,omitempty"`
}

// Auth has one field set.
type Auth struct {
	Bearer string            `yaml:"bearer,omitempty"`
	Basic  map[string]string `yaml:"basic,omitempty"`
	Header map[string]string `yaml:"header,omitempty"`
	Query  map[string]string `yaml:"query,omitempty"`
	OAuth2 *OAuth2           `yaml:"oauth2,omitempty"`
}

// NewConfig returns a config with nobody in it, on free loopback ports.
func NewConfig(name string) *Config {
	return &Config{
		Name: name, Listen: "127.0.0.1:0", Admin: "127.0.0.1:0",
		Agents: map[string]Identity{}, People: map[string]Identity{}, Groups: map[string]Group{}, Targets: map[string]*Target{},
		Limits: map[string]string{}, Times: map[string]string{}, Log: map[string]string{"format": "json"},
	}
}

// AddAgent adds an agent, whose owner may be "".
func (c *Config) AddAgent(name, owner string) {
	c.Agents[name] = Identity{Token: "file:./" + tokenFile(name), Owner: owner}
}

// SetGroup sets a group's members, and adds them as people.
func (c *Config) SetGroup(name string, members ...string) {
	c.Groups[name] = Group{Members: members}
	for _, member := range members {
		c.People[member] = Identity{Token: "file:./" + tokenFile(member)}
	}
}

var tokenSuffix = rand.Text()

// Token returns the token of an agent or a person.
func Token(name string) string { return name + "-" + tokenSuffix }

func tokenFile(name string) string { return name + ".token" }

// ConfigFile is the config's name in a sidecar's folder.
const ConfigFile = "countersign.yaml"

// Write puts the config and its tokens into dir.
func (c *Config) Write(dir string) error {
	text, err := yaml.Marshal(c)
	if err != nil {
		return err
	}
	for _, identities := range []map[string]Identity{c.Agents, c.People} {
		for name := range identities {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, tokenFile(name)), []byte(Token(name)+"\n"), 0o600))
		}
	}
	for name, content := range c.files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	if c.Slack != nil {
		err = errors.Join(err, writeSlackSecrets(dir))
	}
	return errors.Join(err, os.WriteFile(filepath.Join(dir, ConfigFile), text, 0o600))
}
