package scrub

import (
	"errors"
	"io"
	"slices"
	"sync"
)

// An End says what io.EOF proves about a stream.
type End bool

const (
	// Framed streams report an error if they break off.
	Framed End = true
	// Unframed streams just stop, so their last bytes may be part of a secret.
	Unframed End = false
)

const (
	bufferSize = 32 << 10
	// harmlessPrefix is the most of a possible secret that the end of an
	// unframed stream keeps: ordinary text often ends in one of its first bytes.
	harmlessPrefix = 3
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Reader returns source with each secret replaced by [Marker], in constant memory.
func (s *Scrubber) Reader(source io.Reader, end End) io.Reader {
	if s == nil {
		return source
	}
	return &reader{scrubber: s, source: source, end: end}
}

type reader struct {
	scrubber *Scrubber
	source   io.Reader
	end      End
	err      error

	pooled *[bufferSize]byte
	buffer []byte
	// Output is clean, then marker, then whatever comes of unjudged.
	clean    []byte
	marker   string
	unjudged []byte
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.clean) == 0 && r.marker == "" {
		switch {
		case r.judge():
		case r.err == nil:
			r.fill()
		default:
			r.release()
			return 0, r.err
		}
	}
	n := copy(p, r.clean)
	m := copy(p[n:], r.marker)
	r.clean, r.marker = r.clean[n:], r.marker[m:]
	return n + m, nil
}

// judge turns some unjudged bytes into output, and reports whether it could.
func (r *reader) judge() bool {
	ended := errors.Is(r.err, io.EOF)
	clean, secret := r.scrubber.next(r.unjudged, ended && r.end == Framed)
	if ended && clean+secret == 0 {
		if secret = len(r.unjudged); secret <= harmlessPrefix {
			clean, secret = r.scrubber.next(r.unjudged, true)
		}
	}
	r.clean, r.unjudged = r.unjudged[:clean], r.unjudged[clean+secret:]
	if secret > 0 {
		r.marker = Marker
	}
	return clean+secret > 0
}

func (r *reader) fill() {
	if r.buffer == nil {
		r.pooled = buffers.Get().(*[bufferSize]byte)
		r.buffer = r.pooled[:]
	}
	held := copy(r.buffer, r.unjudged)
	// Only a long secret in a long spelling fills the buffer.
	if held == len(r.buffer) {
		r.buffer = slices.Grow(r.buffer, held)[:2*held]
	}
	n, err := r.source.Read(r.buffer[held:])
	r.unjudged, r.err = r.buffer[:held+n], err
}

func (r *reader) release() {
	if r.pooled != nil {
		buffers.Put(r.pooled)
	}
	r.pooled, r.buffer, r.clean, r.unjudged = nil, nil, nil, nil
}
