package httpreq

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

const typeLines = "application/x-ndjson"

var rules = &Rules{Limits: protocol.Limits{Payload: 1 << 20, JSONDepth: 8}, CredentialHeader: "x-api-key", CredentialParameter: "api_key"}

// call spells arguments; headers alternate name and value.
func call(method, path, body string, headers ...string) string {
	g := struct {
		Method  string              `json:"method"`
		Path    string              `json:"path"`
		Headers map[string][]string `json:"headers"`
		Body    []byte              `json:"body_base64"`
	}{method, path, map[string][]string{}, []byte(body)}
	for pair := range slices.Chunk(headers, 2) {
		g.Headers[pair[0]] = append(g.Headers[pair[0]], pair[1])
	}
	encoded, err := json.Marshal(g)
	if err != nil {
		panic(err)
	}
	return string(encoded)
}

func get(path string, headers ...string) string { return call("GET", path, "", headers...) }

func post(body string, headers ...string) string { return call("POST", "/x", body, headers...) }

func typed(contentType, body string) string { return post(body, "Content-Type", contentType) }

func parts(name string) string {
	return "--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n1\r\n--b--\r\n"
}

// prepare also checks the laws that hold for every accepted request.
func prepare(t *testing.T, arguments string) *Request {
	t.Helper()
	r, err := Prepare(jsontext.Value(arguments), rules)
	if err != nil {
		t.Fatalf("%s: %v", arguments, err)
	}
	checkLaws(t, r)
	return r
}

func TestRefusals(t *testing.T) {
	for says, all := range map[string][]string{
		`"/arguments": missing`:       {""},
		"must be an object":           {`[]`, `{"method":"GET","path":"/","headers":[]}`},
		`did you mean "headers"?`:     {`{"method":"GET","path":"/","header":{}}`},
		`did you mean "method"?`:      {`{"Method":"GET","path":"/"}`},
		`"/arguments/path" (byte`:     {`{"method":"GET","path":"/a","path":"/b"}`},
		`"/arguments/body" (byte`:     {`{"method":"POST","path":"/","body":"a \ud83d alone"}`},
		"holds the exact text":        {`{"method":"POST","path":"/","body":{"a":1}}`},
		"or an array of strings":      {`{"method":"GET","path":"/","headers":{"a":1}}`},
		"has no value":                {`{"method":"GET","path":"/","headers":{"a":[]}}`},
		"send one of them":            {`{"method":"POST","path":"/","body":"a","body_base64":"YQ=="}`},
		`"/arguments/body_base64"`:    {`{"method":"POST","path":"/","body_base64":"!"}`},
		`"/arguments/method": missin`: {`{}`, `null`},
		`write "POST"`:                {call("post", "/", ""), call("Post", "/", "")},
		"not an HTTP method":          {call("GET /", "/", ""), call("G\r\nT", "/", "")},
		"tunnel":                      {call("CONNECT", "/", "")},
		"echo the credential":         {call("TRACE", "/", ""), call("track", "/", "")},
		`can be read as "." or ".."`: {
			get("/public/../secret"), get("/public/%2e%2e/secret"), get("/a/.%2E"), get("/./a"), get("/a/..;x/b"), get("/a/..%2Fb"),
			get("/a/..%5Cb"), get("/a/%252e%252e/b"), get("/a/b%252f..%252fc"), get("/a/..%20/b"), get("/a/..%3b/b"), get("/a/%EF%BC%8E%EF%BC%8E/b"),
			get("/a/%25%32%65%25%32%65/b"), get("/a/%252e%252e%252f%25zz"),
		},
		"many times over":           {get("/%2525252525")},
		"backslash":                 {get(`/a\..\b`)},
		"empty segment":             {get("//host/a"), get("/a//b"), get("/a//")},
		"fragment":                  {get("/a#b"), get("/a?b#c")},
		"write %20":                 {get("/a b"), get("/a?b c")},
		"write %C3%A9":              {get("/café")},
		"write %0D":                 {get("/a\r\nHost: b")},
		"as %25":                    {get("/100%"), get("/%u002e")},
		"control character or":      {get("/a%00"), get("/%c0%ae%c0%ae/"), get("/a%250d")},
		"give only the path":        {get("https://other.example/a")},
		`must start with "/"`:       {get("a"), get("*"), get("@other.example/")},
		"an agent sends none":       {get("/", "Authorization", "x"), get("/", "cookie", "x"), get("/", "X-API-Key", "x"), get("/", "x_api_key", "x")},
		"where a request goes":      {get("/", "Host", "x"), get("/", "X_Forwarded_For", "x"), get("/", "Proxy-Authorization", "x"), get("/", "X-Original-URL", "x"), get("/", "Forwarded", "x")},
		"manages the connection":    {get("/", "Connection", "x"), get("/", "Upgrade", "x"), get("/", "TE", "x"), get("/", "Transfer_Encoding", "x"), get("/", "Content-Length", "1"), get("/", "Expect", "x")},
		"are one header":            {get("/", "A", "1", "a", "2"), get("/", "a-b", "1", "a_b", "2")},
		"not a header name":         {get("/", "a b", "1"), get("/", "", "1"), get("/", ":path", "/")},
		"line break":                {get("/", "a", "1\r\nb: 2")},
		"one idempotency key":       {get("/", "Idempotency-Key", "1", "Idempotency-Key", "2")},
		"the target's credential,":  {get("/?api_key=1"), get("/?a=1;API.KEY"), get("/?api_key[]=1"), get("/?api[key=1"), typed(typeForm, "api%5Fkey=1")},
		`"/name" (byte 15): duplic`: {post(`{"name":"read","name":"delete"}`), typed(typeJSON, `{"name":"read","n\u0061me":"delete"}`)},
		`at "/a/0" (byte`:           {post(`{"a":["\ud83d"]}`), typed(typeJSON, "{\"a\":[\"\xff\"]}")},
		"on line 2, in its JSON":    {typed(typeLines, "{}\n{\"a\":1,\"a\":2}")},
		"deeper than 8":             {post(strings.Repeat("[", 9) + strings.Repeat("]", 9))},
	} {
		for _, arguments := range all {
			if _, err := Prepare(jsontext.Value(arguments), rules); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), says) {
				t.Errorf("%s: got %v, want a refusal that says %s", arguments, err, says)
			}
		}
	}
}

