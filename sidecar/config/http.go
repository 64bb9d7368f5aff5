package config

import "github.com/countersign-dev/countersign/executors"

func readHTTP(s *section) executors.HTTPConfig {
	return executors.HTTPConfig{
		URL:            s.key("url").text(),
		CA:             s.key("ca").file(),
		AllowPlaintext: s.key("allow_plaintext").boolean(),
		AcceptDoubts:   s.key("accept_doubts").texts(),
		Auth:           readHTTPAuth(s.key("auth")),
	}
}

func (v value) texts() []string {
	var texts []string
	for _, item := range v.items() {
		texts = append(texts, item.text())
	}
	return texts
}

func readHTTPAuth(v value) executors.HTTPAuth {
	s := v.section()
	defer s.close()
	return executors.HTTPAuth{
		Bearer: s.key("bearer").credential(),
		Basic:  optional(s.key("basic"), readBasicAuth),
		Header: optional(s.key("header"), readHeaderSecret),
		Query:  optional(s.key("query"), readNamedSecret),
	}
}

func readBasicAuth(s *section) executors.BasicAuth {
	return executors.BasicAuth{User: s.key("user").text(), Password: s.key("password").credential()}
}

func readNamedSecret(s *section) executors.NamedSecret {
	return executors.NamedSecret{Name: s.key("name").text(), Value: s.key("value").credential()}
}

func readHeaderSecret(s *section) executors.NamedSecret {
	secret := readNamedSecret(s)
	secret.Prefix = s.key("prefix").text()
	return secret
}
