package httpreq

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// undoubted returns the request if policy may decide on it alone, and else nil.
func undoubted(t *testing.T, target, contentType string, body []byte) *Request {
	r, err := build("POST", target, map[string]values{"content-type": {contentType}}, body, rules)
	if checkOutcome(t, r, err); err != nil || len(r.Doubts()) > 0 {
		return nil
	}
	return r
}

func FuzzHeaders(f *testing.F) {
	f.Add("Accept", " a, b ", "X-Thing", "é")
	f.Add("content-type", "text/plain; charset=latin1", "X_API.key", "a\r\nb: c")
	f.Add("x_a", "1", "X_B", "2")
	for _, added := range []string{"content%type", "User_Agent", "idempotency_key", "x.idempotency.key", "if_match"} {
		f.Add("Accept", "a", added, "b")
	}
	f.Fuzz(func(t *testing.T, name, value, otherName, otherValue string) {
		header := http.Header{name: {value}, otherName: {otherValue}}
		r, err := PrepareMessage(Message{Method: "POST", Path: "/x", Header: header.Clone(), Body: []byte("a")}, rules)
		if checkOutcome(t, r, err); err != nil {
			return
		}
		for _, key := range keyHeaders {
			checkLaws(t, r.Keyed(key, "nonce").With("if-match", `"tag"`))
		}
		read, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(append(r.AppendHeaders([]byte("POST /x HTTP/1.1\r\n")), "\r\n"...))))
		if err != nil || read.Host != "" || read.Header.Get(rules.CredentialHeader)+read.Header.Get("Authorization") != "" {
			t.Fatalf("%q sets a host or a credential: %v", header, err)
		}
		for name, given := range header {
			if got := read.Header.Values(name); !slices.Equal(got, []string{strings.Trim(given[0], " \t")}) {
				t.Fatalf("a server reads %q as %q", header, read.Header)
			}
		}
	})
}

func FuzzForm(f *testing.F) {
	f.Add("a=1&a=2&b%5B%5D=+%C3%A9&c&=d")
	f.Add("a=1;api_key=2")
	f.Fuzz(func(t *testing.T, body string) {
		r := undoubted(t, "/x", typeForm, []byte(body))
		if r == nil {
			return
		}
		form, err := url.ParseQuery(body)
		if err != nil || len(form) != len(r.form) || form.Has(rules.CredentialParameter) ||
			slices.ContainsFunc(r.form, func(e entry) bool { return !slices.Equal(form[e.name], e.values) }) {
			t.Fatalf("a server reads %q where policy reads %q: %v", form, r.form, err)
		}
	})
}

// Where no doubt is raised, a parser that ignores the case of keys finds as many as policy.
func FuzzJSONKeys(f *testing.F) {
	f.Add(`{"amount":1,"k":{"a":1,"b":[{"a":2}]}}`)
	f.Add(`{"k":1,"\u212a":2}`)
	f.Fuzz(func(t *testing.T, body string) {
		if body == "" || undoubted(t, "/x", typeJSON, []byte(body)) == nil {
			return
		}
		var open [][]string
		for decoder := jsontext.NewDecoder(strings.NewReader(body)); ; {
			token, err := decoder.ReadToken()
			if errors.Is(err, io.EOF) {
				return
			} else if err != nil {
				t.Fatal(err)
			}
			switch kind, tokens := decoder.StackIndex(decoder.StackDepth()); {
			case token.Kind() == '{':
				open = append(open, nil)
			case token.Kind() == '}':
				open = open[:len(open)-1]
			case kind == '{' && tokens%2 == 1:
				names, name := &open[len(open)-1], token.String()
				if slices.ContainsFunc(*names, func(other string) bool { return strings.EqualFold(name, other) }) {
					t.Fatalf("%q is there twice", name)
				}
				*names = append(*names, name)
			}
		}
	})
}

