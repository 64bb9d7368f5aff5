// Package slacktest is a strict stand-in for one Slack workspace with one app.
//   - It listens on loopback, and sends callbacks only to loopback.
//   - What Slack documents as refused is refused, with Slack's error.
//   - What an app should never do is also kept as a violation.
//   - People can press only what is in front of them; anything else is built by hand.
//   - It shares no code with the app or its Slack library, so their mistakes do not cancel out.
//
// It follows Slack's documentation, and has not been compared with live Slack.
// Where the documentation is silent it assumes what is worse for the app.
//
// Give the app [Server.APIURL], [BotToken], and either [AppToken] for Socket
// Mode or [SigningSecret] and [Server.SetRequestURL] for signed callbacks.
package slacktest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

// The app's credentials and identity.
const (
	BotToken      = "xoxb-slacktest-bot-token"
	AppToken      = "xapp-slacktest-app-token"
	SigningSecret = "slacktest-signing-secret"

	TeamID      = "T0HOME"
	OtherTeamID = "T0OTHER"
	AppID       = "A0APP"
	BotID       = "B0BOT"
	BotUserID   = "U0BOT"
)

// Options may be left zero.
type Options struct {
	// Scopes are the bot token's. Nil grants every scope that a method here needs.
	Scopes []string
	// RateLimits turns on the documented rates, answered with 429 and Retry-After.
	RateLimits bool
	// Now is the clock for signatures, triggers, response URLs and rates.
	// The wait for an acknowledgement is always in real time.
	Now func() time.Time
}

// A Server is the workspace. Its methods are safe for concurrent use.
type Server struct {
	http    *httptest.Server
	options Options
	client  *http.Client

	mu         sync.Mutex
	changed    chan struct{}
	serial     int
	violations []string
	received   []Document
	calls      []Call

	users    map[string]User
	channels map[string]Channel
	groups   map[string]UserGroup
	messages []*Message
	modals   map[string][]*View // each person's stack
	files    []*File

	scripts   map[string]*script
	rates     map[string][]time.Time
	triggers  map[string]*trigger
	responses map[string]*responseURL

	requestURL string
	tickets    map[string]bool
	sockets    []*socket
	acks       map[string]chan []byte
}

// New starts a workspace whose only member is the app's bot.
func New(options Options) *Server {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Scopes == nil {
		options.Scopes = []string{"chat:write", "channels:read", "groups:read", "users:read", "usergroups:read", "files:write"}
	}
	s := &Server{
		options: options,
		client: &http.Client{
			Transport:     &http.Transport{IdleConnTimeout: time.Second},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Timeout:       ackWithin,
		},
		changed:   make(chan struct{}),
		users:     map[string]User{BotUserID: {ID: BotUserID, Name: "countersign", Kind: Bot}},
		channels:  map[string]Channel{},
		groups:    map[string]UserGroup{},
		modals:    map[string][]*View{},
		scripts:   map[string]*script{},
		rates:     map[string][]time.Time{},
		triggers:  map[string]*trigger{},
		responses: map[string]*responseURL{},
		tickets:   map[string]bool{},
		acks:      map[string]chan []byte{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/{method}", s.serveAPI)
	mux.HandleFunc("POST /actions/{id}", s.serveResponseURL)
	mux.HandleFunc("POST /upload/{id}", s.serveUpload)
	mux.HandleFunc("GET /link/{ticket}", s.serveSocket)
	s.http = httptest.NewServer(mux)
	return s
}

// APIURL stands in for https://slack.com/api/.
func (s *Server) APIURL() string { return s.http.URL + "/api/" }

// Close stops the server and drops its connections.
func (s *Server) Close() {
	s.http.Close()
	s.DropConnections()
	s.client.CloseIdleConnections()
}

// Wait returns once done reports true, or with the context's error. It asks
// again after every change in the workspace; done may call the server.
func (s *Server) Wait(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Violations lists the app's own faults: malformed or oversized content, late
// acknowledgements, expired triggers. Errors that come from the state of the
// workspace, such as a missing scope or channel, are only in [Server.Calls].
func (s *Server) Violations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.violations)
}

// change locks the workspace. The function it returns unlocks it and wakes every Wait.
func (s *Server) change() (done func()) {
	s.mu.Lock()
	return func() {
		close(s.changed)
		s.changed = make(chan struct{})
		s.mu.Unlock()
	}
}

func (s *Server) violate(format string, args ...any) {
	s.violations = append(s.violations, fmt.Sprintf(format, args...))
}

func (s *Server) newID(prefix string) string {
	s.serial++
	return fmt.Sprintf("%s%06d", prefix, s.serial)
}

func (s *Server) newTimestamp() string { return s.newID(fmt.Sprint(s.options.Now().Unix(), ".")) }
