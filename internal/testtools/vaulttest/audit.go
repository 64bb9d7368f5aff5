package vaulttest

import (
	"bytes"
	"encoding/json/v2"
	"path/filepath"
	"slices"
	"strings"
)

// An event is a line of the audit log, which is written in the clear.
type event struct {
	Type    string `json:"type"`
	Request struct {
		Path  string `json:"path"`
		Token string `json:"client_token"`
	} `json:"request"`
	Response struct {
		Auth struct {
			Token string `json:"client_token"`
		} `json:"auth"`
		Data Data `json:"data"`
	} `json:"response"`
}

func (s *Server) auditFile() string { return filepath.Join(s.dir, "audit.log") }

func (s *Server) events() []event {
	s.t.Helper()
	var events []event
	for line := range bytes.Lines(s.file(s.auditFile())) {
		// The last line may be half written.
		if bytes.HasSuffix(line, []byte("\n")) {
			var e event
			s.must(json.Unmarshal(line, &e))
			events = append(events, e)
		}
	}
	return events
}

// Asked counts the requests for paths that start with prefix, by Vault's own
// audit log. The test's own, with the root token, are left out.
func (s *Server) Asked(prefix string) (count int) {
	s.t.Helper()
	for _, e := range s.events() {
		if ours := e.Request.Token == s.RootToken || e.Request.Path == "sys/audit/test"; e.Type == "request" && !ours && strings.HasPrefix(e.Request.Path, prefix) {
			count++
		}
	}
	return count
}

// Secrets returns every token, secret id and generated password that Vault has handed out.
func (s *Server) Secrets() []string {
	s.t.Helper()
	secrets := []string{s.RootToken}
	for _, e := range s.events() {
		secretID, _ := e.Response.Data["secret_id"].(string)
		password, _ := e.Response.Data["password"].(string)
		secrets = append(secrets, e.Response.Auth.Token, secretID, password)
	}
	slices.Sort(secrets)
	return slices.DeleteFunc(slices.Compact(secrets), func(secret string) bool { return secret == "" })
}
