package main

import (
	"encoding/json/v2"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// placeholderToken is for clients that will not start without one. The sidecar drops it.
const placeholderToken = "countersign-placeholder"

// surroundings is what leads a program to the sidecar.
type surroundings struct {
	setup              *wire.ProxySetup
	user               wire.ProxyUser
	token, kubeContext string
}

func (s surroundings) proxyURL() string {
	return (&url.URL{Scheme: "http", User: url.UserPassword(s.user.String(), s.token), Host: s.user.Self}).String()
}

// prepare writes files into dir, and returns the variables to set.
func (s surroundings) prepare(dir string) (settings []string, _ error) {
	// The program may change its folder.
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	ca, kubeconfig := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "kubeconfig")
	set := func(value string, names ...string) {
		for _, name := range names {
			settings = append(settings, name+"="+value)
		}
	}
	set(s.proxyURL(), "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
	set(ca, "SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
	set("1", "NODE_USE_ENV_PROXY")
	// Otherwise git is refused once on each connection before it sends the token.
	set("basic", "GIT_HTTP_PROXY_AUTHMETHOD")
	set(placeholderToken, "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
	set(kubeconfig, "KUBECONFIG")
	set("http://"+s.user.Self, "COUNTERSIGN_URL")
	set(s.token, "COUNTERSIGN_TOKEN")
	set(s.user.Task, "COUNTERSIGN_TASK")

	text, err := json.Marshal(s.kubeconfig(ca))
	return settings, errors.Join(err, os.WriteFile(ca, []byte(s.setup.CA), 0o600), os.WriteFile(kubeconfig, text, 0o600))
}

type kubeconfig struct {
	APIVersion     string      `json:"apiVersion"`
	Kind           string      `json:"kind"`
	CurrentContext string      `json:"current-context"`
	Clusters       []kubeEntry `json:"clusters"`
	Contexts       []kubeEntry `json:"contexts"`
	Users          []kubeEntry `json:"users"`
}

type kubeEntry struct {
	Name    string            `json:"name"`
	Cluster map[string]string `json:"cluster,omitempty"`
	Context map[string]string `json:"context,omitempty"`
	User    map[string]string `json:"user,omitempty"`
}

// kubeconfig has a context for each target. Unlike HTTPS_PROXY, its proxy-url also holds for loopback.
func (s surroundings) kubeconfig(ca string) kubeconfig {
	k := kubeconfig{
		APIVersion: "v1", Kind: "Config", CurrentContext: s.kubeContext,
		Users: []kubeEntry{{Name: programName, User: map[string]string{"token": placeholderToken}}},
	}
	for _, t := range s.setup.Targets {
		k.Clusters = append(k.Clusters, kubeEntry{Name: t.Name, Cluster: map[string]string{"server": t.URL, "certificate-authority": ca, "proxy-url": s.proxyURL()}})
		k.Contexts = append(k.Contexts, kubeEntry{Name: t.Name, Context: map[string]string{"cluster": t.Name, "user": programName}})
	}
	return k
}

// inherited returns environ without what would lead around the proxy, and without
// the secrets that are not the agent's: a person's token under any name, and every
// variable that the sidecar's config or this one refers to. An agent's machine often has no config.
func inherited(environ []string, setup *wire.ProxySetup, configPath string) []string {
	withheld := []string{"NO_PROXY", "ALL_PROXY", configEnv, "COUNTERSIGN_ADMIN_URL", "COUNTERSIGN_ADMIN_TOKEN", "COUNTERSIGN_ADMIN_TOKEN_FILE"}
	text, _ := os.ReadFile(configPath)
	withheld = slices.Concat(withheld, setup.Withhold, config.Variables(text))
	tokens := []string{strings.TrimSpace(os.Getenv("COUNTERSIGN_ADMIN_TOKEN"))}
	if contacts, err := config.Peek(configPath); err == nil {
		for _, ref := range contacts.People {
			token, _ := ref.Read() // one that cannot be read here cannot be recognised
			tokens = append(tokens, token)
		}
	}
	return slices.DeleteFunc(environ, func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(withheld, func(other string) bool { return strings.EqualFold(name, other) }) ||
			slices.ContainsFunc(tokens, func(token string) bool { return token != "" && strings.Contains(value, token) })
	})
}
