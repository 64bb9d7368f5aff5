package main

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"time"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
)

// startServer runs another project's program on a free loopback port, and waits until it listens.
func startServer(ctx context.Context, name string, command func(program, port string) *exec.Cmd) (*rig.Process, string, error) {
	program, err := testtools.Find(name)
	if err != nil {
		return nil, "", fmt.Errorf("%w: %w", errMissing, err)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", err
	}
	_ = free.Close()
	server, err := rig.Start(command(program, strconv.Itoa(free.Addr().(*net.TCPAddr).Port)))
	if err != nil {
		return nil, "", err
	}
	address := free.Addr().String()
	for until := time.Now().Add(rig.Patience); ctx.Err() == nil && time.Now().Before(until); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			return server, address, conn.Close()
		}
	}
	server.Kill()
	return nil, "", fmt.Errorf("%s did not start:\n%s", name, server.Output())
}
