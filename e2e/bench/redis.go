package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// onRedis starts a sidecar whose ledger is a Redis with an append-only file, on the same cores.
func (s settings) onRedis(ctx context.Context, config *rig.Config) (*side, error) {
	dir, err := os.MkdirTemp(s.dir, "redis-")
	if err != nil {
		return nil, err
	}
	server, address, err := startServer(ctx, "redis-server", func(program, port string) *exec.Cmd {
		return exec.Command(program, "--bind", "127.0.0.1", "--port", port, "--dir", dir, "--save", "", "--appendonly", "yes")
	})
	if err != nil {
		return nil, err
	}
	config.UseRedis(rig.RedisAt(address), rig.NewKey())
	side, err := s.sidecarSide(config)
	if err != nil {
		server.Kill()
		return nil, err
	}
	side.release = server.Kill
	side.footnote = func(ctx context.Context) (string, error) {
		memory, err := memoryPerAction(ctx, address, side.delivered)
		return fmt.Sprintf("%s, and took %d us of CPU", memory, usageOf(server).cpu.Microseconds()/int64(side.delivered)), err
	}
	return side, nil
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
