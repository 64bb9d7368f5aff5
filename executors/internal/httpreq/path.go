package httpreq

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

const (
	longestTarget = 16 << 10
	// mostDecodings is how many layers of percent-encoding a segment may have.
	mostDecodings = 4
)

// IsPlainPath reports whether path has no query, and would pass with no doubt.
func IsPlainPath(path string) bool {
	r := Request{target: path}
	return !strings.Contains(path, "?") && r.readTarget(&Rules{}) == nil && len(r.doubts) == 0
}

func (r *Request) readTarget(rules *Rules) error {
	if err := checkTarget(r.target); err != nil {
		return err
	}
	path, query, _ := strings.Cut(r.target, "?")
	if err := r.readPath(path); err != nil {
		return err
	}
	var err error
	r.query, err = r.readParams(query, inQuery, rules)
	return err
}

func checkTarget(target string) error {
	switch {
	case target == "":
		return protocol.Invalid("path", `missing; give one such as "/v1/items?limit=10"`)
	case len(target) > longestTarget:
		return protocol.TooLarge("path", len(target), longestTarget)
	case target[0] != '/' && strings.Contains(target, "://"):
		return protocol.Invalid("path", `the target decides scheme and host; give only the path, starting with "/"`)
	case target[0] != '/':
		return protocol.Invalid("path", `must start with "/"`)
	}
	for i, c := range target {
		switch {
		case c == '#':
			return protocol.Invalid("path", `a fragment is never sent; remove it, or write a literal "#" as %%23`)
		case c <= ' ' || c > '~':
			return protocol.Invalid("path", "%+q at byte %d must be percent-encoded; write %s", c, i, url.PathEscape(string(c)))
		}
	}
	return nil
}

func (r *Request) readPath(path string) error {
	if strings.Contains(path, "//") {
		return protocol.Invalid("path", `targets disagree about an empty segment; remove the extra "/"`)
	}
	if strings.Contains(path, `\`) {
		return protocol.Invalid("path", `some targets read a backslash as "/"; write "/", or a literal backslash as %%5C`)
	}
	r.path = path
	if path == "/" {
		return nil
	}
	r.segments = strings.Split(strings.TrimSuffix(path[1:], "/"), "/")
	for i, written := range r.segments {
		var err error
		if r.segments[i], err = r.readSegment(written); err != nil {
			return err
		}
	}
	if strings.Contains(path, "%") {
		r.path = normalPath(r.segments, strings.HasSuffix(path, "/"))
	}
	return nil
}

func (r *Request) readSegment(written string) (string, error) {
	segment, wellFormed := unescape(written)
	if !wellFormed {
		return "", protocol.Invalid("path", `segment %.60q has a "%%" without two hex digits; write a literal one as %%25`, written)
	}
	// The segment as the most eager chain of proxies and frameworks would see it.
	eager := segment
	for layer := 1; ; layer++ {
		if !utf8.ValidString(eager) && layer == 1 || strings.ContainsFunc(eager, unicode.IsControl) {
			return "", protocol.Invalid("path", "segment %.60q encodes a control character or invalid UTF-8; remove it", written)
		}
		eager = norm.NFKC.String(eager)
		again, _ := unescape(eager)
		if again == eager {
			break
		}
		if layer == mostDecodings {
			return "", protocol.Invalid("path", "segment %.60q is percent-encoded many times over; encode it once", written)
		}
		r.doubt(doubleEncoding, "The path segment %.60q is percent-encoded twice, and a target may decode it once or twice.", written)
		eager = again
	}
	if hasDotSegment(eager) {
		return "", protocol.Invalid("path", `segment %.60q can be read as "." or ".."; write the path that it leads to`, written)
	}
	if strings.ContainsAny(eager, `;\`) {
		r.doubt(pathSeparator, "The path segment %.60q holds a semicolon or a backslash, which some targets read as a separator.", written)
	}
	return segment, nil
}

func hasDotSegment(segment string) bool {
	if !strings.Contains(segment, ".") {
		return false
	}
	for piece := range strings.FieldsFuncSeq(segment, func(c rune) bool { return c == '/' || c == '\\' }) {
		if end := strings.IndexAny(piece, ";?#"); end >= 0 {
			piece = piece[:end]
		}
		if piece = strings.TrimSpace(piece); piece == "." || piece == ".." {
			return true
		}
	}
	return false
}

// normalPath gives all spellings of the same segments one path: it escapes
// only what could not be written raw.
func normalPath(segments []string, trailingSlash bool) string {
	var path []byte
	for _, segment := range segments {
		path = append(path, '/')
		for _, b := range []byte(segment) {
			if b <= ' ' || b > '~' || strings.IndexByte(`%/?#\`, b) >= 0 {
				path = fmt.Appendf(path, "%%%02X", b)
			} else {
				path = append(path, b)
			}
		}
	}
	if trailingSlash {
		path = append(path, '/')
	}
	return string(path)
}

// unescape decodes percent escapes. It keeps a malformed one as it is, as most
// targets do, and says so.
func unescape(s string) (decoded string, wellFormed bool) {
	if !strings.Contains(s, "%") {
		return s, true
	}
	var out strings.Builder
	out.Grow(len(s))
	wellFormed = true
	for i := 0; i < len(s); i++ {
		b := s[i]
		if b == '%' {
			if i+2 < len(s) && unhex(s[i+1])|unhex(s[i+2]) < 16 {
				b = unhex(s[i+1])<<4 | unhex(s[i+2])
				i += 2
			} else {
				wellFormed = false
			}
		}
		out.WriteByte(b)
	}
	return out.String(), wellFormed
}

// unhex returns 16 for a byte that is not a hex digit.
func unhex(b byte) byte {
	if '0' <= b && b <= '9' {
		return b - '0'
	}
	if b |= 0x20; 'a' <= b && b <= 'f' {
		return b - 'a' + 10
	}
	return 16
}
