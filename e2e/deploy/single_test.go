package deploy

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/internal/testtools"
)

const refund = `{"charge":"ch_1","amount":90000}`

// proposeRefund adds the arguments to an agent's "countersign", and returns the id of the waiting action.
func proposeRefund(t *testing.T, agent *exec.Cmd) string {
	t.Helper()
	agent.Args = append(agent.Args, "propose", "payments", "POST", "/v1/refunds", "-d", refund, "--wait", "0", "--json")
	answer, _ := agent.Output() // it exits with 4 while the action waits
	var action struct{ ID, State string }
	if err := yaml.Unmarshal(answer, &action); err != nil || action.State != "pending" {
		t.Fatalf("the refund is not pending: %s", answer)
	}
	return action.ID
}

func checkRefund(t *testing.T, call harness.Call, key string) {
	t.Helper()
	if call.Method != http.MethodPost || call.URI != "/v1/refunds" || call.Body != refund || call.Header.Get("Authorization") != "Bearer "+key {
		t.Errorf("the target received %+v", call)
	}
}

// newSite follows docs/deploy.md: "countersign init", then the files of one folder of deploy/.
func newSite(t *testing.T, folder string) string {
	t.Helper()
	// The test's own folder is closed to other users, and its name is too long for a unix socket.
	dir, err := os.MkdirTemp("", "cs-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o755))
	output(t, exec.Command(binary, "init", dir, "--agent", "agent", "--person", "operator"))
	files, err := filepath.Glob(shipped(folder + "/*"))
	check(t, err)
	for _, file := range files {
		write(t, filepath.Join(dir, filepath.Base(file)), read(t, file))
	}
	return dir
}

// approveRefund takes a refund to the target, through a sidecar that runs from the site.
func approveRefund(t *testing.T, site string, target *harness.Target, agentEnv ...string) {
	t.Helper()
	command := func(env []string, args ...string) *exec.Cmd {
		cmd := exec.Command(binary, args...)
		cmd.Dir, cmd.Env = site, append([]string{}, env...)
		return cmd
	}
	serve(t, command(nil, "serve"), "msg=ready")
	id := proposeRefund(t, command(agentEnv))
	target.Received(0)
	output(t, command(nil, "approve", id))
	harness.Contains(t, output(t, command(agentEnv, "wait", id)), harness.TargetAnswer)
	checkRefund(t, target.Received(1)[0], strings.TrimSpace(read(t, filepath.Join(site, "tokens", "payments.key"))))
}

func TestTheComposeProjectTakesAnActionToTheTarget(t *testing.T) {
	t.Parallel()
	site, target := newSite(t, "compose"), harness.NewTarget(t).Up()
	render := exec.Command(testtools.Program(t, "docker-compose"), "config")
	render.Dir, render.Env = site, []string{"HOME=" + site, "AGENT_IMAGE=my-agent"}
	var project struct {
		Services map[string]struct {
			Network     string `yaml:"network_mode"`
			Environment map[string]string
			Secrets     []struct{ Source, Target string }
			Healthcheck struct{ Test []string }
		}
		Secrets map[string]struct{ File string }
	}
	check(t, yaml.Unmarshal([]byte(output(t, render)), &project))
	agent, sidecar := project.Services["agent"], project.Services["sidecar"]
	if agent.Network != "none" || len(agent.Secrets) != 1 || agent.Secrets[0].Source != "agent.token" {
		t.Errorf("the agent has a network or another's secret: %+v", agent)
	}

	paths := []string{"/run/countersign/", site + "/"}
	for _, secret := range sidecar.Secrets {
		paths = append(paths, secret.Target, project.Secrets[secret.Source].File)
	}
	edit(t, filepath.Join(site, "countersign.yaml"),
		append(paths, "/var/lib/countersign", site+"/data", "0.0.0.0:8471", testtools.FreeAddress(t), exampleTarget, target.URL())...)
	var env []string
	for name, value := range agent.Environment {
		env = append(env, name+"="+strings.NewReplacer(paths...).Replace(value))
	}
	approveRefund(t, site, target, env...)

	health := exec.Command(binary, sidecar.Healthcheck.Test[2:]...)
	health.Dir, health.Env = site, []string{}
	output(t, health)
}

// settings returns the values of one key of a systemd unit.
func settings(t *testing.T, unit, key string) (values []string) {
	t.Helper()
	for _, line := range regexp.MustCompile("(?m)^"+key+"=(.*)$").FindAllStringSubmatch(read(t, shipped("systemd/"+unit)), -1) {
		values = append(values, line[1])
	}
	return values
}

// loadCredentials does systemd's work for a unit of the site, and returns the folder.
func loadCredentials(t *testing.T, site, unit string) string {
	t.Helper()
	dir := filepath.Join(site, "credentials", unit)
	for _, credential := range settings(t, unit, "LoadCredential") {
		name, source, _ := strings.Cut(credential, ":")
		write(t, filepath.Join(dir, name), read(t, strings.Replace(source, "/etc/countersign", site, 1)))
	}
	return dir
}

func TestTheSystemdConfigTakesAnActionToTheTarget(t *testing.T) {
	t.Parallel()
	site, target := newSite(t, "systemd"), harness.NewTarget(t).Up()
	edit(t, filepath.Join(site, "countersign.yaml"),
		"/run/credentials/countersign.service", loadCredentials(t, site, "countersign.service"), "/var/lib/countersign", site+"/data",
		"127.0.0.1:8470", testtools.FreeAddress(t), "127.0.0.1:8471", testtools.FreeAddress(t), exampleTarget, target.URL())
	approveRefund(t, site, target)
}

func TestSystemdAcceptsTheUnitsAndRatesThemWell(t *testing.T) {
	t.Parallel()
	analyze := testtools.Program(t, "systemd-analyze")
	for _, name := range []string{"countersign.service", "countersign-agent.service"} {
		// It looks for each program.
		unit := filepath.Join(t.TempDir(), name)
		write(t, unit, strings.NewReplacer("/usr/local/bin/countersign", binary, "+nft", "+"+testtools.Program(t, "nft")).Replace(read(t, shipped("systemd/"+name))))
		// An unknown key is only a warning. Those about the machine's own units do not count.
		if said, err := exec.Command(analyze, "verify", unit).CombinedOutput(); err != nil || strings.Contains(string(said), name) {
			t.Errorf("verify: %v\n%s", err, said)
		}
		// In tenths: 2.0 on a scale from 0 to 10.
		output(t, exec.Command(analyze, "security", "--offline=true", "--threshold=20", unit))
	}
}
