package deploy

import (
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/internal/testtools/kubetest"
)

// A workload is a Deployment or a StatefulSet.
type workload struct {
	Metadata struct{ Namespace string }
	Spec     struct {
		Replicas int
		Template struct{ Spec podSpec }
	}
}

type podSpec struct {
	Account         string      `yaml:"serviceAccountName"`
	Automount       *bool       `yaml:"automountServiceAccountToken"`
	SharesProcesses bool        `yaml:"shareProcessNamespace"`
	InitContainers  []container `yaml:"initContainers"`
	Containers      []container
	Volumes         []volume
}

type container struct {
	Name          string
	Command, Args []string
	Env           []struct{ Name, Value string }
	Mounts        []mount `yaml:"volumeMounts"`
	Security      struct {
		User uint32 `yaml:"runAsUser"`
	} `yaml:"securityContext"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type mount struct {
	Name string
	Path string `yaml:"mountPath"`
}

type probe struct {
	Get struct{ Scheme, Path string } `yaml:"httpGet"`
}

type volume struct {
	Name      string
	ConfigMap struct{ Name string } `yaml:"configMap"`
	Secret    struct {
		Name string `yaml:"secretName"`
	}
	Token     struct{ Path, Audience string } `yaml:"serviceAccountToken"`
	Projected struct{ Sources []volume }
}

func (p podSpec) container(t *testing.T, name string) container {
	t.Helper()
	for _, c := range slices.Concat(p.InitContainers, p.Containers) {
		if c.Name == name {
			return c
		}
	}
	t.Fatalf("the pod has no container %q", name)
	return container{}
}

// A node stands in for the kubelet. It runs a container's command as a plain
// process, with its volumes in a folder and their paths changed to match.
type node struct {
	*kubetest.Server
	t *testing.T
}

func (n node) workload(namespace, name string) (w workload) {
	n.t.Helper()
	check(n.t, yaml.Unmarshal([]byte(n.Kubectl("get", "-n", namespace, name, "-o", "yaml")), &w))
	return w
}

// A sandbox is one container, ready to run.
type sandbox struct {
	container
	t     *testing.T
	root  string
	paths *strings.Replacer
}

func (n node) sandbox(w workload, name string) *sandbox {
	n.t.Helper()
	pod := w.Spec.Template.Spec
	s := &sandbox{container: pod.container(n.t, name), t: n.t, root: n.t.TempDir()}
	var moved []string
	for _, m := range s.Mounts {
		moved = append(moved, m.Path, s.path(m.Path))
		check(n.t, os.MkdirAll(s.path(m.Path), 0o755))
	}
	s.paths = strings.NewReplacer(moved...)
	for _, m := range s.Mounts {
		for _, v := range pod.Volumes {
			if v.Name == m.Name {
				n.fill(s, s.path(m.Path), w, v)
			}
		}
	}
	return s
}

func (n node) fill(s *sandbox, dir string, w workload, v volume) {
	n.t.Helper()
	namespace := w.Metadata.Namespace
	switch {
	case v.ConfigMap.Name != "":
		for name, text := range n.data(namespace, "configmap/"+v.ConfigMap.Name) {
			write(n.t, filepath.Join(dir, name), s.paths.Replace(text))
		}
	case v.Secret.Name != "":
		for name, encoded := range n.data(namespace, "secret/"+v.Secret.Name) {
			text, err := base64.StdEncoding.DecodeString(encoded)
			check(n.t, err)
			write(n.t, filepath.Join(dir, name), string(text))
		}
	case v.Token.Path != "":
		write(n.t, filepath.Join(dir, v.Token.Path), n.Token(namespace, w.Spec.Template.Spec.Account, strings.Fields(v.Token.Audience)...))
	}
	for _, source := range v.Projected.Sources {
		n.fill(s, dir, w, source)
	}
}

func (n node) data(namespace, name string) map[string]string {
	n.t.Helper()
	var object struct{ Data map[string]string }
	check(n.t, yaml.Unmarshal([]byte(n.Kubectl("get", "-n", namespace, name, "-o", "yaml")), &object))
	return object.Data
}

func (s *sandbox) path(inside string) string { return filepath.Join(s.root, inside) }

// setenv replaces a variable of the container's.
func (s *sandbox) setenv(name, value string) {
	s.Env = append(slices.Clip(s.Env), struct{ Name, Value string }{name, value})
}

// exec is "kubectl exec".
func (s *sandbox) exec(program string, args ...string) *exec.Cmd {
	s.t.Helper()
	switch {
	case program == "countersign":
		program = binary
	case !filepath.IsAbs(program):
		program = testtools.Program(s.t, program)
	}
	cmd := exec.Command(program)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, s.paths.Replace(arg))
	}
	// Without a bus address, a library inside Vault starts a D-Bus daemon that outlives it.
	cmd.Dir, cmd.Env = s.root, []string{"HOME=" + s.root, "DBUS_SESSION_BUS_ADDRESS=disabled:"}
	for _, variable := range s.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+s.paths.Replace(variable.Value))
	}
	return cmd
}

// entrypoint is the container's own command.
func (s *sandbox) entrypoint() *exec.Cmd { return s.exec(s.Command[0], s.Command[1:]...) }
