package vaulttest

import (
	"encoding/json/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
)

// An Engine is Vault's RabbitMQ engine, over a stand-in for the broker in which
// Vault creates a user for each lease and deletes it on revocation.
type Engine struct {
	// Path gives a new username and password at each read.
	Path string

	mu        sync.Mutex
	passwords map[string]string
	minted    int
}

// Dynamic mounts an [Engine].
func (s *Server) Dynamic(mount string) *Engine {
	s.t.Helper()
	e := &Engine{Path: mount + "/creds/agent", passwords: map[string]string{}}
	broker := httptest.NewServer(http.HandlerFunc(e.serve))
	s.t.Cleanup(broker.Close)
	s.Mount(mount, "rabbitmq")
	s.Write(mount+"/config/connection", Data{"connection_uri": broker.URL, "username": "admin", "password": "admin", "verify_connection": false})
	s.Write(mount+"/roles/agent", Data{"tags": "management"})
	return e
}

func (e *Engine) serve(w http.ResponseWriter, r *http.Request) {
	var user struct {
		Password string `json:"password"`
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	switch name, isUser := strings.CutPrefix(r.URL.Path, "/api/users/"); {
	case isUser && r.Method == http.MethodPut && json.UnmarshalRead(r.Body, &user) == nil:
		e.passwords[name] = user.Password
		e.minted++
	case isUser && r.Method == http.MethodDelete:
		delete(e.passwords, name)
	default:
		w.WriteHeader(http.StatusNotFound)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// Admits reports whether a request's Basic credential is a live one.
func (e *Engine) Admits(r *http.Request) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	user, password, _ := r.BasicAuth()
	return password != "" && e.passwords[user] == password
}

// Minted counts the credentials that were ever made.
func (e *Engine) Minted() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.minted
}

// Live counts the credentials that are not revoked.
func (e *Engine) Live() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.passwords)
}