func TestSizeLimits(t *testing.T) {
	over := strings.Repeat("a", 1<<20+1)
	for _, arguments := range []string{post(over), get("/" + over), get("/", "a", over), get("/", "User-Agent", over)} {
		if _, err := Prepare(jsontext.Value(arguments), rules); !errors.Is(err, protocol.ErrTooLarge) {
			t.Errorf("%.60s: got %v", arguments, err)
		}
	}
	prepare(t, post(over[1:], "a", over[:mostHeaderBytes-len("a: \r\n")]))
}

func TestOrdinaryRequestsRaiseNoDoubt(t *testing.T) {
	for _, arguments := range []string{
		get("/"), get("/a/"), get("/a?"), get("/a?a[]=1&a[]=2&b=1&b=2&c"), get("/projects/group%2Frepo"), get("/compare/a...b"), get("/.well-known/a..b"),
		get("/r/https%3A%2F%2Fexample.com"), get("/caf%C3%A9/100%25"), get("/?next=../a//b&q=a%3Bb"), get("/", "Accept", "a", "Accept", "b"),
		`{"method":"GET","path":"/","headers":null,"body":null}`, `{"method":"POST","path":"/","body":"\ud83d\ude42 🙂"}`,
		post(`{"a":"🙂","b":{"A":1},"c":[{"a":1},{"A":1}],"_id":1,"id":9007199254740993,"e":1.5e-7}`), post("[INFO] started"), post("\xff\x00"), post("[\xff"),
		typed("Application/JSON; charset=UTF-8", `{"a":1}`), typed("application/merge-patch+json", " null\n"), typed("text/plain", "{name}"),
		typed(typeForm, "amount=5&metadata[a]=b+c&metadata[d]=%C3%A9"), typed(typeMultipart+"; boundary=b", parts("file")),
		call("POST", "/x?dry_run=1", `{"a":{"dry_run":1},"method":"card"}`), call("DELETE", "/x", `{"force":true}`),
		typed(typeLines, "{\"a\":1}\r\n\n{\"A\":2}"), typed("application/x-amz-json-1.1", `{"a":1}`), typed(typeApplyPatch, `{"a":1}`), typed(typeApplyPatch, "{a: 1}"),
		typed(typeJSON+"; charset=ISO-8859-1", `{"a":"\u00e9"}`), typed(typeForm+"; charset=windows-1252", "a=%20"), post("YQ=="), post("A=1\nB=2\n"), post("a = b"),
		post(strings.Repeat("[", 8) + strings.Repeat("]", 8)),
	} {
		if doubts := prepare(t, arguments).Doubts(); len(doubts) > 0 {
			t.Errorf("%s: %q", arguments, doubts)
		}
	}
}

