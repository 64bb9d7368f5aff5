package deploy

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/internal/testtools/kubetest"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

const (
	configPath = "/etc/countersign/countersign.yaml"
	accountDir = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// A fleet is deploy/kubernetes, applied to a real API server and run from what that stores.
type fleet struct {
	node
	dir       string
	workspace *slacktest.Server
	target    *harness.Target
	// redisAt and vaultAt stand for the Services.
	redisAt, vaultAt string
	vault            *sandbox
}

func TestTheKubernetesFleetTakesAnActionThroughAClickToTheTarget(t *testing.T) {
	t.Parallel()
	f := applyFleet(t)
	support := f.workload("agents", "deployment/support")
	t.Run("only the egress container falls short of restricted", f.checkPodSecurity)
	t.Run("the agent shares only the network", func(t *testing.T) { checkSeparation(t, support.Spec.Template.Spec) })

	redis := f.redis()
	redisServer := serve(t, redis.entrypoint(), "Ready to accept connections")
	f.startVault()
	desks := f.workload("countersign", "statefulset/desk")
	for range desks.Spec.Replicas {
		f.startDesk(desks)
	}
	f.until(func() bool { return f.workspace.Connections() == 2 })
	agent, sidecar := f.startPod(support)
	other, _ := f.startPod(support)

	harness.Contains(t, output(t, agent.exec("countersign", "propose", "payments", "GET", "/v1/balance")), harness.TargetAnswer)
	id := proposeRefund(t, agent.exec("countersign"))
	f.until(func() bool { return len(rig.FindCards(f.workspace, id)) > 0 })
	f.target.Received(1)
	check(t, f.workspace.Click("U0123", rig.FindCards(f.workspace, id)[0], "Approve"))
	harness.Contains(t, output(t, other.exec("countersign", "wait", id)), harness.TargetAnswer)
	checkRefund(t, f.target.Received(2)[1], harness.Canary)

	// The agent's token and the sidecar's are of one service account.
	const agentToken = "/var/run/countersign/token"
	login := func(token string) *exec.Cmd {
		return f.vault.exec("vault", "write", "auth/kubernetes/login", "role=support", "jwt="+token)
	}
	harness.Contains(t, output(t, login(read(t, sidecar.path(accountDir+"/vault-token")))), "support")
	harness.Contains(t, refusal(t, login(read(t, agent.path(agentToken)))), "audience")
	whoami := func(token string) *exec.Cmd { return f.Command("auth", "whoami", "--token="+read(t, token)) }
	harness.Contains(t, output(t, whoami(sidecar.path(accountDir+"/token"))), "system:serviceaccount:agents:support")
	harness.Contains(t, refusal(t, whoami(agent.path(agentToken))), "Unauthorized")

	redisServer.Kill()
	serve(t, redis.entrypoint(), "Ready to accept connections")
	harness.Eventually(t, "the record to outlast a crash of Redis", func() bool { return agent.exec("countersign", "wait", id, "--timeout", "0").Run() == nil })
	f.target.Received(2)
}

func applyFleet(t *testing.T) *fleet {
	f := &fleet{
		node: node{kubetest.Start(t), t}, dir: t.TempDir(), workspace: slacktest.New(slacktest.Options{}), target: harness.NewTarget(t).Up(),
		redisAt: testtools.FreeAddress(t), vaultAt: testtools.FreeAddress(t),
	}
	t.Cleanup(f.workspace.Close)
	f.workspace.SetUser(slacktest.User{ID: "U0123"})
	f.workspace.SetChannel(slacktest.Channel{ID: "C0123", Name: "approvals"})

	check(t, os.CopyFS(f.dir, os.DirFS(shipped("kubernetes"))))
	// The checkout may hold a real fleet's.
	check(t, os.RemoveAll(f.secret("")))
	makeSecrets := func() string {
		script := exec.Command(filepath.Join(f.dir, "make-secrets.sh"))
		script.Env = []string{withPrograms(t, "openssl")}
		return output(t, script)
	}
	harness.Contains(t, makeSecrets(), "slack-bot.token", "slack-app.token")
	write(t, f.secret("slack-bot.token"), slacktest.BotToken+"\n")
	write(t, f.secret("slack-app.token"), slacktest.AppToken+"\n")
	kept := func() string {
		return read(t, f.secret("ca.key")) + read(t, f.secret("approvals.pem")) + read(t, f.secret("users.acl"))
	}
	if before, said := kept(), makeSecrets(); kept() != before || said != "" {
		t.Errorf("a second run changed a secret, or said %q", said)
	}
	harness.Contains(t, read(t, f.secret("users.acl")), ledger.RedisACL("support")+"\n", ledger.RedisACL("*")+"\n")

	// A StatefulSet whose pods would be refused is itself only warned about.
	f.Kubectl("apply", "--kustomize", f.dir, "--validate=strict", "--warnings-as-errors")
	// A controller's work.
	f.Kubectl("create", "configmap", "-n", "agents", "kube-root-ca.crt", "--from-file=ca.crt="+f.CA)
	return f
}

func (f *fleet) secret(name string) string { return filepath.Join(f.dir, "secrets", name) }

func (f *fleet) until(done func() bool) {
	f.t.Helper()
	check(f.t, rig.AwaitSlack(f.t.Context(), f.workspace, done))
}

func (f *fleet) checkPodSecurity(t *testing.T) {
	spec := f.Kubectl("get", "-n", "agents", "deployment/support", "-o", "jsonpath={.spec.template.spec}")
	create := func(namespace string) *exec.Cmd {
		cmd := f.Command("create", "--dry-run=server", "-n", namespace, "-f", "-")
		cmd.Stdin = strings.NewReader(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"support"},"spec":` + spec + `}`)
		return cmd
	}
	output(t, create("agents"))
	f.Kubectl("create", "serviceaccount", "-n", "countersign", "support")
	said := refusal(t, create("countersign"))
	harness.Contains(t, said, `violates PodSecurity "restricted`, `container "egress"`)
	for _, blamed := range []string{`"agent"`, `"sidecar"`, "host", "volume"} {
		if strings.Contains(said, blamed) {
			t.Errorf("%s is blamed too: %s", blamed, said)
		}
	}
}

func checkSeparation(t *testing.T, pod podSpec) {
	agent, sidecar := pod.container(t, "agent"), pod.container(t, "sidecar")
	if pod.SharesProcesses || pod.Automount == nil || *pod.Automount || agent.Security.User == sidecar.Security.User {
		t.Errorf("they share processes, a mounted account or a uid: %+v", pod)
	}
	for _, m := range agent.Mounts {
		if slices.ContainsFunc(sidecar.Mounts, func(other mount) bool { return other.Name == m.Name }) {
			t.Errorf("both mount %s", m.Name)
		}
	}
	if first := pod.InitContainers[0].Name; first != "egress" {
		t.Errorf("%s starts before the rules hold", first)
	}
}

func (f *fleet) redis() *sandbox {
	s := f.sandbox(f.workload("countersign", "statefulset/redis"), "redis")
	host, port, _ := net.SplitHostPort(f.redisAt)
	edit(f.t, s.path("/etc/redis/redis.conf"), "6379", port, "bind * -::*", "bind "+host)
	return s
}

// startVault follows docs/deploy.md.
func (f *fleet) startVault() {
	t := f.t
	s := f.sandbox(f.workload("countersign", "statefulset/vault"), "vault")
	f.vault = s
	edit(t, s.path("/etc/vault/vault.hcl"), "0.0.0.0:8200", f.vaultAt, "vault.countersign.svc:8200", f.vaultAt)
	s.setenv("VAULT_ADDR", "https://"+f.vaultAt)
	serve(t, s.entrypoint(), "Vault server started")
	var keys struct {
		Unseal []string `yaml:"unseal_keys_hex"`
		Root   string   `yaml:"root_token"`
	}
	check(t, yaml.Unmarshal([]byte(output(t, s.exec("vault", "operator", "init", "-key-shares=1", "-key-threshold=1", "-format=json"))), &keys))
	output(t, s.exec("vault", "operator", "unseal", keys.Unseal[0]))
	s.setenv("VAULT_TOKEN", keys.Root)
	// In a pod, Vault finds the CA and its own token at fixed paths.
	setUp := filepath.Join(f.dir, "set-up-vault.sh")
	edit(t, setUp, "https://kubernetes.default.svc", fmt.Sprintf("%s disable_local_ca_jwt=true kubernetes_ca_cert=@%s token_reviewer_jwt=%s", f.URL, f.CA, f.Token("countersign", "vault")))
	script := s.exec("/bin/sh", "-s")
	script.Env, script.Stdin = append(script.Env, withPrograms(t, "vault")), strings.NewReader(read(t, setUp))
	output(t, script)
	harness.Eventually(t, "the KV engine", func() bool {
		put := s.exec("vault", "kv", "put", "secret/support/payments", "key=-")
		put.Stdin = strings.NewReader(harness.Canary + "\n")
		return put.Run() == nil
	})
	f.probe(s.Readiness, f.vaultAt)
}

func (f *fleet) startDesk(w workload) {
	s := f.sandbox(w, "desk")
	f.start(s, "slack:\n", "slack:\n  api_url: "+f.workspace.APIURL()+"\n")
}

func (f *fleet) startPod(w workload) (agent, sidecar *sandbox) {
	agent, sidecar = f.sandbox(w, "agent"), f.sandbox(w, "sidecar")
	api, err := url.Parse(f.URL)
	check(f.t, err)
	sidecar.setenv("KUBERNETES_SERVICE_HOST", api.Hostname())
	sidecar.setenv("KUBERNETES_SERVICE_PORT", api.Port())
	defaults := fmt.Sprintf("kubernetes: {ca: '%[1]s/ca.crt', token: 'file:%[1]s/token'}\n", sidecar.path(accountDir))
	gate := f.start(sidecar, "\nagents:", "\n"+defaults+"agents:", "vault.countersign.svc:8200", f.vaultAt, exampleTarget, f.target.URL())
	for _, variable := range agent.Env {
		agent.setenv(variable.Name, strings.Replace(variable.Value, "127.0.0.1:8470", gate, 1))
	}
	return agent, sidecar
}

// start runs Countersign with these addresses replaced too, and returns where agents call it.
func (f *fleet) start(s *sandbox, addresses ...string) (gate string) {
	gate, admin := testtools.FreeAddress(f.t), testtools.FreeAddress(f.t)
	edit(f.t, s.path(configPath), append(addresses, "127.0.0.1:8470", gate, "0.0.0.0:8471", admin, "redis.countersign.svc:6379", f.redisAt)...)
	output(f.t, s.exec("countersign", "doctor", "--config", configPath))
	serve(f.t, s.entrypoint(), `"msg":"ready"`)
	f.probe(s.Liveness, admin)
	f.probe(s.Readiness, admin)
	return gate
}

func (f *fleet) probe(p probe, address string) {
	f.t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(read(f.t, f.secret("ca.crt"))))
	client := http.Client{Timeout: rig.Patience, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	location := strings.ToLower(p.Get.Scheme) + "://" + address + p.Get.Path
	harness.Eventually(f.t, location, func() bool {
		answer, err := client.Get(location)
		return err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusOK
	})
}
