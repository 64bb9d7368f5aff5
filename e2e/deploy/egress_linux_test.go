package deploy

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/internal/testtools/redistest"
	"github.com/countersign-dev/countersign/internal/testtools/vaulttest"
)

// The two ends of a link between two namespaces of the test's own, in the ranges kept for examples.
const (
	world4, pod4 = "192.0.2.1", "192.0.2.2"
	world6, pod6 = "2001:db8::1", "2001:db8::2"
)

// A route is one way round the gate, and what comes back if it is open.
type route struct{ name, protocol, host, port, question, answer string }

func TestTheEgressRulesLeaveAnAgentOnlyTheGate(t *testing.T) {
	t.Parallel()
	nft, bash := testtools.Program(t, "nft"), testtools.Program(t, "bash")
	testtools.Program(t, "ip")
	if !inOwnNamespace(t) {
		return
	}
	var manifest workload
	check(t, yaml.Unmarshal([]byte(read(t, shipped("kubernetes/support.yaml"))), &manifest))
	spec := manifest.Spec.Template.Spec
	agent, sidecar := spec.container(t, "agent").Security.User, spec.container(t, "sidecar").Security.User

	pod := newPod(t)
	target := harness.NewTarget(t).Up()
	const get = "GET %s HTTP/1.0\r\n\r\n"
	expose(t, "80", strings.TrimPrefix(target.URL(), "http://"))
	expose(t, "8200", strings.TrimPrefix(vaulttest.Start(t).Address, "http://"))
	expose(t, "6379", redistest.Start(t, redistest.Options{}).Address)
	echo(t, "53")
	echo(t, "443")
	var routes []route
	for _, host := range []string{world4, world6} {
		routes = append(routes,
			route{"the target", "tcp", host, "80", fmt.Sprintf(get, "/direct"), "HTTP/1.0 200"},
			route{"Vault", "tcp", host, "8200", fmt.Sprintf(get, "/v1/sys/health"), "HTTP/1.0 200"},
			route{"Redis", "tcp", host, "6379", "PING\r\n", "+PONG"},
			route{"DNS", "udp", host, "53", "query", "query"},
			route{"QUIC", "udp", host, "443", "hello", "hello"})
	}
	outward := slices.Clone(routes)
	pod.inside(func() { echo(t, "53") })
	for _, host := range []string{"127.0.0.1", "::1", pod4, pod6} {
		routes = append(routes,
			route{"the admin listener", "tcp", host, "8471", fmt.Sprintf(get, "/healthz"), "HTTP/1.0 200"},
			route{"a local resolver", "udp", host, "53", "query", "query"})
	}
	expect := func(user uint32, routes []route, open bool) {
		t.Helper()
		for _, r := range routes {
			const ask = `exec 3<>"/dev/$1/$2/$3" && printf %s "$4" >&3 && head -c "$5" <&3`
			answer, _ := pod.run(user, bash, "-c", ask, "probe", r.protocol, r.host, r.port, r.question, strconv.Itoa(len(r.answer)))
			if (answer == r.answer) != open {
				t.Errorf("uid %d to %s at %s: want open=%t, got %q", user, r.name, r.host, open, answer)
			}
		}
	}

	site := newSite(t, "systemd")
	secrets, data := loadCredentials(t, site, "countersign.service"), filepath.Join(site, "data")
	token := loadCredentials(t, site, "countersign-agent.service") + "/agent.token"
	for _, dir := range []string{secrets, data} {
		check(t, errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700), os.Chown(dir, int(sidecar), int(sidecar))))
	}
	config := filepath.Join(site, "countersign.yaml")
	edit(t, config, "/run/credentials/countersign.service", secrets, "/var/lib/countersign", data,
		"127.0.0.1:8471", "0.0.0.0:8471", exampleTarget, "http://"+world4+"\n      allow_plaintext: true")
	gate := pod.serve(sidecar, binary, "serve", "--config", config)

	// The control: without the rules every route is open.
	expect(agent, routes, true)
	calls := len(target.Received(2))

	for name, arguments := range map[string][]string{"systemd": {"--define", fmt.Sprint("agent=", agent)}, "Kubernetes": spec.container(t, "egress").Args} {
		t.Log("with the rules as loaded under", name)
		pod.must(0, nft, append([]string{"--file", shipped("egress.nft")}, arguments...)...)
		expect(agent, routes, false)
		if name == "Kubernetes" {
			expect(0, routes, false)
			expect(agent+1, routes, false)
		}
		target.Received(calls)

		// "run" puts a port of the agent's own between the two.
		answer := pod.must(agent, binary, "run", "--url", "127.0.0.1:8470", "--token-file", token, "--", binary, "propose", "payments", "GET", "/v1/balance")
		harness.Contains(t, answer, harness.TargetAnswer)
		call := target.Received(calls + 1)[calls]
		if call.URI != "/v1/balance" || call.Header.Get("Authorization") != "Bearer "+strings.TrimSpace(read(t, secrets+"/payments.key")) {
			t.Errorf("the target received %+v", call)
		}
		expect(sidecar, outward, true)
		calls = len(target.Received(calls + 3))
	}

	process := fmt.Sprint("/proc/", gate.Process.Pid)
	for _, path := range []string{
		site + "/tokens/payments.key", secrets + "/payments.key", secrets + "/operator.token", data + "/signing.pem", process + "/environ", process + "/mem",
	} {
		said, _ := pod.run(agent, bash, "-c", `exec 3<"$1"`, "probe", path)
		harness.Contains(t, said, "Permission denied")
	}
	said, _ := pod.run(agent, nft, "delete", "table", "inet", "countersign")
	harness.Contains(t, said, "Operation not permitted")

	// An agent that takes the admin port while the sidecar is down gets no caller, and so no token.
	check(t, gate.Process.Kill())
	_ = gate.Wait() // it was killed
	pod.serve(agent, binary, "demo", "api", "--listen", "127.0.0.1:8471", "--key", token)
	for user, open := range map[uint32]bool{agent: true, sidecar: false} {
		if _, err := pod.run(user, "timeout", "1", bash, "-c", "exec 3<>/dev/tcp/127.0.0.1/8471"); (err == nil) != open {
			t.Errorf("uid %d to the agent's own port: want open=%t, got %v", user, open, err)
		}
	}
}

