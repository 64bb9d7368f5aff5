// Package rig builds, configures and runs the real binary, for tests and benchmarks.
package rig

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Build compiles the binary into dir, with flags for "go build", and returns its path.
func Build(dir string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "countersign")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binary)
	build.Args = append(append(build.Args, flags...), "github.com/countersign-dev/countersign/cmd/countersign")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return binary, nil
}

// Serve starts a sidecar on the config in dir, with env added to its environment.
func Serve(binary, dir string, env ...string) (*Process, error) {
	serve := exec.Command(binary, "serve", "--config", filepath.Join(dir, ConfigFile))
	serve.Env = append(os.Environ(), env...)
	return Start(serve)
}

// Addresses are where a sidecar listens: HOST:PORT or unix:PATH.
type Addresses struct {
	Agents string `json:"agents"`
	Admin  string `json:"admin"`
}

// Ready waits until a sidecar says where it listens.
func Ready(sidecar *Process) (at Addresses, err error) {
	line, err := sidecar.AwaitLine(`"msg":"ready"`)
	if err == nil {
		err = json.Unmarshal([]byte(line), &at)
	}
	return at, err
}
