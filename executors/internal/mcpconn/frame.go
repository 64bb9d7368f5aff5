package mcpconn

import (
	"bufio"
	"bytes"
	"encoding/json/v2"
	"errors"
	"io"
	"slices"
)

const (
	readBuffer = 64 << 10
	// longestOutline is room for the top level of any message.
	longestOutline = 4 << 10
)

// A frame collects one message. Past its limit it keeps only the outline, which
// still says whose answer this was, wherever in the message the id stands.
type frame struct {
	limit, size int
	data        []byte

	depth             int
	inString, escaped bool
}

func (f *frame) Write(p []byte) (int, error) {
	held := f.size <= f.limit
	if f.size += len(p); f.size <= f.limit {
		if cap(f.data) < f.size {
			f.data = slices.Grow(f.data, max(len(p), len(f.data))) // append grows a large slice by only a quarter
		}
		f.data = append(f.data, p...)
		return len(p), nil
	}
	if held {
		whole := f.data
		f.data = nil
		f.outline(whole)
	}
	f.outline(p)
	return len(p), nil
}

// outline keeps the top level, with every object and array in it emptied.
func (f *frame) outline(p []byte) {
	for _, b := range p {
		before := f.depth
		switch {
		case f.escaped:
			f.escaped = false
		case f.inString:
			f.escaped, f.inString = b == '\\', b != '"'
		case b == '"':
			f.inString = true
		case b == '{' || b == '[':
			f.depth++
		case b == '}' || b == ']':
			f.depth--
		}
		if min(before, f.depth) <= 1 && len(f.data) < longestOutline {
			f.data = append(f.data, b)
		}
	}
}

// take empties the frame, and returns its message or else nil.
func (f *frame) take() *incoming {
	m := new(incoming)
	if f.size > f.limit {
		m.dropped = f.size
	}
	if json.Unmarshal(f.data, m, Lenient) != nil {
		m = nil
	}
	if cap(f.data) > readBuffer {
		f.data = nil
	}
	*f = frame{limit: f.limit, data: f.data[:0]}
	return m
}

// copyLine copies through the next line break, in constant memory.
func copyLine(to io.Writer, from *bufio.Reader) error {
	for {
		part, err := from.ReadSlice('\n')
		_, _ = to.Write(part) // its callers' writers cannot fail
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// eventLines returns an event stream without a byte-order mark, and with line
// feeds for its line ends, which may also be CRLF or CR.
func eventLines(stream io.Reader) *bufio.Reader {
	lines := bufio.NewReader(&lineFeeds{source: stream})
	// No event is shorter than the mark, so this waits for nothing that could be acted on.
	if start, _ := lines.Peek(len("\uFEFF")); string(start) == "\uFEFF" {
		_, _ = lines.Discard(len(start))
	}
	return lines
}

type lineFeeds struct {
	source  io.Reader
	afterCR bool
}

func (l *lineFeeds) Read(p []byte) (int, error) {
	n, err := l.source.Read(p)
	if !l.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	kept := p[:0]
	for _, b := range p[:n] {
		if b == '\r' {
			kept = append(kept, '\n')
		} else if b != '\n' || !l.afterCR {
			kept = append(kept, b)
		}
		l.afterCR = b == '\r'
	}
	return len(kept), err
}

// nextEvent returns the next server-sent event that holds a message. Its stream is from [eventLines].
func nextEvent(stream *bufio.Reader, f *frame) (*incoming, error) {
	const field = "data:"
	for {
		start, err := stream.Peek(1)
		if err != nil {
			return nil, err
		}
		blank := start[0] == '\n'
		to := io.Discard
		if start[0] == field[0] {
			if start, _ = stream.Peek(len(field)); bytes.Equal(start, []byte(field)) {
				_, _ = stream.Discard(len(field))
				to = f
			}
		}
		if err := copyLine(to, stream); err != nil {
			return nil, err
		}
		if blank {
			if m := f.take(); m != nil {
				return m, nil
			}
		}
	}
}