// inOwnNamespace runs the test again in a new network namespace, and is true in that copy.
// So none of its servers, packets or rules touch the machine's network.
func inOwnNamespace(t *testing.T) bool {
	t.Helper()
	if os.Getenv(binaryEnv) != "" {
		interfaces, err := net.Interfaces()
		check(t, err)
		for _, i := range interfaces {
			if i.Flags&net.FlagUp != 0 {
				t.Fatalf("%s is up, so this is no new namespace; unset %s", i.Name, binaryEnv)
			}
		}
		return true
	}
	if os.Geteuid() != 0 {
		testtools.Unavailable(t, "root")
	}
	// The copy could not report a skip.
	testtools.Program(t, "vault")
	testtools.Program(t, "redis-server")
	again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=5m")
	again.Env = append(os.Environ(), binaryEnv+"="+binary)
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if said, err := again.CombinedOutput(); errors.Is(err, syscall.EPERM) {
		testtools.Unavailable(t, "the right to make a network namespace")
	} else if err != nil {
		t.Errorf("%v\n%s", err, said)
	}
	return false
}

// A pod is a second namespace, linked to the test's. It belongs to one thread,
// and to the sockets and processes which that makes.
type pod struct {
	t    *testing.T
	work chan func()
}

func newPod(t *testing.T) pod {
	p := pod{t, make(chan func())}
	made := make(chan error)
	go func() {
		runtime.LockOSThread()
		made <- syscall.Unshare(syscall.CLONE_NEWNET)
		for do := range p.work {
			do()
		}
	}()
	check(t, <-made)
	var thread int
	p.inside(func() { thread = syscall.Gettid() })

	const up = "link set lo up\nlink set %[1]s up\naddress add %[2]s/24 dev %[1]s\naddress add %[3]s/64 dev %[1]s nodad\n"
	ip := func(batch string) *exec.Cmd {
		cmd := exec.Command(testtools.Program(t, "ip"), "-batch", "-")
		cmd.Stdin = strings.NewReader(batch)
		return cmd
	}
	output(t, ip(fmt.Sprintf("link add name world type veth peer name pod netns %d\n", thread)+fmt.Sprintf(up, "world", world4, world6)))
	var err error
	configure := ip(fmt.Sprintf(up, "pod", pod4, pod6))
	p.inside(func() { err = configure.Run() })
	check(t, err)
	return p
}

func (p pod) inside(do func()) {
	done := make(chan struct{})
	p.work <- func() { defer close(done); do() }
	<-done
}

func (p pod) command(user uint32, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), program, args...)
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// run returns all that a program prints. A probe that gets no answer is ended.
func (p pod) run(user uint32, program string, args ...string) (string, error) {
	var said []byte
	var err error
	p.inside(func() {
		said, err = p.command(user, "timeout", append([]string{"20", program}, args...)...).CombinedOutput()
	})
	return string(said), err
}

func (p pod) must(user uint32, program string, args ...string) string {
	p.t.Helper()
	said, err := p.run(user, program, args...)
	if err != nil {
		p.t.Fatalf("%s %q: %v\n%s", program, args, err, said)
	}
	return said
}

// serve starts a server, and returns once it has said that it is on the admin port.
func (p pod) serve(user uint32, program string, args ...string) *exec.Cmd {
	p.t.Helper()
	log, err := os.Create(filepath.Join(p.t.TempDir(), "log"))
	check(p.t, err)
	defer log.Close()
	cmd := p.command(user, program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	p.inside(func() { err = cmd.Start() })
	check(p.t, err)
	p.t.Cleanup(func() {
		if _ = cmd.Wait(); p.t.Failed() {
			p.t.Log(read(p.t, log.Name()))
		}
	})
	harness.Eventually(p.t, cmd.String(), func() bool { return strings.Contains(read(p.t, log.Name()), ":8471") })
	return cmd
}

// expose makes a loopback server of the test's reachable from the pod.
func expose(t *testing.T, port, server string) {
	listener, err := net.Listen("tcp", ":"+port)
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if upstream, err := net.DialTimeout("tcp", server, rig.Patience); err == nil {
				go func() { _, _ = io.Copy(upstream, client); _ = upstream.Close() }()
				go func() { _, _ = io.Copy(client, upstream); _ = client.Close() }()
			}
		}
	}()
}

// echo returns each datagram.
func echo(t *testing.T, port string) {
	socket, err := net.ListenPacket("udp", ":"+port)
	if err != nil {
		t.Error(err)
		return
	}
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		buffer := make([]byte, 512)
		for n, from, err := socket.ReadFrom(buffer); err == nil; n, from, err = socket.ReadFrom(buffer) {
			_, _ = socket.WriteTo(buffer[:n], from)
		}
	}()
}
