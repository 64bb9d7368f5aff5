package httpreq

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func message(t *testing.T, path, contentType, body string, encoding ...string) *Request {
	t.Helper()
	header := http.Header{"Content-Type": {contentType}}
	if encoding != nil {
		header["Content-Encoding"] = encoding
	}
	r, err := PrepareMessage(Message{Method: http.MethodPost, Path: path, Header: header, Body: []byte(body)}, rules)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func requireView(t *testing.T, r *Request, part string, doubts ...string) {
	t.Helper()
	if view := r.View(); !view.IsValid() || !strings.Contains(string(view), part) || !slices.Equal(r.doubtKinds(), doubts) {
		t.Errorf("%.200q: the view is %.600s, want %s with doubts %q", r.body, view, part, doubts)
	}
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestGzipBodies(t *testing.T) {
	const refund = `{"amount":5}`
	r := message(t, "/x", typeJSON, gzipped(refund), "gzip")
	requireView(t, r, `"json":`+refund)
	if string(r.Payload()) != gzipped(refund) {
		t.Error("the payload is not as it came")
	}
	requireView(t, message(t, "/x", typeJSON, gzipped(`{"a":1,"A":2}`), "gzip"), "", "key_case")
	requireView(t, message(t, "/x", typeForm, gzipped("a=1"), "gzip"), `"form":{"a":["1"]}`, "content_encoding")
	for _, body := range []string{gzipped(refund) + gzipped("x"), gzipped(refund) + "x", gzipped(refund)[:20], gzipped(strings.Repeat(" ", rules.Limits.Payload) + refund)} {
		requireView(t, message(t, "/x", typeJSON, body, "gzip"), `"doubts":["content_encoding"]}`, "content_encoding")
	}
}

func formOf(t *testing.T, boundary string, parts ...string) *Request {
	t.Helper()
	var body strings.Builder
	for _, p := range parts {
		body.WriteString("--" + boundary + "\r\nContent-Disposition: form-data; " + p + "\r\n")
	}
	return message(t, "/x", typeMultipart+"; boundary="+boundary, body.String()+"--"+boundary+"--\r\n")
}

func TestMultipartBodies(t *testing.T) {
	const field, file = "name=\"purpose\"\r\n\r\nlogo", "name=\"f\"; filename=\"../a.png\"\r\nContent-Type: image/png\r\n\r\n\xff\xfe"
	r := formOf(t, "one", field, file, "name=long\r\n\r\n"+strings.Repeat("x", 5000), "name=empty\r\n\r\n")
	requireView(t, r, `"parts":[{"name":"purpose","type":"","length":4,"text":"logo"},{"name":"f","type":"image/png","length":2,"filename":"../a.png"},`+
		`{"name":"long","type":"","length":5000},{"name":"empty","type":"","length":0,"text":""}]`)

	for _, odd := range []string{
		"name=a\r\nContent-Transfer-Encoding: base64\r\n\r\nOQ==",
		"name=a\r\nContent-Type: text/plain; charset=utf-16\r\n\r\n9",
		"name=a\r\nContent-Disposition: form-data; name=b\r\n\r\n9",
		"name=a; name*=utf-8''b\r\n\r\n9",
		"filename=\"; name=b\"; name=a\r\n\r\n9",
		"name=a\r\n\r\n1\n--one\nContent-Disposition: form-data; name=b\n\n9",
	} {
		requireView(t, formOf(t, "one", odd), `"doubts":["multipart"]}`, "multipart")
	}

	intent := formOf(t, "one", field, file).Intent()
	if !bytes.Equal(intent, formOf(t, "another", field, file).Intent()) {
		t.Error("another boundary makes another intent")
	}
	if bytes.Equal(intent, formOf(t, "one", field+"s", file).Intent()) || bytes.Equal(intent, formOf(t, "one", file, field).Intent()) {
		t.Error("other parts make the same intent")
	}
}

func TestGitRequests(t *testing.T) {
	line := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
	push := func(body string, encoding ...string) *Request {
		return message(t, "/r/"+gitPush, gitRequestType(gitPush), body, encoding...)
	}
	a, b := strings.Repeat("a", 40), strings.Repeat("b", 40)
	move := a + " " + b + " refs/heads/main"
	refs := fmt.Sprintf(`"git":{"service":"git-receive-pack","refs":[{"name":"refs/heads/main","old":%q,"new":%q}],"options":`, a, b)

	plain := line("shallow "+a+"\n") + line(move+"\x00 report-status") + "0000PACK\xff"
	requireView(t, push(plain), refs+"[]}")
	requireView(t, push(gzipped(plain), "gzip"), refs+"[]}")
	requireView(t, message(t, "/r/GIT-receive-pack/", typeBinary, plain), refs+"[]}")
	requireView(t, push(line(move+"\x00 push-options")+"0000"+line("ci.skip")+"0000PACK"), refs+`["ci.skip"]}`)
	for _, body := range []string{
		line(move), line(move)[:30], "0001", line("push-cert\x00") + "0000", "0000" + line(move) + "0000",
		line(move) + "0000" + line("ci.skip") + "0000", line(move) + line(move+"\x00 push-options") + "0000",
		line(strings.ToUpper(a)+" "+b+" refs/x") + "0000", line(a+" "+b+" refs/tags/../heads/main") + "0000", line(a+" "+b+" HEAD") + "0000",
	} {
		requireView(t, push(body), `"doubts":["unparsed_body"]}`, "unparsed_body")
	}

	probe, fetch := push("0000"), message(t, "/r/"+gitFetch, gitRequestType(gitFetch), line("command=fetch\n")+"0001"+line("done\n")+"0000")
	requireView(t, probe, `"refs":[]`)
	requireView(t, fetch, `"service":"git-upload-pack"`)
	if probe.Writes() || fetch.Writes() || !push(plain).Writes() {
		t.Errorf("writes: probe %t, fetch %t, push %t", probe.Writes(), fetch.Writes(), push(plain).Writes())
	}
}

func TestOtherRequestsCannotPassForGit(t *testing.T) {
	header := http.Header{"Content-Type": {gitRequestType(gitPush)}}
	for _, m := range []Message{
		{Method: http.MethodPost, Path: "/v1/charges/1/capture", Header: header, Body: []byte("0000")},
		{Method: http.MethodDelete, Path: "/r/" + gitPush, Header: header, Body: []byte("0000")},
		{Method: http.MethodPost, Path: "/r/" + gitPush, Body: []byte("0000")},
		{Method: http.MethodDelete, Path: "/r/info/refs?service=" + gitFetch},
	} {
		r, err := PrepareMessage(m, rules)
		if err != nil {
			t.Fatal(err)
		}
		if trusted := r.git != nil && len(r.doubts) == 0; !r.Writes() || trusted && (m.Method != http.MethodPost || m.Path != "/r/"+gitPush) {
			t.Errorf("%s %s: writes %t, and the view is %s", m.Method, m.Path, r.Writes(), r.View())
		}
	}
}
