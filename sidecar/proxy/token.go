package proxy

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// identify finds an agent's token wherever an SDK may put an API key: in any
// header, after any scheme, or in any query parameter.
func (d *Door) identify(header http.Header, path string, site executors.HTTPSite) (caller door.Identity, problem *wire.Problem) {
	try := func(token string) bool {
		var why *wire.Problem
		caller, why = d.agents.Identify(token)
		problem = cmp.Or(problem, why)
		return caller.Known()
	}
	tryHeader := func(value string) bool { return slices.ContainsFunc(keysIn(value), try) }
	if tryHeader(header.Get("Authorization")) || tryHeader(strings.TrimPrefix(header.Get(site.CredentialHeader), site.CredentialPrefix)) {
		return caller, nil
	}
	for _, values := range header {
		if slices.ContainsFunc(values, tryHeader) {
			return caller, nil
		}
	}
	_, query, _ := strings.Cut(path, "?")
	for pair := range strings.SplitSeq(query, "&") {
		if _, value := decodePair(pair); try(value) {
			return caller, nil
		}
	}
	return caller, problem
}

// keysIn returns the parts of a header's value that could be a key.
func keysIn(value string) []string {
	scheme, key, hasScheme := strings.Cut(value, " ")
	if !hasScheme {
		return []string{value}
	}
	if key = strings.TrimSpace(key); strings.EqualFold(scheme, "Basic") {
		if pair, err := base64.StdEncoding.DecodeString(key); err == nil {
			user, password, _ := strings.Cut(string(pair), ":")
			return []string{password, user}
		}
	}
	return []string{key}
}

func holdsToken(value, token string) bool {
	return strings.Contains(value, token) || len(value) > len(token) && slices.Contains(keysIn(value), token)
}

func decodePair(pair string) (name, value string) {
	name, value, _ = strings.Cut(pair, "=")
	// What is malformed becomes "", which matches nothing.
	name, _ = url.QueryUnescape(name)
	value, _ = url.QueryUnescape(value)
	return name, value
}

// withoutCredential drops the parameters that hold the token or stand for the
// target's credential, and leaves the others as they are written.
func withoutCredential(target string, site executors.HTTPSite, token string) string {
	path, query, _ := strings.Cut(target, "?")
	if query == "" {
		return target
	}
	kept := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, value := decodePair(pair)
		return value == token || name != "" && name == site.CredentialParameter
	})
	if len(kept) == 0 {
		return path
	}
	return path + "?" + strings.Join(kept, "&")
}

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

// refuseStrayToken covers the places from which the token cannot be removed without changing what the request means.
func refuseStrayToken(m *gate.Message, token string) error {
	decoded, err := url.PathUnescape(m.Path)
	if err != nil {
		// One stray percent sign must not hide what the other escapes spell.
		decoded = percentEscape.ReplaceAllStringFunc(m.Path, func(escape string) string { b, _ := url.PathUnescape(escape); return b })
	}
	var place string
	switch {
	case strings.Contains(m.Path, token) || strings.Contains(decoded, token):
		place = "URL"
	case strings.Contains(m.Task, token) || strings.Contains(m.Reason, token):
		place = "task or reason"
	case bytes.Contains(m.Body, []byte(token)):
		place = "body"
	default:
		return nil
	}
	return wire.Refuse(wire.InvalidRequest, "Send the token only in a header or as a query parameter of its own.",
		"the agent's token is in the request's %s, where approvers and the target would see it", place)
}
