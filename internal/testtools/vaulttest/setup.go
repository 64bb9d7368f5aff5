package vaulttest

import (
	"maps"
	"strings"
	"time"
)

// Write writes as root, and returns the data of the answer.
func (s *Server) Write(path string, data Data) Data {
	s.t.Helper()
	answer, err := s.Root.Logical().Write(path, data)
	s.must(err)
	if answer == nil {
		return nil
	}
	return answer.Data
}

// Read reads as root. It returns nil if nothing is there.
func (s *Server) Read(path string) Data {
	s.t.Helper()
	answer, err := s.Root.Logical().Read(path)
	s.must(err)
	if answer == nil {
		return nil
	}
	return answer.Data
}

// Mount enables a secrets engine, such as "kv" (version 1), "kv-v2" or "ssh".
func (s *Server) Mount(path, engine string) {
	s.t.Helper()
	s.Write("sys/mounts/"+path, Data{"type": engine})
}

// Put stores a secret at a path as typed to "vault kv put".
func (s *Server) Put(path string, fields Data) {
	s.t.Helper()
	mount := s.Read("sys/internal/ui/mounts/" + path)
	if options, _ := mount["options"].(Data); options["version"] == "2" {
		prefix := mount["path"].(string)
		path, fields = prefix+"data/"+strings.TrimPrefix(path, prefix), Data{"data": fields}
	}
	s.AwaitUpgrade(func() error {
		_, err := s.Root.Logical().Write(path, fields)
		return err
	})
}

// AwaitUpgrade repeats a call while a KV engine is still preparing version 2.
func (s *Server) AwaitUpgrade(call func() error) {
	s.t.Helper()
	err := call()
	for tries := 0; err != nil && strings.Contains(strings.ToLower(err.Error()), "upgrad") && tries < 500; tries++ {
		time.Sleep(20 * time.Millisecond)
		err = call()
	}
	s.must(err)
}

// Policy writes a policy.
func (s *Server) Policy(name, hcl string) {
	s.t.Helper()
	s.must(s.Root.Sys().PutPolicy(name, hcl))
}

// Token returns a new token with a policy. settings, such as "ttl", may be nil.
func (s *Server) Token(policy string, settings Data) string {
	s.t.Helper()
	answer, err := s.Root.Logical().Write("auth/token/create", with(Data{"policies": []string{policy}}, settings))
	s.must(err)
	return answer.Auth.ClientToken
}

// AppRole enables that login at mount, for a role with a policy. settings,
// such as "token_max_ttl", may be nil.
func (s *Server) AppRole(mount, policy string, settings Data) (roleID, secretID string) {
	s.t.Helper()
	s.Write("sys/auth/"+mount, Data{"type": "approle"})
	role := "auth/" + mount + "/role/sidecar"
	s.Write(role, with(Data{"token_policies": policy}, settings))
	return s.Read(role + "/role-id")["role_id"].(string), s.Write(role+"/secret-id", nil)["secret_id"].(string)
}

// RevokeLogins revokes every token that a login at mount gave.
func (s *Server) RevokeLogins(mount string) {
	s.t.Helper()
	s.Write("sys/leases/revoke-prefix/auth/"+mount, nil)
}

// Leases counts the live leases, or tokens, that were issued at a path.
func (s *Server) Leases(path string) int {
	s.t.Helper()
	answer, err := s.Root.Logical().List("sys/leases/lookup/" + path)
	s.must(err)
	if answer == nil {
		return 0
	}
	keys, _ := answer.Data["keys"].([]any)
	return len(keys)
}

func with(base, settings Data) Data {
	maps.Copy(base, settings)
	return base
}
