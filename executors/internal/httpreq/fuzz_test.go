package httpreq

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// checkLaws holds an accepted request against itself and against net/http.
func checkLaws(t *testing.T, r *Request) {
	t.Helper()
	canonical := r.Arguments().Clone()
	if err := canonical.Canonicalize(); err != nil || !bytes.Equal(canonical, r.Arguments()) {
		t.Fatalf("the arguments %s are not canonical: %v", r.Arguments(), err)
	}
	if !r.View().IsValid() {
		t.Fatalf("the view %s is not JSON", r.View())
	}
	again, err := Restore(r.Arguments(), r.Payload(), rules)
	if err != nil || !bytes.Equal(again.Arguments(), r.Arguments()) || !bytes.Equal(again.View(), r.View()) || !slices.Equal(again.Doubts(), r.Doubts()) {
		t.Fatalf("%s with %q changes when it is restored: %v", r.Arguments(), r.body, err)
	}
	if _, err := Describe(actionOf(r), r.Payload()); err != nil {
		t.Fatal(err)
	}

	wire := append(r.AppendHeaders([]byte(r.Method()+" "+r.Target()+" HTTP/1.1\r\n")), "\r\n"...)
	reader := bufio.NewReader(bytes.NewReader(wire))
	read, err := http.ReadRequest(reader)
	if err != nil || reader.Buffered() > 0 || read.ContentLength != int64(len(r.body)) {
		t.Fatalf("a server misreads %q: %v", wire, err)
	}
	if decoded := "/" + strings.Join(r.segments, "/"); path.Clean(read.URL.Path) != path.Clean(decoded) || slices.Contains(strings.Split(read.URL.Path, "/"), "..") {
		t.Fatalf("a server reads the path %q where policy reads %q", read.URL.Path, r.segments)
	}
	if len(r.Doubts()) > 0 {
		return
	}
	query, err := url.ParseQuery(read.URL.RawQuery)
	if err != nil || len(query) != len(r.query) || slices.ContainsFunc(r.query, func(e entry) bool { return !slices.Equal(query[e.name], e.values) }) {
		t.Fatalf("a server reads the query %q where policy reads %q", query, r.query)
	}
}

func checkOutcome(t *testing.T, r *Request, err error) {
	if err == nil {
		checkLaws(t, r)
	} else if !errors.Is(err, protocol.ErrInvalid) && !errors.Is(err, protocol.ErrTooLarge) {
		t.Fatalf("%v is of no family", err)
	}
}

func FuzzArguments(f *testing.F) {
	f.Add(`{"method":"POST","path":"/a?b=c","headers":{"A":"b","c":["d","e"]},"body":"{\"a\":1}"}`)
	f.Add(`{"method":"PUT","path":"/","body_base64":"/w=="}`)
	f.Fuzz(func(t *testing.T, arguments string) {
		r, err := Prepare(jsontext.Value(arguments), rules)
		checkOutcome(t, r, err)
	})
}

func FuzzPath(f *testing.F) {
	f.Add("/a%2Fb/%2561;c/.d/?e[]=f+g&E=%zz")
	f.Add("/graphql?query={a}&operationName=")
	f.Fuzz(func(t *testing.T, target string) {
		r, err := build("GET", target, nil, nil, rules)
		checkOutcome(t, r, err)
	})
}

func FuzzBody(f *testing.F) {
	types := []string{"", typeJSON, typeForm, typeGraphQL, typeMultipart + ";boundary=b", typeJSON + ";charset=latin1", typeLines}
	for i, body := range []string{`[{"query":"{a}","A":1e9}]`, `{"query" : "query A{...F} fragment F on Q{a}","id":[]}`, "a=1&b[]=%20", "#\n{a}", parts("a"), "{}", "{}\n[1]\r\n"} {
		f.Add(uint8(i), []byte(body))
	}
	f.Fuzz(func(t *testing.T, kind uint8, body []byte) {
		headers, contentType := map[string]values{}, types[int(kind)%len(types)]
		if contentType != "" {
			headers["content-type"] = values{contentType}
		}
		r, err := build("POST", "/x?a=1", headers, body, rules)
		checkOutcome(t, r, err)
		if err == nil && contentType == typeJSON && r.isJSON != jsontext.Value(body).IsValid() {
			t.Fatalf("%q is taken for JSON: %v", body, r.isJSON)
		}
	})
}
