package config

import (
	"strings"

	"github.com/countersign-dev/countersign/executors"
)

func readHTTP(s *section) executors.HTTPConfig {
	return executors.HTTPConfig{
		URL:               s.key("url").text(),
		ConnectTo:         s.key("connect_to").text(),
		CA:                s.key("ca").ca(),
		AllowPlaintext:    s.key("allow_plaintext").boolean(),
		AcceptDoubts:      s.key("accept_doubts").texts(),
		Auth:              readHTTPAuth(s.key("auth")),
		IdempotencyHeader: s.key("idempotency_header").text(),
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
		OAuth2: optional(s.key("oauth2"), readOAuth2),
	}
}

func readBasicAuth(s *section) executors.BasicAuth {
	user := s.key("user")
	auth := executors.BasicAuth{User: user.text(), Password: s.key("password").credential()}
	// No user holds a colon, so this cannot be a name.
	if scheme, _, ok := strings.Cut(auth.User, ":"); ok && (scheme == "env" || scheme == "file" || scheme == "vault") {
		auth.User, auth.UserRef = "", user.credential()
	}
	return auth
}

func readOAuth2(s *section) executors.OAuth2 {
	return executors.OAuth2{
		TokenURL:     s.need("token_url", "give the provider's token endpoint").text(),
		ClientID:     s.need("client_id", "give the id that the provider issued").text(),
		ClientSecret: s.need("client_secret", `refer to it, as in "vault:secret/crm#client_secret"`).credential(),
		Scopes:       s.key("scopes").texts(),
		Audience:     s.key("audience").text(),
		CA:           s.key("ca").ca(),
		SecretInBody: s.key("secret_in_body").boolean(),
	}
}

func readNamedSecret(s *section) executors.NamedSecret {
	return executors.NamedSecret{Name: s.key("name").text(), Value: s.key("value").credential()}
}

func readHeaderSecret(s *section) executors.NamedSecret {
	secret := readNamedSecret(s)
	secret.Prefix = s.key("prefix").text()
	return secret
}
