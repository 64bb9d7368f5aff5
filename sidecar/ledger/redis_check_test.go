package ledger

import (
	"bytes"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools/redistest"
)

func wantUnfit(t *testing.T, r *Redis, phrase string) {
	t.Helper()
	err := r.Check(t.Context())
	if err == nil || errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want a refusal with %q", err, phrase)
	} else if password := r.config.Password; password != "" && strings.Contains(err.Error(), password) {
		t.Errorf("the password is in %q", err)
	}
}

func TestCheckNamesTheMistake(t *testing.T) {
	t.Parallel()
	plain := standalone(redistest.Start(t, redistest.Options{}))
	guarded := asUser(standalone(redistest.Start(t, redistest.Options{TLS: true, ACL: RedisACL(deployment)})))
	node := standalone(redistest.StartCluster(t, redistest.Options{}).Servers[0])
	sentinel := standalone(redistest.StartGroup(t, redistest.Options{Program: redistest.Valkey}).Sentinels[0])
	for _, c := range []struct {
		want   string
		config RedisConfig
		change func(*RedisConfig)
	}{
		{"check the user name and password", guarded, func(c *RedisConfig) { c.Password = "a-wrong-one" }},
		{"check the user name and password", guarded, func(c *RedisConfig) { c.Username, c.Password = "", "" }},
		{"give the CA", guarded, func(c *RedisConfig) { c.TLS = &tls.Config{} }},
		{"no database 99", plain, func(c *RedisConfig) { c.DB = 99 }},
		{"turn Cluster mode off", plain, func(c *RedisConfig) { c.Cluster = true }},
		{"turn Cluster mode on", node, func(*RedisConfig) {}},
		{"is not a Sentinel", plain, func(c *RedisConfig) { c.SentinelMaster = redistest.MasterName }},
		{"is a Sentinel", sentinel, func(*RedisConfig) {}},
		{`named "other"`, sentinel, func(c *RedisConfig) { c.SentinelMaster = "other" }},
	} {
		c.change(&c.config)
		wantUnfit(t, connect(t, c.config), c.want)
	}

	r := connect(t, guarded)
	r.Ledger(deployment)
	if err := r.Check(t.Context()); err != nil {
		t.Errorf("its own deployment: %v", err)
	}
	r.Ledger("other")
	wantUnfit(t, r, "lacks a permission")

	if err := plain.checkServer(serverInfo{"redis_version": "6.2.14"}); err == nil || !strings.Contains(err.Error(), "7.0 or later") {
		t.Errorf("an old version: %v", err)
	}
}

func TestEachPermissionIsNeededAndNoneSplitsABatch(t *testing.T) {
	t.Parallel()
	for _, program := range programs {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t, redistest.Options{Program: program, ACL: RedisACL(deployment)})
			for permission := range strings.FieldsSeq(redisCommands + " +channels") {
				if strings.HasPrefix(permission, "+cluster") {
					continue
				}
				rule := []any{"acl", "setuser", redistest.Username}
				for word := range strings.FieldsSeq(RedisACL(deployment)) {
					if word != permission && (permission != "+channels" || word[0] != '&') {
						rule = append(rule, word)
					}
				}
				server.Do(rule...)
				c := asUser(standalone(server))
				c.DB, c.Replicas = 1, map[string]int{"+wait": 1}[permission]
				r := connect(t, c)
				t.Log("without", permission)
				wantUnfit(t, r, "lacks a permission")

				b := claim("", "nonce"+permission)
				b.Add("count", 1, 99, long)
				b.Insert("index", "m")
				b.Announce("k")
				b.Append([]byte(permission))
				_ = r.Ledger(deployment).Commit(t.Context(), b) // either result will do, if it is whole
				r.Close()
			}
			admin := server.Client().Conn()
			defer admin.Close()
			admin.Select(t.Context(), 1)
			nonces, entries := len(admin.Keys(t.Context(), "*nonce*").Val()), admin.XLen(t.Context(), shop+"log").Val()
			if nonces == 0 || entries != int64(2*nonces) {
				t.Errorf("%d batches began, and left %d entries", nonces, entries)
			}
		})
	}
}

