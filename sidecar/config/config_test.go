package config_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/internal/secretref"
	"github.com/countersign-dev/countersign/sidecar/config"
)

// Every secret in these tests holds this word, so that a leak is easy to see.
const secret = "hunter2"

// minimal takes lines 1 to 3.
const minimal = `name: test
people: {dana: {token: "file:dana.token"}}
groups: {default: {members: [dana]}}
`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// save writes text as c.yaml in a new working folder, beside tokens and keys.
func save(t *testing.T, text string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	t.Chdir(dir)
	t.Setenv("BOT_TOKEN", secret+"-of-the-support-bot")
	t.Setenv("LEE_TOKEN", secret+"-of-the-person-lee")
	t.Setenv("LIKE_DANA", secret+"-of-the-person-dana")
	t.Setenv("SHORT", secret)
	t.Setenv("SPACED", "Bearer "+secret+"-of-some-length")
	t.Setenv("UNSET", "")
	t.Setenv("PAYMENTS_KEY", secret+"-of-the-payments-api")
	write(t, "dana.token", secret+"-of-the-person-dana\r\n")
	write(t, "signing.pem", string(must(envelope.GenerateKeyPEM())))
	public := must(x509.MarshalPKIXPublicKey(oldKey))
	write(t, "old.pub.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
	write(t, "c.yaml", text)
	return dir
}

var oldKey = envelope.PublicKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))

func load(t *testing.T, text string) *config.Config {
	t.Helper()
	save(t, text)
	c, err := config.Load("c.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

var reference = string(must(os.ReadFile("../../docs/config.md")))

func example() string {
	return regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(reference)[1]
}

func TestTheDocumentedExample(t *testing.T) {
	for name, text := range map[string]string{
		"as printed":           example(),
		"saved on Windows":     "\ufeff" + strings.ReplaceAll(example(), "\n", "\r\n"),
		"between YAML markers": "---\n" + example() + "---\n",
	} {
		t.Run(name, func(t *testing.T) {
			dir := save(t, text)
			t.Chdir(t.TempDir())
			c, err := config.Load(filepath.Join(dir, "c.yaml"))
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "name", c.Name, "support-prod")
			equal(t, "admin", c.Admin.String(), "unix:"+filepath.Join(dir, "admin.sock"))
			equal(t, "data", c.Data, filepath.Join(dir, "data"))
			equal(t, "signing key", c.SigningKey, must(envelope.ParsePrivateKey(must(os.ReadFile(filepath.Join(dir, "signing.pem"))))))
			equal(t, "trusted keys", c.TrustedKeys, []envelope.TrustedKey{{Key: oldKey, Trust: envelope.Propose | envelope.Approve}})
			equal(t, "agent's token", c.Agents["support-bot"].Token.Reveal(), os.Getenv("BOT_TOKEN"))
			equal(t, "owner", c.Agents["support-bot"].Owner, "dana")
			equal(t, "person's token", c.People["dana"].Token.Reveal(), secret+"-of-the-person-dana")
			equal(t, "finance", c.Groups["finance"].Members, []string{"dana", "lee"})
			equal(t, "payments", c.Targets["payments"], executors.TargetConfig{
				Labels: map[string]string{"env": "prod"}, Timeout: 10 * time.Second,
				HTTP: &executors.HTTPConfig{URL: "https://api.example.com", Auth: executors.HTTPAuth{Bearer: ref("env:PAYMENTS_KEY")}},
			})
			equal(t, "log", c.Log, config.Log{Level: slog.LevelInfo, JSON: true})
		})
	}
}

func ref(text string) secretref.Ref { return must(secretref.Parse(text, "")) }

func TestTheDocumentedDefaults(t *testing.T) {
	rows := regexp.MustCompile("(?m)^\\| `(limits|times|log)\\.(\\w+)` \\| `(\\w+)` \\|").FindAllStringSubmatch(reference, -1)
	equal(t, "rows", len(rows), 15)
	limits, times := config.Defaults()
	for _, row := range rows {
		c := load(t, minimal+fmt.Sprintf("%s: {%s: %s}", row[1], row[2], row[3]))
		equal(t, row[0], []any{c.Limits, c.Times, c.Log}, []any{limits, times, config.Log{}})
	}
}

func TestEmptySectionsAreAbsent(t *testing.T) {
	c := load(t, minimal+"agents:\ntargets: {}\ntrusted_keys: []\nlimits: ~\ntimes:\nlog: []\n")
	dir := must(os.Getwd())
	limits, times := config.Defaults()
	equal(t, "what differs from the defaults", c.ChangesTo(&config.Config{
		Name:    "test",
		Console: config.Console{Session: 12 * time.Hour},
		Listen:  config.Address{Network: "tcp", Addr: "127.0.0.1:8470"}, Admin: config.Address{Network: "tcp", Addr: "127.0.0.1:8471"},
		Data: filepath.Join(dir, "data"), Policy: filepath.Join(dir, "policy"),
		Agents: map[string]config.Agent{}, People: c.People, Targets: map[string]executors.TargetConfig{},
		Groups: map[string]config.Group{"default": {Members: []string{"dana"}}},
		Limits: limits, Times: times,
	}), nil)
}

func TestEverySettingReachesItsField(t *testing.T) {
	c := load(t, minimal+`
listen: 127.0.0.1:0
admin: 127.0.0.1:0
limits: {payload: 1MB, json_depth: 010, result: 512 KiB, open_cards: "3", in_progress: 5, per_target: 4, waiting: 6, streams: 7, memory: 8B, disk_reserve: 9B}
times: {wait: 1s, max_wait: 2s, decide: 1h30m, run: 4s, denial: 5s, doubt: 6s, idempotency: 7s, keep: 8d, drain: 9ms}
log: {level: WARN}`)
	equal(t, "listen", c.Listen.String(), "127.0.0.1:0")
	equal(t, "limits", c.Limits, config.Limits{Payload: 1_000_000, JSONDepth: 10, Result: 512 << 10, OpenCards: 3, InProgress: 5, PerTarget: 4, Waiting: 6, Streams: 7, Memory: 8, DiskReserve: 9})
	equal(t, "times", c.Times, config.Times{
		Wait: time.Second, MaxWait: 2 * time.Second, Decide: 90 * time.Minute, Run: 4 * time.Second, Denial: 5 * time.Second,
		Doubt: 6 * time.Second, Idempotency: 7 * time.Second, Keep: 8 * 24 * time.Hour, Drain: 9 * time.Millisecond,
	})
	equal(t, "log", c.Log, config.Log{Level: slog.LevelWarn})
}

func TestEveryKindOfCredential(t *testing.T) {
	c := load(t, minimal+`
targets:
  basic: {http: {url: "http://a.test", allow_plaintext: true, auth: {basic: {user: me, password: env:PAYMENTS_KEY}}}}
  header: {http: {url: "https://a.test", auth: {header: {name: X-Key, value: env:PAYMENTS_KEY, prefix: "token "}}}}
  query: {http: {url: "https://a.test", auth: {query: {name: key, value: env:PAYMENTS_KEY}}}}`)
	key := ref("env:PAYMENTS_KEY")
	equal(t, "basic", *c.Targets["basic"].HTTP, executors.HTTPConfig{
		URL: "http://a.test", AllowPlaintext: true, Auth: executors.HTTPAuth{Basic: &executors.BasicAuth{User: "me", Password: key}},
	})
	equal(t, "header", c.Targets["header"].HTTP.Auth, executors.HTTPAuth{Header: &executors.NamedSecret{Name: "X-Key", Value: key, Prefix: "token "}})
	equal(t, "query", c.Targets["query"].HTTP.Auth, executors.HTTPAuth{Query: &executors.NamedSecret{Name: "key", Value: key}})
}

func TestAnchorsMergesAndLabels(t *testing.T) {
	c := load(t, minimal+`
targets:
  a: &a
    labels: &labels {env: 1, live: no, version: 1.10, day: 2024-01-02, none: null, 7: 0x10}
    http: {url: "https://a.test"}
  b: &b
    timeout: 1s
    labels: {env: 2, <<: *labels}
    <<: [*a, *b]
  c: {<<: [*b, *a]}
  d: *a`)
	labels := map[string]string{"env": "1", "live": "no", "version": "1.10", "day": "2024-01-02", "none": "null", "7": "0x10"}
	equal(t, "a's labels", c.Targets["a"].Labels, labels)
	labels["env"] = "2"
	equal(t, "b", c.Targets["b"], executors.TargetConfig{Labels: labels, Timeout: time.Second, HTTP: c.Targets["a"].HTTP})
	equal(t, "c", c.Targets["c"], c.Targets["b"])
	equal(t, "d", c.Targets["d"], c.Targets["a"])
}

func TestATokenShowsOnlyItsReference(t *testing.T) {
	dana := load(t, minimal).People["dana"]
	hidden := struct{ person config.Person }{dana}
	var out strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		equal(t, verb, fmt.Sprintf(verb, dana.Token), "file:dana.token")
		fmt.Fprintf(&out, verb+verb, dana, hidden)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "token", dana.Token, "person", dana)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "token", dana.Token, "person", dana)
	equal(t, "JSON", string(must(json.Marshal(dana.Token))), `"file:dana.token"`)
	if strings.Contains(out.String(), secret) {
		t.Errorf("the token is in %s", &out)
	}
}

