package config

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/executors"
)

func readMCP(s *section) executors.MCPConfig {
	c := executors.MCPConfig{
		Command:        readCommand(s.key("command")),
		Env:            readVariables(s.key("env")),
		Dir:            s.key("dir").file(),
		URL:            s.key("url").text(),
		CA:             s.key("ca").ca(),
		AllowPlaintext: s.key("allow_plaintext").boolean(),
		Auth:           readHTTPAuth(s.key("auth")),
	}
	if len(c.Command) > 0 {
		c.Dir = cmp.Or(c.Dir, s.p.dir)
	}
	return c
}

func readCommand(v value) []string {
	words := v.texts()
	if len(words) > 0 && strings.Contains(words[0], "/") {
		words[0] = v.resolvePath(words[0])
	}
	return words
}

func readVariables(v value) map[string]executors.MCPVariable {
	if v.empty() {
		return nil
	}
	variables := map[string]executors.MCPVariable{}
	for _, e := range v.entries() {
		variables[e.key] = readVariable(e.value)
	}
	return variables
}

// readVariable takes no bare literal, so that neither a mistyped reference nor a pasted secret passes for one.
func readVariable(v value) executors.MCPVariable {
	if v.node != nil && v.node.Kind == yaml.MappingNode {
		s := v.section()
		defer s.close()
		return executors.MCPVariable{Value: s.key("value").text()}
	}
	if scheme, _, _ := strings.Cut(v.text(), ":"); scheme != "env" && scheme != "file" && scheme != "vault" {
		v.fault(`not a reference; write "env:NAME", "file:PATH" or "vault:PATH#FIELD" for a secret, or {value: TEXT} for anything else`)
		return executors.MCPVariable{}
	}
	return executors.MCPVariable{Secret: v.credential()}
}
