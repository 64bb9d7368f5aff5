package httpreq

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The services of git's smart HTTP protocol.
const (
	gitFetch = "git-upload-pack"
	gitPush  = "git-receive-pack"
)

// A gitCall is one request of a fetch or a push.
type gitCall struct {
	service string
	refs    []refUpdate
	options []string
	// reads is set on a POST that provably changes nothing.
	reads bool
}

// A refUpdate moves a ref between two object ids, of which one may be all zeros.
type refUpdate struct{ name, from, to string }

func gitRequestType(service string) string { return "application/x-" + service + "-request" }

// isPush holds if either path or type says so, since a target may heed only one of them.
func isPush(path string, h headers) bool {
	return isPushPath(path) ||
		slices.ContainsFunc(h.get("content-type"), func(t string) bool { return strings.Contains(strings.ToLower(t), gitRequestType(gitPush)) })
}

func isPushPath(path string) bool {
	return strings.HasSuffix(strings.ToLower(strings.TrimSuffix(path, "/")), "/"+gitPush)
}

// postsTo reports whether method, path and type are all as git writes them for a service.
func (r *Request) postsTo(service string) bool {
	return r.method == http.MethodPost && strings.HasSuffix(r.path, "/"+service) && slices.Equal(r.headers.get("content-type"), []string{gitRequestType(service)})
}

func (r *Request) readGit() {
	switch {
	case len(r.body) == 0:
		service := r.query.find("service")
		if r.method == http.MethodGet && strings.HasSuffix(r.path, "/info/refs") && len(service) == 1 && (service[0] == gitFetch || service[0] == gitPush) {
			r.git = &gitCall{service: service[0]}
		}
	case isPush(r.path, r.headers):
		var err error
		if r.git, err = parsePush(r.content); err != nil {
			r.doubt(unparsedBody, "Policy cannot tell which refs this git push changes: %v.", err)
			return
		}
		r.git.reads = r.git.reads && r.postsTo(gitPush)
		if r.method != http.MethodPost || !isPushPath(r.path) {
			r.doubt(unclearType, "The body is a git push, but the method or the path is not a push's, so it may do something else.")
		}
	case r.postsTo(gitFetch):
		r.git = &gitCall{service: gitFetch, reads: true}
	}
}

var errPacket = errors.New("its command list is malformed")

// readSection returns the lines up to a flush packet, and what follows it.
func readSection(data []byte) (lines []string, rest []byte, err error) {
	const digits = 4
	for len(data) >= digits && len(lines) <= mostParams {
		length, err := strconv.ParseUint(string(data[:digits]), 16, 16)
		switch {
		case err == nil && length == 0:
			return lines, data[digits:], nil
		case err != nil || length <= digits || int(length) > len(data) || !utf8.Valid(data[digits:length]):
			return nil, nil, errPacket
		}
		lines, data = append(lines, strings.TrimSuffix(string(data[digits:length]), "\n")), data[length:]
	}
	return nil, nil, fmt.Errorf("its command list does not end within %d lines", mostParams)
}

func parsePush(body []byte) (*gitCall, error) {
	lines, rest, err := readSection(body)
	if err != nil {
		return nil, err
	}
	call, hasOptions := &gitCall{service: gitPush}, false
	for _, line := range lines {
		if id, shallow := strings.CutPrefix(line, "shallow "); shallow && isObjectID(id) {
			continue
		}
		if len(call.refs) == 0 {
			var capabilities string
			line, capabilities, _ = strings.Cut(line, "\x00")
			hasOptions = slices.Contains(strings.Split(capabilities, " "), "push-options")
		}
		if line == "push-cert" {
			return nil, errors.New("it is a signed push")
		}
		words := strings.Split(line, " ")
		if len(words) != 3 || !isObjectID(words[0]) || !isObjectID(words[1]) || len(words[0]) != len(words[1]) || !isRefName(words[2]) {
			return nil, errPacket
		}
		call.refs = append(call.refs, refUpdate{name: words[2], from: words[0], to: words[1]})
	}
	if hasOptions {
		if call.options, rest, err = readSection(rest); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(call.options, func(option string) bool { return strings.ContainsAny(option, "\x00\n") }) {
		return nil, errors.New("an option holds a control character")
	}
	if len(rest) > 0 && (len(call.refs) == 0 || !bytes.HasPrefix(rest, []byte("PACK"))) {
		return nil, errors.New("what follows its command list is not a pack for it")
	}
	// Git sends an empty list to try its credentials before a large push.
	call.reads = len(lines) == 0
	return call, nil
}

// isObjectID takes one spelling only, so that a rule can compare ids.
func isObjectID(id string) bool {
	return (len(id) == 40 || len(id) == 64) && strings.Trim(id, "0123456789abcdef") == ""
}

// isRefName refuses the names that a server which keeps refs in files could take for another.
func isRefName(name string) bool {
	return strings.HasPrefix(name, "refs/") && !strings.HasSuffix(name, "/") && !strings.HasSuffix(name, ".") &&
		!strings.Contains(name, "//") && !strings.Contains(name, "/.") && !strings.Contains(name, `\`) && !strings.ContainsFunc(name, unicode.IsControl)
}

func (c *gitCall) appendView(out []byte) []byte {
	out = appendString(append(out, `{"service":`...), c.service)
	out = appendArray(append(out, `,"refs":`...), c.refs, func(out []byte, u refUpdate) []byte {
		out = appendString(append(out, `{"name":`...), u.name)
		out = appendString(append(out, `,"old":`...), u.from)
		return append(appendString(append(out, `,"new":`...), u.to), '}')
	})
	return append(appendStrings(append(out, `,"options":`...), c.options), '}')
}

func (u refUpdate) String() string {
	switch {
	case strings.Trim(u.to, "0") == "":
		return fmt.Sprintf("delete %s, which is at %s", u.name, u.from)
	case strings.Trim(u.from, "0") == "":
		return fmt.Sprintf("create %s at %s", u.name, u.to)
	}
	return fmt.Sprintf("move %s from %s to %s", u.name, u.from, u.to)
}

func (f *fields) push(content []byte) {
	call, err := parsePush(content)
	if err != nil {
		return
	}
	var lines []string
	for _, update := range call.refs {
		lines = append(lines, update.String())
	}
	f.derived("Refs pushed", strings.Join(lines, "\n"))
	f.derived("Push options", strings.Join(call.options, "\n"))
}
