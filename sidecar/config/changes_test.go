package config_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/sidecar/config"
)

func TestChangesNameTheirKeys(t *testing.T) {
	const base = minimal + `
policy: ./rules
ledger: {url: "redis://127.0.0.1", ca: ca.pem}
signing_key: file:signing.pem
targets:
  api: {http: {url: "https://a.test", ca: ca.pem, auth: {bearer: "file:api.key"}}}
  tools: {mcp: {command: [sh], env: {KEY: "file:tools.key"}}}
`
	load(t, minimal)
	write := func(name, text string) { equal(t, "writing", os.WriteFile(name, []byte(text), 0o600), nil) }
	ca := testtools.NewAuthority(t)
	write("ca.pem", ca.PEM)
	write("api.key", "one")
	write("tools.key", "one")
	write("followed.yaml", base)
	before := must(config.Load("followed.yaml"))
	check := func(name, text string, want, restart config.Changes) {
		t.Helper()
		write(name, text)
		after, _, err := before.Reload()
		equal(t, "the error", err, nil)
		changes := before.ChangesTo(after)
		equal(t, name+": changes", changes, want)
		equal(t, name+": those that need a restart", append(config.Changes(nil), changes.NeedRestart()...), restart)
		before = after
	}
	check("followed.yaml", base+"listen: 127.0.0.1:8470\ntimes: {decide: 60m}", nil, nil)
	check("api.key", "two", nil, nil)
	check("tools.key", "two", config.Changes{"targets.tools.mcp.env.KEY"}, nil)
	other, _ := ca.Issue("a.test", time.Now())
	check("ca.pem", ca.PEM+other, config.Changes{"ledger.ca", "targets.api.http.ca"}, nil)
	check("followed.yaml", strings.Replace(base, "ca.pem}", "ca.pem, username: next, password: 'file:api.key'}", 1), config.Changes{"ledger.password", "ledger.username"}, nil)
	check("followed.yaml", strings.Replace(base, "127.0.0.1", "127.0.0.2", 1), config.Changes{"ledger", "ledger.password", "ledger.username"}, config.Changes{"ledger"})
	check("followed.yaml", base, config.Changes{"ledger"}, config.Changes{"ledger"})
	check("followed.yaml", base+"log: {level: debug, format: json}\ntls: {admin: {cert: c, key: k}}\nlimits: {result: 1KB}",
		config.Changes{"limits", "log.format", "log.level", "tls"}, config.Changes{"log.format", "tls"})
}

func TestTLSIsNeverQuietlyOff(t *testing.T) {
	load(t, minimal)
	for section, want := range map[string]string{
		"tls: {listen: }":         "tls.listen.cert: missing",
		"tls: {admin: {cert: c}}": "tls.admin.key: missing",
		"tls: {cert: c, key: k}":  "tls.cert: unknown key",
		"tls: true":               "tls: must hold keys",
		"listen: unix:s\ntls: {listen: {cert: c, key: k}}":                "unix socket",
		"public_url: http://localhost:1\ntls: {admin: {cert: c, key: k}}": "write https://",
	} {
		equal(t, "writing", os.WriteFile("tls.yaml", []byte(minimal+section), 0o600), nil)
		if _, err := config.Load("tls.yaml"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
