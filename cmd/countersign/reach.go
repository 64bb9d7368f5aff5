package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/internal/scaffold"
	"github.com/countersign-dev/countersign/internal/secretref"
	"github.com/countersign-dev/countersign/internal/suggest"
	"github.com/countersign-dev/countersign/sidecar/client"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// answerTimeout is how long the sidecar may take beyond any wait that it was asked for.
const answerTimeout = 30 * time.Second

const configEnv = "COUNTERSIGN_CONFIG"

type configFlag struct {
	Config string `env:"COUNTERSIGN_CONFIG" placeholder:"FILE" help:"The config file; by default ./countersign.yaml."`
}

func (f configFlag) path() string { return cmp.Or(f.Config, scaffold.ConfigFile) }

// command returns a command line that uses the same config.
func (f configFlag) command(args ...string) string {
	if f.path() != cmp.Or(os.Getenv(configEnv), scaffold.ConfigFile) {
		args = append(args, "--config", f.path())
	}
	return commandLine(args...)
}

// consoleURL returns where the config puts the console, or "".
func (f configFlag) consoleURL() string {
	contacts, err := config.Peek(f.path())
	if err != nil {
		return ""
	}
	return contacts.Console
}

// reachFlags say where the sidecar is and who calls it.
type reachFlags struct {
	configFlag
	URL       string `env:"${env}_URL" placeholder:"URL" help:"The listener, as a URL, HOST:PORT or unix:PATH; by default the config's."`
	CA        string `name:"ca" env:"COUNTERSIGN_CA" placeholder:"FILE" help:"The CA of a listener with TLS; by default the config's certificate, else the system's roots."`
	TokenFile string `xor:"identity" placeholder:"FILE" help:"A file with your token. Without it, the token is ${env}_TOKEN, the one in ${env}_TOKEN_FILE, or else the config's."`
	As        string `xor:"identity" placeholder:"NAME" help:"Whose token to take from the config, where it has several."`
}

// command returns a command line that reaches the same sidecar as the same caller.
func (f reachFlags) command(args ...string) string {
	for _, flag := range [][]string{{"--url", f.URL}, {"--ca", f.CA}, {"--token-file", f.TokenFile}, {"--as", f.As}} {
		if flag[1] != "" {
			args = append(args, flag...)
		}
	}
	return f.configFlag.command(args...)
}

type (
	agentFlags struct {
		reachFlags `embed:"" group:"Reaching the sidecar" set:"env=COUNTERSIGN"`
	}
	personFlags struct {
		reachFlags `embed:"" group:"Reaching the sidecar" set:"env=COUNTERSIGN_ADMIN"`
	}
	agent struct {
		*client.Agent
		*link
	}
	person struct {
		*client.Person
		*link
	}
)

func (f agentFlags) connect() (*agent, error) {
	l := &link{reachFlags: f.reachFlags, section: "agents", tokenEnv: "COUNTERSIGN_TOKEN"}
	token, err := l.resolve(func(c *config.Contacts) (config.Address, identities) { return c.Listen, c.Agents })
	if err != nil {
		return nil, err
	}
	return &agent{client.NewAgent(l.address, token, l.options(token)...), l}, nil
}

func (f personFlags) connect() (*person, error) {
	l := &link{reachFlags: f.reachFlags, section: "people", tokenEnv: "COUNTERSIGN_ADMIN_TOKEN"}
	token, err := l.resolve(func(c *config.Contacts) (config.Address, identities) { return c.Admin, c.People })
	if err != nil {
		return nil, err
	}
	return &person{client.NewPerson(l.address, token, l.options(token)...), l}, nil
}

type identities = map[string]secretref.Ref

// A link is the way to one listener.
type link struct {
	reachFlags
	// section is where the config lists this listener's callers.
	section, tokenEnv string
	// These are set by resolve. tokenPath and the config's certificate are files, or "".
	address, tokenSource, tokenPath, certificate string
}

// resolve settles the address and returns the token. It reads the config only
// for what flags and environment leave open.
func (l *link) resolve(side func(*config.Contacts) (config.Address, identities)) (token string, err error) {
	if token, err = l.givenToken(); err != nil {
		return "", err
	}
	if l.address = l.URL; l.address == "" || token == "" {
		if token, err = l.consultConfig(side, token); err != nil {
			return "", err
		}
	} else if l.CA != "" && isHostPort(l.address) {
		l.address = "https://" + l.address
	}
	if strings.HasPrefix(l.address, "https://") {
		if _, err := l.trust(); err != nil {
			return "", misuse("give --ca a PEM file with the CA that issued the sidecar's certificate", "%v", err)
		}
	}
	return token, nil
}

func isHostPort(address string) bool {
	return !strings.Contains(address, "://") && !strings.HasPrefix(address, "unix:")
}

