package mcpexec

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/mcpconn"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/scrub"
	"github.com/countersign-dev/countersign/executors/internal/secret"
)

// inherited is all that a server gets of the sidecar's environment.
var inherited = []string{"PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"}

// A command is a server that the sidecar starts.
type command struct {
	argv []string
	dir  string
	// literals are NAME=value.
	literals []string
	secrets  []secretVariable
}

type secretVariable struct {
	name   string
	use    protocol.SecretUse
	source *secret.Source
}

func newCommand(c Config, secrets *secret.Store) (server, error) {
	if c.Command[0] == "" || strings.Contains(strings.Join(c.Command, ""), "\x00") {
		return nil, misconfigured("command", "the program's name is empty, or a word holds a NUL", "write [PROGRAM, ARGUMENT, ...]")
	}
	s := &command{argv: slices.Clone(c.Command), dir: c.Dir}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		switch v := c.Env[name]; {
		case name == "" || strings.ContainsAny(name, "= \x00") || strings.Contains(v.Value, "\x00"):
			return nil, misconfigured("env", fmt.Sprintf("%.60q cannot be a variable", name), "use a name such as API_KEY, and no NUL")
		case v.Secret.IsZero():
			s.literals = append(s.literals, name+"="+v.Value)
		default:
			s.secrets = append(s.secrets, secretVariable{name, protocol.SecretUse{Field: "mcp.env." + name, Ref: v.Secret}, secrets.Source(v.Secret)})
		}
	}
	return s, nil
}

// Identity covers all that decides which program runs, and how.
func (c *command) Identity() envelope.Target {
	address := "stdio:" + words(c.argv)
	if c.dir != "" {
		address += " (in " + words([]string{c.dir}) + ")"
	}
	if len(c.literals) > 0 {
		address += " (with " + words(c.literals) + ")"
	}
	var references []string
	for _, v := range c.secrets {
		references = append(references, v.name+"="+v.source.String())
	}
	return envelope.Target{Address: address, Credential: words(references)}
}

// words joins a list so that no other list reads the same.
func words(list []string) string {
	list = slices.Clone(list)
	for i, word := range list {
		if quoted := strconv.Quote(word); word == "" || len(quoted) > len(word)+2 || strings.ContainsAny(word, " ()") {
			list[i] = quoted
		}
	}
	return strings.Join(list, " ")
}

func (*command) Local() bool         { return true }
func (*command) AsksElsewhere() bool { return false }
func (*command) Close()              {}

func (c *command) Secrets() []protocol.SecretUse {
	var uses []protocol.SecretUse
	for _, v := range c.secrets {
		uses = append(uses, v.use)
	}
	return uses
}

func (c *command) CheckCredential() error {
	for _, v := range c.secrets {
		if v.source.InVault() {
			continue
		}
		if _, err := v.source.Read(context.Background(), nil); err != nil {
			return &protocol.ConfigError{Field: v.use.Field, Problem: err.Error(), Remedy: "put the secret there, as text"}
		}
	}
	return nil
}

func (c *command) dial(ctx context.Context, limit int, changed func(), log *slog.Logger) (mcpconn.Transport, error) {
	run := mcpconn.Command{Argv: c.argv, Dir: c.dir, Log: log}
	for _, name := range inherited {
		if value, set := os.LookupEnv(name); set {
			run.Env = append(run.Env, name+"="+value)
		}
	}
	run.Env = append(run.Env, c.literals...)
	var leases secret.Leases
	defer leases.Release()
	var values []string
	for _, v := range c.secrets {
		value, err := v.source.Read(ctx, &leases)
		if err != nil {
			return nil, err
		}
		if leases.Any() {
			return nil, fmt.Errorf("secret %s is leased, and would expire under a running server; use a stored secret", v.source)
		}
		run.Env, values = append(run.Env, v.name+"="+value), append(values, value)
	}
	if len(values) > 0 {
		run.Scrubber = scrub.New(values...)
	}
	return mcpconn.Spawn(run, limit, changed)
}
