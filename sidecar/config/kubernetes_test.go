package config_test

import "testing"

const accountAgent = "agents: {bot: {service_account: agents/bot}}\n"

func TestKubernetesDefaultsToThePodsOwnCluster(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "::1")
	t.Setenv("KUBERNETES_SERVICE_PORT", "6443")
	const mounted = "/var/run/secrets/kubernetes.io/serviceaccount/"
	k := load(t, minimal+accountAgent).Kubernetes
	if k.URL != "https://[::1]:6443" || k.CA != mounted+"ca.crt" || k.Token.Path() != mounted+"token" || k.Audience != "countersign" {
		t.Errorf("got %+v", k)
	}
	if k := load(t, minimal).Kubernetes; k != nil {
		t.Errorf("without a service account there is %+v", k)
	}
}

func TestFaultsInServiceAccounts(t *testing.T) {
	refused(t, minimal+"agents: {bot: {service_account: bot}}", `4: agents.bot.service_account: is not a service account; write NAMESPACE/NAME…`)
	refused(t, minimal+"agents: {a: {service_account: x/y}, b: {service_account: x/y}}", `4: agents.b.service_account: a has this service account too; …`)
	refused(t, minimal+accountAgent+`kubernetes: {url: "http://127.0.0.1:8001"}`, `5: kubernetes.url: must be the API server's https URL; …`)
	refused(t, minimal+accountAgent+`kubernetes: {token: "file:dana.token"}`, `5: kubernetes.token: the same secret as people.dana.token (line 2); …`)
}
