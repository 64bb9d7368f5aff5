package slacktest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A Call is one request of the app.
type Call struct {
	Method string
	At     time.Time
	// Args are its arguments less the token; those that are not strings, as JSON.
	Args map[string]string
	// Error is Slack's error code, "http_500" or the like, "reply_lost", or empty.
	Error string
}

// Calls lists the calls of one method in order, or with [AnyMethod] all of them.
func (s *Server) Calls(method string) []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return method != AnyMethod && c.Method != method })
}

type arguments map[string]string

func (a arguments) on(name string) bool  { return a[name] == "true" || a[name] == "1" }
func (a arguments) off(name string) bool { return a[name] == "false" || a[name] == "0" }

// A refusal is Slack's "ok": false. With faults, the app is to blame.
type refusal struct {
	code   string
	needed string
	faults []string
}

func refuse(code string) *refusal { return &refusal{code: code} }

func fault(code, format string, args ...any) *refusal {
	return &refusal{code: code, faults: []string{fmt.Sprintf(format, args...)}}
}

type method struct {
	serve func(*Server, arguments) (object, *refusal)
	token string
	scope string
	rate  rate
	// formOnly methods ignore a JSON body.
	formOnly bool
}

var methods = map[string]method{
	"apps.connections.open":        {serve: (*Server).connectionsOpen, token: AppToken, rate: tier3},
	"auth.test":                    {serve: (*Server).authTest, token: BotToken, rate: tier4},
	"chat.postMessage":             {serve: (*Server).postMessage, token: BotToken, scope: "chat:write", rate: posting},
	"chat.postEphemeral":           {serve: (*Server).postEphemeral, token: BotToken, scope: "chat:write", rate: tier4},
	"chat.update":                  {serve: (*Server).updateMessage, token: BotToken, scope: "chat:write", rate: tier3},
	"conversations.info":           {serve: (*Server).conversationsInfo, token: BotToken, rate: tier3, formOnly: true},
	"files.getUploadURLExternal":   {serve: (*Server).beginUpload, token: BotToken, scope: "files:write", rate: tier4, formOnly: true},
	"files.completeUploadExternal": {serve: (*Server).completeUpload, token: BotToken, scope: "files:write", rate: tier4},
	"usergroups.list":              {serve: (*Server).usergroupsList, token: BotToken, scope: "usergroups:read", rate: tier2},
	"usergroups.users.list":        {serve: (*Server).usergroupsUsersList, token: BotToken, scope: "usergroups:read", rate: tier2},
	"users.info":                   {serve: (*Server).usersInfo, token: BotToken, scope: "users:read", rate: tier4, formOnly: true},
	"views.open":                   {serve: (*Server).viewsOpen, token: BotToken, rate: tier4},
	"views.push":                   {serve: (*Server).viewsPush, token: BotToken, rate: tier4},
	"views.update":                 {serve: (*Server).viewsUpdate, token: BotToken, rate: tier4},
}

func (s *Server) serveAPI(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("method")
	m, known := methods[name]
	args, token, unreadable := readArguments(r, m.formOnly)
	defer s.change()()
	if token == BotToken {
		w.Header().Set("X-OAuth-Scopes", strings.Join(s.options.Scopes, ","))
	}
	s.answer(w, name, args, http.StatusOK, func() (object, *refusal) {
		if !known {
			return nil, fault("unknown_method", "the stand-in has no such method")
		}
		if refused := cmp.Or(unreadable, s.authorize(m, token)); refused != nil {
			return nil, refused
		}
		return m.serve(s, args)
	})
}

// answer serves one call, unless a script or a rate says otherwise, and records it.
func (s *Server) answer(w http.ResponseWriter, name string, args arguments, refusedStatus int, serve func() (object, *refusal)) {
	call := Call{Method: name, At: s.options.Now(), Args: args}
	defer func() { s.calls = append(s.calls, call) }()

	failure := cmp.Or(s.scripted(name), s.limited(name, args))
	if failure.Status != 0 {
		call.Error = fmt.Sprint("http_", failure.Status)
		if failure.Status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", fmt.Sprint(max(1, int((failure.RetryAfter+time.Second-1)/time.Second))))
			writeJSON(w, failure.Status, object{"ok": false, "error": "ratelimited"})
		} else {
			http.Error(w, http.StatusText(failure.Status), failure.Status)
		}
		return
	}
	reply, refused := object(nil), refuse(failure.Error)
	if failure.Error == "" {
		reply, refused = serve()
	}
	status := http.StatusOK
	if refused != nil {
		s.blame(name, refused)
		call.Error, status = refused.code, refusedStatus
		reply = object{"error": refused.code, "response_metadata": object{"messages": refused.faults}}
		if refused.needed != "" {
			reply["needed"], reply["provided"] = refused.needed, strings.Join(s.options.Scopes, ",")
		}
	}
	if failure.LoseReply {
		call.Error = "reply_lost"
		panic(http.ErrAbortHandler)
	}
	reply["ok"] = refused == nil
	writeJSON(w, status, reply)
}

func (s *Server) blame(where string, refused *refusal) {
	for _, detail := range refused.faults {
		s.violate("%s: %s: %s", where, refused.code, detail)
	}
}

func (s *Server) authorize(m method, token string) *refusal {
	switch token {
	case "":
		return refuse("not_authed")
	case m.token:
		return s.require(m.scope)
	case BotToken, AppToken:
		return refuse("not_allowed_token_type")
	}
	return refuse("invalid_auth")
}

// SetScopes replaces the bot token's scopes, as reinstalling the app does.
func (s *Server) SetScopes(scopes ...string) {
	defer s.change()()
	s.options.Scopes = slices.Clone(scopes)
}

func (s *Server) granted(scope string) bool { return slices.Contains(s.options.Scopes, scope) }

func (s *Server) require(scope string) *refusal {
	if scope == "" || s.granted(scope) {
		return nil
	}
	return &refusal{code: "missing_scope", needed: scope}
}

// readArguments takes a token from the header or a form, never from JSON or the query.
func readArguments(r *http.Request, formOnly bool) (args arguments, token string, refused *refusal) {
	args, token = arguments{}, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if err := r.ParseForm(); err != nil {
		return args, token, fault("invalid_form_data", "%v", err)
	}
	for name := range r.Form {
		args[name] = r.Form.Get(name)
	}
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media == "application/json" && !formOnly {
		refused = args.addJSON(r.Body)
	}
	delete(args, "token")
	return args, cmp.Or(token, r.PostForm.Get("token")), refused
}

func (a arguments) addJSON(from io.Reader) *refusal {
	body, err := io.ReadAll(from)
	if err != nil {
		return refuse("request_timeout")
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return fault("invalid_json", "%v", err)
	}
	for name, raw := range fields {
		var text string
		if json.Unmarshal(raw, &text) != nil {
			text = string(raw)
		}
		a[name] = text
	}
	return nil
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A caller that left needs no answer.
}
