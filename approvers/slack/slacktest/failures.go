package slacktest

import (
	"net/http"
	"slices"
	"time"
)

// Names to use beside those of Web API methods.
const (
	AnyMethod   = "*"
	ResponseURL = "response_url"
	Upload      = "upload"
)

// A Failure is one way for a call to go wrong. Set Error, Status or LoseReply.
type Failure struct {
	// Error is answered with status 200 and "ok": false.
	Error string
	// Status is an HTTP status, such as 500 or 429.
	Status int
	// RetryAfter goes with 429, in whole seconds and at least one.
	RetryAfter time.Duration
	// LoseReply applies the call and hangs up in place of answering.
	LoseReply bool
}

type script struct {
	next    []Failure
	lasting Failure
}

// Fail makes the next calls of a method fail, one for each failure.
func (s *Server) Fail(method string, failures ...Failure) {
	defer s.change()()
	script := s.script(method)
	script.next = append(script.next, failures...)
}

// Break makes every call of a method fail until [Server.Mend].
func (s *Server) Break(method string, failure Failure) {
	defer s.change()()
	s.script(method).lasting = failure
}

// Mend undoes [Server.Fail] and [Server.Break] for the same method.
func (s *Server) Mend(method string) {
	defer s.change()()
	delete(s.scripts, method)
}

func (s *Server) script(method string) *script {
	if s.scripts[method] == nil {
		s.scripts[method] = &script{}
	}
	return s.scripts[method]
}

func (s *Server) scripted(method string) Failure {
	for _, script := range []*script{s.script(method), s.script(AnyMethod)} {
		if len(script.next) > 0 {
			failure := script.next[0]
			script.next = script.next[1:]
			return failure
		}
		if script.lasting != (Failure{}) {
			return script.lasting
		}
	}
	return Failure{}
}

type rate struct {
	calls      int
	per        time.Duration
	perChannel bool
}

var (
	tier2 = rate{calls: 20, per: time.Minute}
	tier3 = rate{calls: 50, per: time.Minute}
	tier4 = rate{calls: 100, per: time.Minute}
	// Slack allows a post a second, and short bursts of no stated size.
	posting = rate{calls: 3, per: 3 * time.Second, perChannel: true}
)

func (s *Server) limited(method string, args arguments) Failure {
	limit, key, now := methods[method].rate, method, s.options.Now()
	if !s.options.RateLimits || limit.calls == 0 {
		return Failure{}
	}
	if limit.perChannel {
		key += " " + args["channel"]
	}
	s.rates[key] = slices.DeleteFunc(s.rates[key], func(at time.Time) bool { return now.Sub(at) >= limit.per })
	if recent := s.rates[key]; len(recent) >= limit.calls {
		return Failure{Status: http.StatusTooManyRequests, RetryAfter: recent[0].Add(limit.per).Sub(now)}
	}
	s.rates[key] = append(s.rates[key], now)
	return Failure{}
}
