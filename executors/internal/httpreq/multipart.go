package httpreq

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"strconv"
	"strings"
	"unicode/utf8"
)

// longestPartText is the largest field whose value policy sees.
const longestPartText = 4 << 10

// A part is one field or file of a multipart form. Parts are kept apart from
// `form`, so that no rule trusts them for a target that does not read them.
type part struct {
	name, filename, contentType string
	length                      int64
	isFile                      bool
	// text is nil for a file, and for a field that is long or not UTF-8.
	text []byte
}

// readMultipart returns the names of the parts.
func (r *Request) readMultipart(boundary string) params {
	var names params
	var parts []part
	plain := true
	reader := multipart.NewReader(bytes.NewReader(r.content), boundary)
	for range mostParams {
		raw, err := reader.NextRawPart()
		// A wrapped io.EOF means that the closing boundary is missing.
		if errors.Is(err, io.EOF) && errors.Unwrap(err) == nil {
			r.doubtNames(names, inForm)
			if plain && plainlyDelimited(r.content, boundary, len(parts)) {
				r.parts, r.boundary = parts, boundary
			} else {
				r.doubt(unclearMultipart, "The multipart body has delimiters or part headers that parsers read differently.")
			}
			return names
		}
		if err != nil {
			break
		}
		p, ok := readPart(raw)
		names, parts, plain = append(names, entry{name: raw.FormName()}), append(parts, p), plain && ok
	}
	r.doubt(unparsedBody, "The body does not parse as %s of at most %d parts.", typeMultipart, mostParams)
	return nil
}

// plainlyDelimited reports whether the boundary stands only where the parser took it, each time after CRLF.
func plainlyDelimited(body []byte, boundary string, parts int) bool {
	delimiter := []byte("\r\n--" + boundary)
	return bytes.HasPrefix(body, delimiter[2:]) && bytes.Count(body, delimiter[2:]) == parts+1 && bytes.Count(body, delimiter) == parts
}

// readPart reports whether every parser would find the same name and value.
func readPart(raw *multipart.Part) (p part, plain bool) {
	dispositions := raw.Header["Content-Disposition"]
	if len(dispositions) != 1 || len(raw.Header["Content-Type"]) > 1 {
		return p, false
	}
	kind, parameters, err := mime.ParseMediaType(dispositions[0])
	p.name, p.contentType = parameters["name"], raw.Header.Get("Content-Type")
	p.filename, p.isFile = parameters["filename"]
	if err != nil || kind != "form-data" || p.name == "" || p.name == "_charset_" || !utf8.ValidString(dispositions[0]+p.contentType) {
		return p, false
	}
	// Escapes, extended parameters, and a name inside a quoted value.
	written := strings.ToLower(dispositions[0])
	if strings.Contains(written, `\`) || strings.Contains(written, "name*") || strings.Count(written, "name=") != len(parameters) {
		return p, false
	}
	for _, encoding := range raw.Header["Content-Transfer-Encoding"] {
		if encoding = strings.ToLower(encoding); encoding != "binary" && encoding != "8bit" && encoding != "7bit" {
			return p, false
		}
	}
	// If the part breaks off, so does the next one's head.
	if !p.isFile {
		_, typed, _ := mime.ParseMediaType(p.contentType)
		if charset := strings.ToLower(typed["charset"]); charset != "" && charset != "utf-8" && charset != "us-ascii" {
			return p, false
		}
		start, _ := io.ReadAll(io.LimitReader(raw, longestPartText+1))
		if p.length = int64(len(start)); len(start) <= longestPartText && utf8.Valid(start) {
			p.text = start
		}
	}
	rest, _ := io.Copy(io.Discard, raw)
	p.length += rest
	return p, true
}

func appendParts(out []byte, parts []part) []byte {
	return appendArray(out, parts, func(out []byte, p part) []byte {
		out = appendString(append(out, `{"name":`...), p.name)
		out = appendString(append(out, `,"type":`...), p.contentType)
		out = strconv.AppendInt(append(out, `,"length":`...), p.length, 10)
		if p.isFile {
			out = appendString(append(out, `,"filename":`...), p.filename)
		}
		if p.text != nil {
			out = appendString(append(out, `,"text":`...), string(p.text))
		}
		return append(out, '}')
	})
}

// multipartIntent leaves out the boundary, which clients choose at random for
// each try. It occurs nowhere but between parts, so equal pieces are an equal form.
func (r *Request) multipartIntent(stable headers) []byte {
	at, _ := stable.search("content-type")
	stable[at].values = []string{strings.Replace(stable[at].values[0], r.boundary, "", 1)}
	hash := sha256.New()
	hash.Write(appendStrings(appendObject([]byte("multipart"), stable), []string{r.method, r.target}))
	for piece := range bytes.SplitSeq(r.content, []byte("--"+r.boundary)) {
		sum := sha256.Sum256(piece)
		hash.Write(sum[:])
	}
	return hash.Sum(nil)
}
