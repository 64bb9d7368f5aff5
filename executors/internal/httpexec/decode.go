package httpexec

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

const (
	mostEncodings = 2
	// A body may decode to freeExpansion bytes plus mostExpansion times its own size.
	freeExpansion = 32 << 20
	mostExpansion = 200
	// largestZstdWindow is the limit that RFC 9659 sets for HTTP.
	largestZstdWindow = 8 << 20
)

var (
	errUnknownEncoding = errors.New("the body is withheld: its content-encoding cannot be decoded to check it for secrets")
	errBomb            = errors.New("the compressed body expands too far")
)

// contentEncodings returns the encodings in the order in which they are undone.
func contentEncodings(header []string) []string {
	var encodings []string
	for _, line := range header {
		for name := range strings.SplitSeq(strings.ToLower(line), ",") {
			if name = strings.TrimSpace(name); name != "" && name != "identity" {
				encodings = append(encodings, name)
			}
		}
	}
	slices.Reverse(encodings)
	return encodings
}

// A decoder undoes content encodings, so that the scrubber sees what the agent would.
type decoder struct {
	encodings []string
	encoded   countingReader
	// decoded is opened on the first read, since opening waits for the body.
	decoded io.Reader
}

func (d *decoder) Read(p []byte) (int, error) {
	if d.decoded == nil {
		if err := d.open(); err != nil {
			return 0, err
		}
	}
	return d.decoded.Read(p)
}

func (d *decoder) open() error {
	var stream io.Reader = &d.encoded
	for _, encoding := range d.encodings {
		buffered := bufio.NewReader(stream)
		// An empty body is empty in every encoding.
		if _, err := buffered.Peek(1); err != nil {
			return err
		}
		if len(d.encodings) > mostEncodings {
			return errUnknownEncoding
		}
		layer, err := undo(encoding, buffered)
		if err != nil {
			return err
		}
		stream = &bombGuard{countingReader{source: layer}, &d.encoded}
	}
	d.decoded = stream
	return nil
}

func undo(encoding string, source *bufio.Reader) (io.Reader, error) {
	switch encoding {
	case "gzip", "x-gzip":
		return gzip.NewReader(source)
	case "deflate":
		// The name means zlib, but some servers send the bare stream.
		if head, _ := source.Peek(2); len(head) == 2 && head[0]&0x0f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
			return zlib.NewReader(source)
		}
		return flate.NewReader(source), nil
	case "br":
		return brotli.NewReader(source), nil
	case "zstd":
		// With no concurrency the decoder starts no goroutine, and needs no closing.
		return zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestZstdWindow))
	}
	return nil, errUnknownEncoding
}

type countingReader struct {
	source io.Reader
	count  int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	c.count += int64(n)
	return n, err
}

// A bombGuard ends a layer that is out of all proportion to the bytes received.
type bombGuard struct {
	decoded  countingReader
	received *countingReader
}

func (g *bombGuard) Read(p []byte) (int, error) {
	if g.decoded.count > freeExpansion+mostExpansion*g.received.count {
		return 0, errBomb
	}
	return g.decoded.Read(p)
}