// givenToken returns the token that flags or environment give, or "".
func (l *link) givenToken() (string, error) {
	file := l.TokenFile
	if file == "" && l.As == "" {
		token := strings.TrimSpace(os.Getenv(l.tokenEnv))
		if file = os.Getenv(l.tokenEnv + "_FILE"); token != "" || file == "" {
			l.tokenSource = "$" + l.tokenEnv
			return token, nil
		}
	}
	if file == "" {
		return "", nil
	}
	l.tokenSource, l.tokenPath = file, file
	token, err := readSecretFile(file)
	if err != nil {
		return "", misuse("give --token-file or $"+l.tokenEnv+"_FILE a file that holds only the token", "%v", err)
	}
	return token, nil
}

// consultConfig fills in the address and the token, whichever is "".
func (l *link) consultConfig(side func(*config.Contacts) (config.Address, identities), token string) (string, error) {
	contacts, err := config.Peek(l.path())
	if errors.Is(err, fs.ErrNotExist) {
		return "", misuse("name a config with --config, give --url and "+l.ownToken()+", or start afresh with: "+commandLine("init"),
			"there is no config at %s to find the sidecar and a token in", l.path())
	} else if err != nil {
		return "", err
	}
	listener, known := side(contacts)
	own := dialable(listener)
	l.address, l.certificate = cmp.Or(l.address, own), listener.TLS.Cert
	if listener.Secure() && isHostPort(l.address) {
		l.address = "https://" + l.address
	}
	if token != "" {
		return token, nil
	}
	if given := strings.TrimSuffix(strings.TrimPrefix(l.address, "http://"), "/"); given != own && given != listener.String() {
		return "", misuse("give "+l.ownToken(), "the tokens in %s are for %s, and are not sent to %s", l.path(), own, l.address)
	}
	return l.tokenFrom(known)
}

// options make a client follow the files that are renewed while it runs.
func (l *link) options(token string) []client.Option {
	var last atomic.Pointer[string]
	last.Store(&token)
	return []client.Option{client.WithTLS(l.trust), client.WithTokens(func() (_ string, written time.Time) {
		// A pipe gives its token once, and a file may be caught halfway through its rotation.
		if file, err := os.Stat(l.tokenPath); err == nil && file.Mode().IsRegular() {
			if token, err := readSecretFile(l.tokenPath); err == nil {
				last.Store(&token)
				written = file.ModTime()
			}
		}
		return *last.Load(), written
	})}
}

func (l *link) ownToken() string { return "a token with --token-file or $" + l.tokenEnv }

func (l *link) tokenFrom(known identities) (string, error) {
	name, names := l.As, slices.Sorted(maps.Keys(known))
	switch {
	case len(names) == 0 && l.section == "people":
		// A person with a token would give a fleet's sidecar the power to approve.
		return "", misuse("in a fleet, use a desk's config; otherwise add one under people", "%s lists no people", l.path())
	case len(names) == 0:
		return "", misuse("give "+l.ownToken()+", or add one under "+l.section, "%s lists no %s with a token", l.path(), l.section)
	case name == "" && len(names) > 1:
		return "", misuse("say who you are with --as NAME", "%s lists several %s: %s", l.path(), l.section, strings.Join(names, ", "))
	case name == "":
		name = names[0]
	case known[name].IsZero():
		return "", misuse(suggest.Hint(name, names), "%s does not list %q under %s", l.path(), name, l.section)
	}
	l.tokenSource, l.tokenPath = known[name].String(), known[name].Path()
	token, err := known[name].Read()
	if err != nil {
		return "", misuse("give "+l.ownToken(), "the token of %s: %v", name, err)
	}
	return token, nil
}

func readSecretFile(path string) (string, error) {
	ref, err := secretref.Parse("file:"+path, "")
	if err != nil {
		return "", err
	}
	return ref.Read()
}

// dialable turns a listener on every interface into one on loopback.
func dialable(a config.Address) string {
	host, port, err := net.SplitHostPort(a.Addr)
	if a.Network == "tcp" && err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		a.Addr = net.JoinHostPort("127.0.0.1", port)
	}
	return a.String()
}

// explain gives the error of a call its next step.
func (l *link) explain(err error) error {
	problem, refused := errors.AsType[*wire.Problem](err)
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case !refused:
		return fail(exitError, codeUnreachable, cmp.Or(tlsHint(err), "check the address, or start the sidecar with: "+l.configFlag.command("serve")),
			"cannot reach the sidecar at %s: %v", l.address, cause(err))
	}
	f := refusal(problem)
	switch problem.Code {
	case wire.Unauthenticated:
		f.Next = "the token came from " + l.tokenSource + "; it must be one of those under " + l.section +
			" in the sidecar's config, and " + l.address + " must be their listener"
	case wire.DigestMismatch:
		f.Next = l.reviewAgain(problem.ID)
	case wire.AlreadyUsed:
		f.Next = "see its outcome with: " + l.command("wait", problem.ID)
	case wire.IdempotencyConflict:
		f.Next = "give each distinct action its own --key"
	}
	return f
}

func (l *link) reviewAgain(id string) string {
	return "review it as it is now with: " + l.command("show", id)
}

// cause returns why a call failed, without its method and URL.
func cause(err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted")
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
