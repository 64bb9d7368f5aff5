package audit

import (
	"bytes"
	"errors"
	"io"
	"iter"
)

const (
	// LongestLine bounds a record's line, which holds the largest bundle in base64.
	LongestLine = 64 << 20
	// longestContent leaves room in such a line for the rest of an event, a proof and a checkpoint.
	longestContent = LongestLine - 1<<20
	// longestNote bounds every other line.
	longestNote = 64 << 10

	recordOpens = `{"v":1,"index":`
)

// boundedLines is [Source.lines], which then never holds more than a sidecar writes in one line.
func (s *Source) boundedLines() iter.Seq2[placed, error] {
	bounded := *s
	bounded.parts = make([]part, len(s.parts))
	for i, p := range s.parts {
		bounded.parts[i] = part{p.name, func() (io.ReadCloser, error) {
			file, err := p.open()
			return &lineGuard{ReadCloser: file, at: Place{p.name, 1}, mayBeTorn: i < len(s.parts)-1}, err
		}}
	}
	return bounded.lines()
}

// A lineGuard ends its stream in the first line that is too long for how it opens.
type lineGuard struct {
	io.ReadCloser
	mayBeTorn bool

	// The line at this place has length bytes so far, which begin with head.
	at     Place
	length int
	head   []byte
}

func (g *lineGuard) Read(p []byte) (int, error) {
	n, err := g.ReadCloser.Read(p)
	passed := 0
	for text := range bytes.Lines(p[:n]) {
		g.head = append(g.head, text[:min(len(text), len(recordOpens)-len(g.head))]...)
		if g.length += len(text); g.length > longestNote && string(g.head) != recordOpens || g.length > LongestLine {
			if g.mayBeTorn && text[len(text)-1] != '\n' && endsUnended(g.ReadCloser) {
				return passed, io.EOF
			}
			return passed, g.at.finding("this line is longer than any that a sidecar writes, so it is not a line of an audit log")
		}
		if passed += len(text); text[len(text)-1] == '\n' {
			g.at.Line, g.length, g.head = g.at.Line+1, 0, g.head[:0]
		}
	}
	return n, err
}

// endsUnended reports whether no line feed is left, as in the zeros that a crash can put at a file's end.
func endsUnended(r io.Reader) bool {
	for scrap := make([]byte, longestNote); ; {
		n, err := r.Read(scrap)
		if ended := bytes.IndexByte(scrap[:n], '\n') >= 0; ended || err != nil {
			return !ended && errors.Is(err, io.EOF)
		}
	}
}