func TestARedisThatMayEvictIsRefused(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{MaxMemory: "64mb", Policy: "volatile-lru"})
	r := connect(t, standalone(server))
	s := subject{Ledger: r.Ledger(deployment), t: t}
	write := func() error { return s.Commit(t.Context(), claim("", "nonce")) }
	wantUnfit(t, r, "set it to noeviction")
	s.wantUnavailable(write(), "volatile-lru")

	server.Do("config", "set", "maxmemory", 0)
	s.put("k", "without a limit, nothing is evicted")

	server.Do("config", "set", "maxmemory", "64mb")
	s.wantUnavailable(s.probe(), "volatile-lru")
	s.wantUnavailable(write(), "volatile-lru")

	server.Do("config", "set", "maxmemory-policy", "noeviction")
	s.put("k", "safe")
	server.Restart()
	eventually(t, func() error { _, err := s.Get(t.Context(), "k"); return err })
	s.wantUnavailable(write(), "volatile-lru")
	s.wantValue("nonce", "")

	server.Do("config", "set", "maxmemory-policy", "noeviction")
	s.put("k", "safe")
	server.Do("config", "set", "maxmemory-policy", "allkeys-lfu")
	eventually(t, func() error {
		if _, err := s.commit(func(b *Batch) { b.Put("k", nil, long) }); err == nil || !strings.Contains(err.Error(), "allkeys-lfu") {
			return errors.New("writes alone never notice the policy")
		}
		return nil
	})
}

func TestAdviceNamesWhatCostsData(t *testing.T) {
	t.Parallel()
	sound := redistest.Start(t, redistest.Options{AOF: "always", MaxMemory: "64mb"})
	redistest.Start(t, redistest.Options{}).Follow(sound)
	for _, c := range []struct {
		server   *redistest.Server
		replicas int
		want     []string
	}{
		{redistest.Start(t, redistest.Options{}), 0, []string{"appendonly yes", "no maxmemory"}},
		{sound, 0, []string{"everysec", "a failover loses"}},
		{sound, 1, nil},
		{sound, 2, []string{"each write needs 2"}},
	} {
		config := standalone(c.server)
		config.Replicas = c.replicas
		advice := connect(t, config).Advice(t.Context())
		if len(advice) != len(c.want) {
			t.Fatalf("%q, want %q", advice, c.want)
		}
		for i, want := range c.want {
			if !strings.Contains(advice[i], want) {
				t.Errorf("%q, want %q", advice[i], want)
			}
		}
	}
}

func TestAPasswordThatRedisQuotesGoesNowhere(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{Config: []string{`rename-command AUTH ""`, `rename-command HELLO ""`}})
	c := asUser(standalone(server))
	if err := connect(t, c).Check(t.Context()); err == nil || strings.Contains(err.Error(), c.Password) {
		t.Errorf("got %v", err)
	}

	var written bytes.Buffer
	log := &clientLog{log: slog.New(slog.NewTextHandler(&written, nil))}
	log.hide(c)
	for range 100 {
		log.Printf(t.Context(), "refused: %s", c.Password)
	}
	if text := written.String(); strings.Count(text, "refused") != 1 || strings.Contains(text, c.Password) {
		t.Errorf("logged %q", text)
	}
}

func TestNamespacesOverASocketAreApart(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "redis") // a test's own folder can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	redistest.Start(t, redistest.Options{Config: []string{"unixsocket " + socket}})
	r := connect(t, RedisConfig{Addresses: []string{"unix:" + socket}})
	open := func(name string) subject { return subject{Ledger: r.Ledger(name), t: t} }

	first, second := open(deployment), open(deployment)
	first.put("k", "v")
	first.Close()
	second.wantValue("k", "v")
	open(Common).wantValue("k", "")
	for _, name := range []string{"", "*", "shop}:k:"} {
		first.wantUnavailable(open(name).probe(), "not a deployment's name")
	}
	r.Close()
	second.wantUnavailable(second.probe(), "closed")
	second.wantUnavailable(r.Check(t.Context()), "closed")
}