func TestDoubts(t *testing.T) {
	for says, all := range map[string][]string{
		`"name" and "Name" differ`: {post(`{"name":"read","Name":"delete"}`), post(`[{"a":{"name":1,"b":{},"\u004eame":2}}]`), get("/?name=a&Name=b"), typed(typeForm, "name=a&Name=b")},
		"differ only in case":      {post(`{"kind":1,"\u212aind":2}`), post(`{"ſum":1,"sum":2}`), post(`{"ıd":1,"id":2}`)},
		"does not parse": {
			typed(typeJSON, `{"a":1,}`), typed(typeJSON, `{"a":1}{"a":2}`), typed(typeJSON, "\ufeff{}"), typed(typeJSON, "a=1"), typed(typeJSON, " "),
			typed(typeMultipart+"; boundary=b", "text"), typed(typeMultipart, parts("a")),
		},
		"looks like JSON":                {typed("text/plain", `{"a":1}`), typed(typeForm, ` {"a":1}`), typed(typeBinary, `[{"a":1}]`), post(`{"a":1} x`), post("\ufeff{}")},
		`JSON but is sent as "text/csv"`: {typed("text/csv", `{"a":1}`)},
		"looks like a form":              {post("charge=ch_1&amount=100"), typed("text/plain", "a[b]=c d\n")},
		"line 2 does not parse":          {typed(typeLines, "{}\n{\n}"), typed(typeLines, "{}\n{} {}"), typed(typeLines, "{}\n[\r{}\r]")},
		`"b" and "B" differ`:             {typed(typeLines, "{}\n{\"b\":1,\"B\":2}")},
		"is a batch":                     {typed(typeLines, `{"query":"{a}"}`)},
		"reads only UTF-8":               {typed(typeJSON+";charset=latin1", `"é"`), typed(typeForm+";charset=latin1", "a=%C3%A9"), typed(typeJSON+";charset=utf-7", "{}")},
		"is not UTF-8":                   {typed("text/plain", "\xff")},
		"charset":                        {typed(typeJSON+"; charset=utf-16", "\xff\xfe{\x00}\x00"), typed(typeForm+";charset=IBM037", "a=1")},
		"content-encoding":               {post("\x1f\x8b", "Content-Encoding", "gzip", "Content-Type", typeJSON)},
		"more than one content":          {post("{}", "Content-Type", typeJSON, "Content-Type", typeForm)},
		"is malformed":                   {typed("json", "a"), typed(typeJSON+", "+typeForm, "a"), typed("", "a")},
		"another method":                 {get("/", "X-HTTP-Method-Override", "DELETE"), get("/?_method=DELETE"), get("/?.Method=PUT"), typed(typeForm, "%5Fmethod=PUT"), post(`{"_method":"PUT"}`), typed(typeMultipart+"; boundary=b", parts("_method"))},
		"both the query and":             {call("POST", "/?amount=9", `{"Amount":1}`), call("POST", "/?a[b]=9", "a=1", "Content-Type", typeForm)},
		"semicolon":                      {get("/admin;x"), get("/a%5Cb"), get("/?a=1;b=2"), typed(typeForm, "a=1;b=2")},
		"has a body":                     {call("GET", "/", "a"), call("HEAD", "/", "a")},
		"encoded twice":                  {get("/%2561dmin")},
		"not well-formed":                {get("/?a=%zz"), get("/?%ff=1"), typed(typeForm, "a=\xff")},
		"are one name":                   {typed(typeForm, "amount=1&amount[]=9")},
		"trim the name":                  {get("/?+a=1"), get("/?[a]=1"), get("/?a%00=1")},
		`as "x-role"`:                    {get("/", "X_Role", "admin")},
		"another meaning":                {post(`{"__proto__":{}}`), post(`{"a\u0000":1}`)},
		"zero or infinity":               {post(`{"a":1e400}`), post(`[1E-99999999999999999999]`)},
		"more than 10000 paramete":       {typed(typeForm, strings.Repeat("a&", mostParams+1))},
	} {
		for _, arguments := range all {
			r := prepare(t, arguments)
			if !strings.Contains(strings.Join(r.Doubts(), " "), says) || !r.Writes() {
				t.Errorf("%.200s: got %q, want a doubt that says %s", arguments, r.Doubts(), says)
			}
		}
	}
}

