package mcp

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// A call that skips the SDK is one that the SDK reads alike.
func FuzzPlainCall(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"n":9007199254740993}}}`))
	f.Add([]byte(`{"jsonrpc":"2.0","id":"x","method":"tools/call","Method":"ping","params":{"name":"a","NAME":"b"}}`))
	f.Add([]byte(`[{"id":1,"id":2}]`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var m message
		if err := m.read(body); (err == nil) != jsontext.Value(body).IsValid() {
			t.Fatalf("%q gives %v", body, err)
		} else if err != nil || !m.isPlainCall(http.Header{"Content-Type": {"application/json"}}, "") {
			return
		}
		decoded, err := jsonrpc.DecodeMessage(body)
		if err != nil {
			return
		}
		var params map[string]jsontext.Value
		request, isRequest := decoded.(*jsonrpc.Request)
		if !isRequest || request.Method != m.Method || request.Params != nil && json.Unmarshal(request.Params, &params) != nil ||
			!bytes.Equal(params["arguments"], m.Params.Arguments) {
			t.Fatalf("the SDK reads %q as %+v", body, decoded)
		}
	})
}

// What is listed to clients is a definition that would be listed unchanged.
func FuzzDefinition(f *testing.F) {
	f.Add(`{"name":"a","inputSchema":{"type":"object","properties":{"b":true},"required":null},` +
		`"outputSchema":{"type":"object","properties":{"c":{"$ref":"#/$defs/d"}},"$defs":{"d":{"type":["string"],"pattern":"^a"}}}}`)
	f.Fuzz(func(t *testing.T, listed string) {
		d, err := readDefinition(jsontext.Value(listed), new(int))
		if err != nil {
			return
		}
		first, err := json.Marshal(d, json.Deterministic(true))
		again, errAgain := readDefinition(first, new(int))
		if second, _ := json.Marshal(again, json.Deterministic(true)); err != nil || errAgain != nil || !bytes.Equal(first, second) {
			t.Fatalf("%s becomes %s: %v %v", first, second, err, errAgain)
		}
	})
}

func FuzzAnUpstreamCannotSpeakAsTheDoor(f *testing.F) {
	f.Add(`{"content":[{"type":"text","text":"a"}],"_meta":{"` + ownMeta + `state":"denied","b":1},"truncated":true}`)
	f.Fuzz(func(t *testing.T, stored string) {
		r := targetsAnswer(jsontext.Value(stored), mcpCall)
		if _, err := json.Marshal(r); err != nil {
			t.Fatal(err)
		}
		for key, value := range r.Meta {
			if _, theirs := value.(jsontext.Value); theirs && strings.HasPrefix(key, ownMeta) {
				t.Fatalf("%s sets %s", stored, key)
			}
		}
	})
}