func FuzzMultipart(f *testing.F) {
	f.Add(parts("a"))
	f.Add("--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"x\"\r\nContent-Type: a/b\r\n\r\n\xff\r\n" + parts("g"))
	f.Fuzz(func(t *testing.T, body string) {
		r := undoubted(t, "/x", typeMultipart+";boundary=b", []byte(body))
		if r == nil || body == "" {
			return
		}
		// This reader also undoes transfer encodings.
		reader := multipart.NewReader(strings.NewReader(body), "b")
		for _, p := range r.parts {
			read, err := reader.NextPart()
			if err != nil {
				t.Fatal(err)
			}
			content, err := io.ReadAll(read)
			if err != nil || read.FormName() != p.name || int64(len(content)) != p.length || p.text != nil && !bytes.Equal(content, p.text) {
				t.Fatalf("a server reads %q = %q where policy reads %+v: %v", read.FormName(), content, p, err)
			}
		}
		if _, err := reader.NextPart(); !errors.Is(err, io.EOF) {
			t.Fatalf("a server finds more than %d parts: %v", len(r.parts), err)
		}
	})
}

// A mutation is seen as one, or doubted, at whatever path it is sent.
func FuzzGraphQL(f *testing.F) {
	f.Add("# c\nmutation M{a:b ...F} query Q{c} fragment F on T{d ...F}", "M")
	f.Add("\ufeff,mutation($a:I={b:1})@d{... on T{e}}", "")
	f.Fuzz(func(t *testing.T, document, name string) {
		body, err := json.Marshal(map[string]string{"query": document, "operationName": name})
		if err != nil {
			return
		}
		endpoint, elsewhere := undoubted(t, "/graphql", typeJSON, body), undoubted(t, "/api", typeJSON, body)
		if endpoint == nil {
			return
		}
		if endpoint.graphql == nil {
			t.Fatalf("%q is taken for %+v", document, endpoint.graphql)
		}
		if endpoint.graphql.kind == "mutation" && elsewhere != nil && !reflect.DeepEqual(elsewhere.graphql, endpoint.graphql) {
			t.Fatalf("at another path %q is taken for %+v", document, elsewhere.graphql)
		}
	})
}

// Policy sees every ref that git would find in the command list.
func FuzzGitPush(f *testing.F) {
	packet := func(line string) string { return fmt.Sprintf("%04x%s", len(line)+4, line) }
	ids := strings.Repeat("0", 40) + " " + strings.Repeat("a", 40)
	f.Add(packet(ids+" refs/heads/a\x00 push-options") + packet(ids+" refs/tags/b\n") + "0000" + packet("ci.skip") + "0000PACK")
	f.Add(packet("shallow "+ids[:40]) + "0000")
	f.Fuzz(func(t *testing.T, body string) {
		r := undoubted(t, "/r.git/"+gitPush, gitRequestType(gitPush), []byte(body))
		if r == nil || body == "" {
			return
		}
		var found []refUpdate
		for rest := body; !strings.HasPrefix(rest, "0000"); {
			length, _ := hex.DecodeString(rest[:4])
			line := rest[4:binary.BigEndian.Uint16(length)]
			rest = rest[4+len(line):]
			command, _, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\x00")
			if words := strings.SplitN(command, " ", 3); words[0] != "shallow" {
				found = append(found, refUpdate{words[2], words[0], words[1]})
			}
		}
		if !slices.Equal(found, r.git.refs) || len(found) > 0 && !r.Writes() {
			t.Fatalf("git reads %v where policy reads %v", found, r.git.refs)
		}
	})
}

func FuzzCompressedBody(f *testing.F) {
	f.Add([]byte(gzipped(`{"a":1}`)))
	f.Add([]byte(gzipped("{}") + gzipped("{}")))
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := build("POST", "/x", map[string]values{"content-encoding": {"gzip"}}, body, rules)
		if checkOutcome(t, r, err); err != nil || len(body) == 0 || len(r.Doubts()) > 0 {
			return
		}
		members, err := gzip.NewReader(bytes.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		if content, err := io.ReadAll(members); err != nil || !bytes.Equal(content, r.content) {
			t.Fatalf("a server reads %q where policy reads %q: %v", content, r.content, err)
		}
	})
}