func TestPeekFollowsNoReference(t *testing.T) {
	save(t, `name: test
listen: unix:/run/agents.sock
signing_key: file:/absent/signing.pem
trusted_keys: [{key: file:/absent/old.pem, may: [approve]}]
agents: {bot: {token: env:UNSET}}
people: {dana: {token: file:/absent/token}}
groups: {default: {members: [dana]}}
targets: {a: {http: {url: "https://a.test", ca: /absent/ca.pem}}}`)
	equal(t, "contacts", must(config.Peek("c.yaml")), &config.Contacts{
		Console: "http://127.0.0.1:8471/console/",
		Listen:  config.Address{Network: "unix", Addr: "/run/agents.sock"},
		Admin:   config.Address{Network: "tcp", Addr: "127.0.0.1:8471"},
		Agents:  map[string]secretref.Ref{"bot": ref("env:UNSET")},
		People:  map[string]secretref.Ref{"dana": ref("file:/absent/token")},
	})

	write(t, "c.yaml", minimal+"amdin: 127.0.0.1:1")
	_, err := config.Peek("c.yaml")
	equal(t, "error", fmt.Sprint(err), `c.yaml:4: amdin: unknown key; did you mean "admin"?`)
}

func TestAMissingFileCanBeToldApart(t *testing.T) {
	if _, err := config.Load(filepath.Join(t.TempDir(), "absent.yaml")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("error = %v", err)
	}
}