func TestDoubtsAreBounded(t *testing.T) {
	var form strings.Builder
	for i := range 100 {
		fmt.Fprintf(&form, "%d%s=%%zz&", i, strings.Repeat("a", 1000))
	}
	if doubts := prepare(t, typed(typeForm, form.String())).Doubts(); len(doubts) != mostPerKind || len(doubts[0]) > 200 {
		t.Errorf("got %q", doubts)
	}
}

func TestHarmlessDoubtsHideNoOther(t *testing.T) {
	var headers []string
	for i := range 20 {
		headers = append(headers, fmt.Sprint("x_trace", i), "1")
	}
	r := prepare(t, post(`{"amount":1,"Amount":9999999}`, headers...))
	if kinds := string(view(t, r)["doubts"]); kinds != `["header_name","key_case"]` || !strings.Contains(r.Doubts()[mostPerKind], `"Amount"`) {
		t.Errorf("got %s: %q", kinds, r.Doubts())
	}
}

func TestUnreadViewHoldsNothingInQuestion(t *testing.T) {
	for _, arguments := range []string{
		call("POST", "/x?a=1", `{"query":"{a}","b":1,"B":2}`),
		call("POST", "/x?a=1", "b=1&B=2", "Content-Type", typeForm),
	} {
		const rest = `"method":"POST","path":"/x","segments":["x"],"query":{},"doubts":["key_case"]}`
		if got := prepare(t, arguments).Unread(); !got.IsValid() || !strings.HasSuffix(string(got), rest) {
			t.Errorf("got %s", got)
		}
	}
	if got := prepare(t, post(`{"a":1}`)).Unread(); got != nil {
		t.Errorf("with no doubt, got %s", got)
	}
}

func TestAcceptedDoubts(t *testing.T) {
	lenient := *rules
	lenient.Accepted = acceptable
	for _, c := range []struct{ arguments, doubts, json string }{
		{call("GET", "/_search", `{"size":1}`), `[]`, `{"size":1}`},
		{call("GET", "/_search", `{"a":1,"A":2}`), `["key_case"]`, `{"a":1,"A":2}`},
		{call("GET", "/_search?_method=PUT", "{", "Content-Type", typeJSON), `["method_override","unparsed_body"]`, ""},
		{typed(typeBinary, `{"a":1}`), `[]`, ""},
		{typed(typeJSON+";charset=utf-7", `{"a":1}`), `[]`, ""},
		{typed(typeForm, `{"a":"&amount=1&"}`), `["unparsed_body"]`, ""},
		{typed(typeGraphQL, "{"), `["unparsed_body"]`, ""},
	} {
		r, err := Prepare(jsontext.Value(c.arguments), &lenient)
		if err != nil {
			t.Fatal(err)
		}
		if got := view(t, r); string(got["doubts"]) != c.doubts || string(got["json"]) != c.json {
			t.Errorf("%s: got %s", c.arguments, r.View())
		}
	}
	for name, says := range map[string]string{
		"key_case": "always goes", "unparsed_body": "always goes", "method_override": "always goes", "body_on_gte": `did you mean "body_on_get"`,
	} {
		if kinds, problem, remedy := Accept([]string{"charset", name}); kinds != nil || !strings.Contains(problem+remedy, says) {
			t.Errorf("%s: got %v, %s; %s", name, kinds, problem, remedy)
		}
	}
}

