package httpexec

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

const (
	smallestGrowth = 512
	// largestHint bounds what a target's word alone can make us allocate.
	largestHint = 16 << 20
)

// Capture reads at most limit bytes of the body and closes the response.
func (r *Response) Capture(limit int) protocol.Captured {
	defer r.Close()
	limit = max(limit, 0)
	data, end := r.readPast(limit)
	return r.Keep(data, limit, end)
}

// Summary is a few words for the record.
func (r *Response) Summary() string { return "HTTP " + strconv.Itoa(r.Status) }

// Keep returns the stored copy of a body that began with data, and whose reading ended with end.
func (r *Response) Keep(data []byte, limit int, end error) protocol.Captured {
	truncated, broken := len(data) > limit, end != nil && !errors.Is(end, io.EOF)
	if truncated || broken {
		data = protocol.WithoutCutRune(data[:min(len(data), limit)])
	}
	out := make([]byte, 0, 64*(len(r.Header)+1)+len(data)+len(data)/3)
	out = strconv.AppendInt(append(out, `{"status":`...), int64(r.Status), 10)
	out = r.appendHeaders(append(out, `,"headers":`...))
	if utf8.Valid(data) {
		out = appendString(append(out, `,"body":`...), data)
	} else {
		out = append(base64.StdEncoding.AppendEncode(append(out, `,"body_base64":"`...), data), '"')
	}
	if truncated {
		out = append(out, `,"truncated":true`...)
	} else if broken {
		out = appendString(append(out, `,"incomplete":`...), end.Error())
	}
	return protocol.Captured{Summary: r.Summary(), JSON: append(out, '}'), Body: envelope.PayloadOf(data)}
}

// readPast reads until the body ends or is longer than limit.
func (r *Response) readPast(limit int) (data []byte, err error) {
	data = make([]byte, 0, min(max(r.sizeHint, 0), int64(limit), largestHint)+1)
	for err == nil && len(data) <= limit {
		if len(data) == cap(data) || r.sizeHint < 0 && len(data) == 0 {
			data = slices.Grow(data, min(max(len(data), smallestGrowth), limit-len(data))+1)
		}
		var n int
		n, err = r.Body.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
	}
	return data, err
}

func (r *Response) appendHeaders(out []byte) []byte {
	names := make([]string, 0, 32)
	for name := range r.Header {
		names = append(names, name)
	}
	slices.Sort(names)
	out = append(out, '{')
	for i, name := range names {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(appendString(out, strings.ToLower(name)), ':')
		out = appendString(out, strings.Join(r.Header[name], ", "))
	}
	return append(out, '}')
}

func appendString[Text string | []byte](out []byte, text Text) []byte {
	out, _ = jsontext.AppendQuote(out, text) // invalid UTF-8 in a header becomes U+FFFD
	return out
}
