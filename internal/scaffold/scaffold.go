// Package scaffold writes a working config, policy and tokens into a folder.
//   - It overwrites nothing, and writes all of its files or none.
//   - Secrets are random, and readable by their owner only.
package scaffold

import (
	"bytes"
	"cmp"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/rego"
	"github.com/countersign-dev/countersign/sidecar/config"
)

// Paths within the folder.
const (
	ConfigFile      = "countersign.yaml"
	PolicyFolder    = "policy"
	TokenFolder     = "tokens"
	PaymentsKeyFile = TokenFolder + "/payments.key"
	IgnoreFile      = ".gitignore"

	dataFolder = "data"
)

// TokenFile returns the path, within the folder, of an agent's or a person's token.
func TokenFile(name string) string { return TokenFolder + "/" + name + ".token" }

var (
	// ErrInTheWay means that the folder already has one of the names needed.
	ErrInTheWay = errors.New("already there")
	// ErrOptions means that the options make a config that would not load.
	ErrOptions = errors.New("the config would not load")
)

// Options fill in the config.
type Options struct {
	// Policy is one of [rego.Names], or "" for the starter.
	Policy              string
	Name, Agent, Person string
	// Listen and Admin are the sidecar's addresses, and Payments is the HOST:PORT of the sample API.
	Listen, Admin, Payments string
}

//go:embed countersign.yaml.tmpl
var configText string

var configTemplate = template.Must(template.New(ConfigFile).Funcs(template.FuncMap{
	"yaml": func(text string) (string, error) {
		scalar, err := yaml.Marshal(text)
		return strings.TrimSuffix(string(scalar), "\n"), err
	},
	"token":       func(name string) string { return strconv.Quote("file:./" + TokenFile(name)) },
	"paymentsKey": func() string { return PaymentsKeyFile },
}).Parse(configText))

// Write fills dir, which it creates if need be.
func Write(dir string, o Options) error {
	o.Policy = cmp.Or(o.Policy, rego.StarterName)
	rules, shipped := rego.Folder(o.Policy)
	if !shipped {
		return fmt.Errorf("%w: no policy is named %q", ErrOptions, o.Policy)
	}
	var text bytes.Buffer
	if err := configTemplate.Execute(&text, o); err != nil {
		return err
	}
	if err := check(text.Bytes()); err != nil {
		return err
	}
	if err := checkClear(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	w := &writer{dir: dir}
	w.folder(TokenFolder, 0o700)
	w.file(IgnoreFile, 0o644, "/"+TokenFolder+"/\n/"+dataFolder+"/\n")
	secrets := []string{TokenFile(o.Agent), TokenFile(o.Person)}
	if o.Policy == rego.StarterName {
		secrets = append(secrets, PaymentsKeyFile)
	}
	for _, name := range secrets {
		w.file(name, 0o600, rand.Text()+"\n")
	}
	w.tree(PolicyFolder, rules)
	w.file(filepath.Join(PolicyFolder, policy.SchemaFile), 0o644, policy.InputSchema())
	w.file(ConfigFile, 0o644, text.String())
	return w.finish()
}

// check leaves it to the config's own parser to judge names and addresses.
func check(text []byte) error {
	draft, err := os.CreateTemp("", "countersign-*.yaml")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(text)
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	if _, err := config.Check(draft.Name()); err != nil {
		// Later faults repeat the first, and the place is in a file that nobody will see.
		first, _, _ := strings.Cut(err.Error(), "\n")
		_, fault, _ := strings.Cut(strings.TrimPrefix(first, draft.Name()), ": ")
		return fmt.Errorf("%w: %s", ErrOptions, fault)
	}
	return nil
}

// checkClear counts the data folder too: the new config would adopt its ledger and key.
func checkClear(dir string) error {
	var found []string
	for _, name := range []string{ConfigFile, PolicyFolder, TokenFolder, dataFolder, IgnoreFile} {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			found = append(found, path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if len(found) > 0 {
		return fmt.Errorf("%w: %s", ErrInTheWay, strings.Join(found, ", "))
	}
	return nil
}
