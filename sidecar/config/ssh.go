package config

import (
	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/executors"
)

func readSSH(s *section) executors.SSHConfig {
	return executors.SSHConfig{
		Address:  s.key("address").text(),
		User:     s.key("user").text(),
		HostKeys: s.key("host_key").oneOrMore(),
		HostCAs:  s.key("host_ca").oneOrMore(),
		Auth:     readSSHAuth(s.key("auth")),
	}
}

// oneOrMore reads a list of texts, or a single one.
func (v value) oneOrMore() []string {
	if v.node != nil && v.node.Kind == yaml.ScalarNode {
		return []string{v.text()}
	}
	return v.texts()
}

func readSSHAuth(v value) executors.SSHAuth {
	s := v.section()
	defer s.close()
	return executors.SSHAuth{Sign: s.key("sign").credential(), Key: s.key("key").credential()}
}
