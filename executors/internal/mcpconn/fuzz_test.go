package mcpconn

import (
	"bytes"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/net/http/httpguts"
)

// A message of any size is held in bounded memory, and is taken for the answer to the same request.
func FuzzFrame(f *testing.F) {
	f.Add(`{"result":{"id":1,"a":["}\"\\"]},"id":7}`, uint8(9), uint8(2))
	f.Add(`{"id":"x","error":{"code":1},"method":""}`, uint8(200), uint8(0))
	f.Fuzz(func(t *testing.T, message string, limit, step uint8) {
		held := &frame{limit: int(limit)}
		for piece := range slices.Chunk([]byte(message), int(step)+1) {
			if _, _ = held.Write(piece); len(held.data) > max(held.limit, longestOutline) {
				t.Fatalf("%d bytes are held", len(held.data))
			}
		}
		got := held.take()
		var want incoming
		if len(message) > longestOutline || json.Unmarshal([]byte(message), &want, Lenient) != nil || want.ID.Kind() == '{' || want.ID.Kind() == '[' {
			return
		}
		if got == nil || !bytes.Equal(got.ID, want.ID) || got.Method != want.Method || got.Result.Kind() != want.Result.Kind() ||
			got.Error.Kind() != want.Error.Kind() || (got.dropped > 0) != (len(message) > int(limit)) {
			t.Fatalf("%q is read as %+v", message, got)
		}
	})
}

// eventsIn follows the HTML standard's rules for an event stream.
func eventsIn(stream string) (messages []*incoming) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(stream, "\uFEFF")), "\n")
	var data string
	for _, line := range lines[:len(lines)-1] {
		if name, value, _ := strings.Cut(line, ":"); name == "data" {
			data += strings.TrimPrefix(value, " ") + "\n"
		} else if line == "" {
			if m := new(incoming); json.Unmarshal([]byte(data), m, Lenient) == nil {
				messages = append(messages, m)
			}
			data = ""
		}
	}
	return messages
}

func FuzzEvents(f *testing.F) {
	f.Add(": hello\nevent: message\ndata: {\"id\":1,\ndata:\"result\":{}}\n\nid: 2\r\ndata: {\"method\":\"ping\"}\r\n\r\ndata: {}")
	f.Add("\uFEFFdata: {\"id\":1}\r\rdata: {\"id\":2}\n\r")
	f.Add("d\n\ndata:{}\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		same := func(a, b *incoming) bool {
			return a.Method == b.Method && a.ID.Kind() == b.ID.Kind() && a.Result.Kind() == b.Result.Kind() && a.Error.Kind() == b.Error.Kind()
		}
		for _, source := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			var got []*incoming
			for events, held := eventLines(source), (&frame{limit: 1 << 20}); ; {
				m, err := nextEvent(events, held)
				if err != nil {
					break
				}
				got = append(got, m)
			}
			if want := eventsIn(stream); !slices.EqualFunc(got, want, same) {
				t.Fatalf("%q holds %d messages, and %d were read, or others", stream, len(want), len(got))
			}
		}
	})
}

// A server that decodes the headers finds what the message says.
func FuzzMirroredHeaders(f *testing.F) {
	f.Add("read", `{"properties":{"a":{"properties":{"b":{"x-mcp-header":"Region"}}}}}`, `{"a":{"b":" é\n"}}`)
	f.Add("=?base64?YQ==?=", `{"properties":{"a":{"x-mcp-header":"n"}}}`, `{"a":-12.00}`)
	f.Fuzz(func(t *testing.T, tool, schema, arguments string) {
		mirrors, valid := MirrorsOf(jsontext.Value(schema))
		if !valid || tool == "" || !jsontext.Value(arguments).IsValid() {
			return
		}
		header := headersFor(&outgoing{revision: stateless, method: "tools/call", tool: tool, mirrors: mirrors, arguments: jsontext.Value(arguments)})
		for name, value := range header {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || strings.TrimSpace(value) != value {
				t.Fatalf("%q: %q is no header", name, value)
			}
		}
		name := header["mcp-name"]
		if encoded := regexp.MustCompile(`^=\?base64\?(.*)\?=$`).FindStringSubmatch(name); encoded != nil {
			decoded, _ := base64.StdEncoding.DecodeString(encoded[1])
			name = string(decoded)
		}
		if name != tool {
			t.Fatalf("the tool %q is routed as %q", tool, name)
		}
	})
}
