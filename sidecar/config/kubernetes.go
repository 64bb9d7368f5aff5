package config

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/countersign-dev/countersign/internal/secretref"
)

// Kubernetes says where service account tokens are reviewed.
type Kubernetes struct {
	// URL is the API server's. It is "" outside a cluster if the file gives none.
	URL string
	// CA is a path.
	CA string
	// Token is the sidecar's own. It rotates, so it is read for each use.
	Token secretref.Ref
	// Audience is what an agent's token must be issued for.
	Audience string
}

const mountedAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"

// readCluster returns nil unless an agent has a service account.
func readCluster(v value, agents map[string]Agent) *Kubernetes {
	s := v.section()
	defer s.close()
	mountedToken, _ := secretref.Parse("file:"+mountedAccount+"token", "") // it is well formed
	k := &Kubernetes{
		URL:      cmp.Or(s.key("url").apiServer(), inClusterURL()),
		CA:       cmp.Or(s.key("ca").ca(), mountedAccount+"ca.crt"),
		Token:    cmp.Or(s.key("token").ownReference(), mountedToken),
		Audience: cmp.Or(s.key("audience").text(), "countersign"),
	}
	for _, agent := range agents {
		if agent.ServiceAccount != "" {
			return k
		}
	}
	return nil
}

func inClusterURL() string {
	host := os.Getenv("KUBERNETES_SERVICE_HOST")
	if host == "" {
		return ""
	}
	return "https://" + net.JoinHostPort(host, cmp.Or(os.Getenv("KUBERNETES_SERVICE_PORT"), "443"))
}

func (v value) apiServer() string {
	text := v.text()
	if u, err := url.Parse(text); text != "" && (err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "?#")) {
		v.fault(`must be the API server's https URL; write one such as "https://kubernetes.default.svc", or remove the key inside a cluster`)
	}
	return strings.TrimRight(text, "/")
}

var validAccount = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?/[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`)

// serviceAccount notes the agent in holders, which has the accounts read so far.
func (v value) serviceAccount(agent string, holders map[string]string) string {
	account := v.text()
	switch other, taken := holders[account]; {
	case account == "":
	case !validAccount.MatchString(account):
		v.fault("is not a service account; write NAMESPACE/NAME in lower case, such as agents/support-bot")
	case taken:
		v.fault("%s has this service account too; give each agent its own, or one could act as the other", other)
	default:
		holders[account] = agent
	}
	return account
}
