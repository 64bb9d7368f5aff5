package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/ledger"
)

// openLedger returns the ledger of each namespace. The embedded ledger has only one.
func (s *Sidecar) openLedger() (func(namespace string) ledger.Ledger, error) {
	c := s.config
	if c.Redis == nil {
		store, err := ledger.OpenEmbedded(filepath.Join(c.Data, "ledger"), time.Now, s.log)
		if err != nil {
			return nil, err
		}
		s.closers = append(s.closers, store.Close)
		return func(string) ledger.Ledger { return store }, nil
	}
	store, err := openRedis(c, s.log)
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, store.Close)
	s.redis, s.loginFrom = store, c
	if err := store.Check(context.Background()); errors.Is(err, ledger.ErrUnavailable) {
		s.log.Warn("Redis is away; nothing runs until it answers", "error", err)
	} else if err != nil {
		return nil, fmt.Errorf("this Redis cannot be the ledger: %w", err)
	}
	return store.Ledger, nil
}

// renewLogin hands Redis's client the credentials in c, unless they are for another Redis.
func (s *Sidecar) renewLogin(c *config.Config) {
	if s.redis == nil {
		return
	}
	if changes := s.loginFrom.ChangesTo(c); changes.Touch("ledger") && !slices.Contains(changes, "ledger") {
		s.redis.Renew(redisConfig(c.Redis))
		s.loginFrom = c
	}
}

// loginError returns why the login to Redis on disk is not in use, or nil if it is.
func (s *Sidecar) loginError() error {
	if s.redis == nil {
		return nil
	}
	if err := s.redis.RenewalError(); err != nil {
		return fmt.Errorf("the old login to Redis serves until the new one works: %w", err)
	}
	return nil
}

func redisConfig(r *config.Redis) ledger.RedisConfig {
	return ledger.RedisConfig{
		Addresses: r.Addresses, SentinelMaster: r.SentinelMaster, Cluster: r.Cluster, DB: r.DB, TLS: r.TLS, Replicas: r.Replicas,
		Username: r.Username, Password: r.Password.Reveal(), SentinelUsername: r.SentinelUsername, SentinelPassword: r.SentinelPassword.Reveal(),
	}
}

func openRedis(c *config.Config, log *slog.Logger) (*ledger.Redis, error) {
	store, err := ledger.OpenRedis(redisConfig(c.Redis), log)
	if err == nil {
		store.Ledger(c.Name) // checks cover the namespaces that are open
	}
	return store, err
}

func checkRedis(ctx context.Context, c *config.Config) []Finding {
	const subject = "ledger"
	store, err := openRedis(c, slog.New(slog.DiscardHandler))
	if err == nil {
		defer store.Close()
		err = store.Check(ctx)
	}
	if errors.Is(err, ledger.ErrUnavailable) {
		return []Finding{{subject, Failure, err.Error(), "Check that Redis is running and takes writes, and the address and TLS settings under ledger. Nothing runs until then."}}
	}
	if err != nil {
		deployments := c.Name
		if servesFleet(c) {
			deployments = "*"
		}
		return []Finding{{subject, Failure, err.Error(), "Nothing runs until this is mended. An ACL user needs this rule: " + ledger.RedisACL(deployments)}}
	}
	findings := []Finding{{Subject: subject, Level: OK, Detail: "Redis answers, and evicts no keys"}}
	for _, advice := range store.Advice(ctx) {
		findings = append(findings, Finding{subject, Warning, advice, "docs/operations.md says what each loss costs."})
	}
	if c.Audit.Archive == "" {
		findings = append(findings, Finding{"audit", Warning,
			fmt.Sprintf("this instance archives no claims; unless another does, a deployment stops taking actions at %d claims", c.Audit.Backlog),
			"Set audit.archive on one instance that has a lasting disk. If a desk has it, nothing more is needed."})
	}
	return findings
}
