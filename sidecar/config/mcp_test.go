package config_test

import (
	"path/filepath"
	"testing"

	"github.com/countersign-dev/countersign/executors"
)

func TestMCPSettingsReachTheirFields(t *testing.T) {
	c := load(t, minimal+`targets: {files: {mcp: {command: [./server, -v], env: {KEY: "env:SHORT", MODE: {value: "env:x"}}}}}`)
	got := *c.Targets["files"].MCP
	equal(t, "mcp", got, executors.MCPConfig{
		Command: []string{filepath.Join(got.Dir, "server"), "-v"}, Dir: got.Dir,
		Env: map[string]executors.MCPVariable{"KEY": {Secret: ref("env:SHORT")}, "MODE": {Value: "env:x"}},
	})
}

func TestMCPFaults(t *testing.T) {
	for section, want := range map[string]string{
		`{command: [a], url: "https://a"}`:                       `url: the server has both a command and a url; …`,
		`{dir: a}`:                                               `command: the server has neither a command nor a url; …`,
		`{command: [a], env: {KEY: hunter2}}`:                    `env.KEY: not a reference; …`,
		`{command: [a], env: {KEY: "env:UNSET"}}`:                `env.KEY: secret env:UNSET is not set…`,
		`{command: [a], env: {KEY: "file:dana.token"}}`:          `env.KEY: the same secret as people.dana.token…`,
		`{command: [a], auth: {bearer: "env:SHORT"}}`:            `auth: this is only for a server with a url; …`,
		`{url: "https://a", env: {A: {value: b}}}`:               `env: this is only for a server with a command; …`,
		`{url: "http://a.example", auth: {bearer: "env:SHORT"}}`: `url: http:// would send the credential unencrypted; …`,
	} {
		refused(t, minimal+`targets: {files: {mcp: `+section+`}}`, "4: targets.files.mcp."+want)
	}
}