func view(t *testing.T, r *Request) map[string]jsontext.Value {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(r.View(), &members); err != nil {
		t.Fatalf("%s: %v", r.View(), err)
	}
	return members
}

func TestView(t *testing.T) {
	if got, want := string(prepare(t, get("/")).View()), `{"headers":{"user-agent":["countersign"]},"method":"GET","path":"/","segments":[],"query":{},"doubts":[]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, c := range []struct{ arguments, member, want string }{
		{get("/%61dmin/a%3ab/g%2fr/caf%c3%a9/?x"), "path", `"/admin/a:b/g%2Fr/caf%C3%A9/"`},
		{get("/%61dmin/g%2fr/caf%c3%a9/a+b/"), "segments", `["admin","g/r","café","a+b"]`},
		{get("/?b=1&a=x+y%21&b=2&c"), "query", `{"b":["1","2"],"a":["x y!"],"c":[""]}`},
		{typed(typeForm, "amount=5&m%5Ba%5D=b"), "form", `{"amount":["5"],"m[a]":["b"]}`},
		{typed(typeForm, "amount=5"), "json", ""},
		{post(`{"a": 1.10}`), "json", `{"a": 1.10}`},
		{post(`{"a": 1.10}`), "form", ""},
		{typed("text/plain", `{"a":1}`), "json", ""},
		{typed("application/x-amz-json-1.0", `{"a":1}`), "json", `{"a":1}`},
		{typed(typeApplyPatch, `{"a":1}`), "json", `{"a":1}`},
		{typed("application/vnd.elasticsearch+x-ndjson", "{\"a\":1.0}\r\n\n2\n"), "json_lines", `[{"a":1.0},2]`},
		{typed("application/jsonl", "1\n{"), "json_lines", ""},
		{post("abc"), "body", `{"length":3,"sha256":"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}`},
		{post("abc", "User-Agent", "curl"), "headers", `{"content-type":["application/octet-stream"],"user-agent":["curl"]}`},
	} {
		if got := string(view(t, prepare(t, c.arguments))[c.member]); got != c.want {
			t.Errorf("%s: %s is %s, want %s", c.arguments, c.member, got, c.want)
		}
	}
}

func TestIntentIgnoresOnlyVolatileHeaders(t *testing.T) {
	first := prepare(t, post("a", "Idempotency-Key", "1", "X-Stainless-Retry-Count", "0"))
	retry := prepare(t, post("a", "X-Idempotency-Key", "2", "Traceparent", "t", "User-Agent", "sdk/2"))
	if !bytes.Equal(first.Intent(), retry.Intent()) || first.Key() != "1" || retry.Key() != "2" {
		t.Error("a retry has another intent, or the wrong key")
	}
	for _, other := range []string{post("b"), post("a", "Stripe-Account", "acct"), call("PUT", "/x", "a"), call("POST", "/x?a", "a")} {
		if r := prepare(t, other); bytes.Equal(r.Intent(), first.Intent()) || r.Key() != "" {
			t.Errorf("%s has the same intent, or a key", other)
		}
	}
}

func TestWrites(t *testing.T) {
	for arguments, want := range map[string]bool{
		get("/"): false, call("HEAD", "/", ""): false, call("OPTIONS", "/", ""): false, get("/?query={a}"): false,
		post(""): true, call("PURGE", "/", ""): true, get("/?query=mutation{a}"): true, post(`{"query":"{a}"}`): true,
	} {
		if prepare(t, arguments).Writes() != want {
			t.Errorf("%s: want %v", arguments, want)
		}
	}
}
