package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
)

var errNoRedis = errors.New(`there is no Redis; "make test" installs one`)

// startOnRedis starts a sidecar whose ledger is a Redis with an append-only file, on the same cores.
func startOnRedis(s settings, t *target) (*side, error) {
	server, address, err := s.serveRedis()
	if err != nil {
		return nil, err
	}
	config := configFor(t)
	config.UseRedis(rig.RedisAt(address), rig.NewKey())
	side, err := s.sidecarSide(config)
	if err != nil {
		server.Kill()
		return nil, err
	}
	side.ledger = server
	side.footnote = func(ctx context.Context) (string, error) { return memoryPerAction(ctx, address, side.delivered) }
	return side, nil
}

func (s settings) serveRedis() (server *rig.Process, address string, err error) {
	program, err := testtools.Find("redis-server")
	if err != nil {
		return nil, "", fmt.Errorf("%w (%w)", errNoRedis, err)
	}
	dir, err := os.MkdirTemp(s.dir, "redis-")
	if err != nil {
		return nil, "", err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", err
	}
	_ = free.Close()
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	server, err = rig.Start(exec.Command(program, "--bind", "127.0.0.1", "--port", port, "--dir", dir, "--save", "", "--appendonly", "yes"))
	if err != nil {
		return nil, "", err
	}
	if _, err = server.AwaitLine("Ready to accept connections"); err != nil {
		server.Kill()
	}
	return server, free.Addr().String(), err
}

func memoryPerAction(ctx context.Context, address string, actions int) (string, error) {
	client := redis.NewClient(&redis.Options{Addr: address})
	defer client.Close()
	info := client.InfoMap(ctx, "memory")
	used, err := strconv.Atoi(info.Item("Memory", "used_memory"))
	if err != nil {
		return "", fmt.Errorf("reading the memory of Redis: %w", errors.Join(info.Err(), err))
	}
	log, err := client.MemoryUsage(ctx, "countersign:{bench}:log", 0).Result()
	return fmt.Sprintf("Redis holds %d bytes for each action, %d of them claims", used/actions, int(log)/actions), err
}
