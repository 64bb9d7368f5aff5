package httpreq

import (
	"cmp"
	"encoding/json/jsontext"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	typeJSON       = "application/json"
	typeForm       = "application/x-www-form-urlencoded"
	typeGraphQL    = "application/graphql"
	typeMultipart  = "multipart/form-data"
	typeApplyPatch = "application/apply-patch+yaml"
	typeBinary     = "application/octet-stream"

	jsonSpace = " \t\r\n"
)

// content is what a target could take from a body as parameters.
type content struct {
	// members are a form's fields or a JSON object's members. Outside a
	// URL-encoded form, only those that matter to GraphQL have values.
	members params
	// batch holds the query members of the objects in a JSON array.
	batch           []string
	declaresGraphQL bool
}

func (r *Request) readBody(rules *Rules) error {
	r.content = r.body
	if content, ok := inflate(r.headers, r.body, rules.Limits.Payload); ok {
		r.content, r.inflated = content, true
	}
	c, err := r.readContent(rules)
	if err != nil {
		return err
	}
	r.doubtOverlap(c.members)
	r.readGraphQL(c)
	r.readGit()
	return nil
}

func (r *Request) readContent(rules *Rules) (content, error) {
	if len(r.body) == 0 {
		return content{}, nil
	}
	if r.method == http.MethodGet || r.method == http.MethodHead {
		r.doubt(bodyOnGet, "A %s has a body, which a target may or may not read.", r.method)
	}
	mediaType, boundary, plain := r.readType()
	// Compressed bytes are never JSON, but a gzip header can hold a whole form.
	if r.inflated && (mediaType == typeForm || mediaType == typeMultipart) {
		r.doubt(contentEncoding, "The form is compressed, and a target that ignores that could find other fields in it.")
		plain = plain && !r.accepts(contentEncoding)
	}
	var c content
	var err error
	switch {
	// Once the doubt is accepted, nothing else keeps an allow rule from trusting a misreading.
	case !plain && (!utf8.Valid(r.content) || r.accepts(otherCharset) || r.accepts(contentEncoding)):
	case (mediaType == "" || mediaType == typeApplyPatch) && opensContainer(r.content):
		c, err = r.readJSON(rules.Limits.JSONDepth, false)
	case isJSONType(mediaType):
		return r.readJSON(rules.Limits.JSONDepth, true)
	case isJSONLinesType(mediaType):
		return r.readJSONLines(rules.Limits.JSONDepth)
	case mediaType == typeForm:
		r.form, err = r.readParams(string(r.content), inForm, rules)
		c.members = r.form
	case mediaType == typeMultipart:
		c.members = r.readMultipart(boundary)
	case (mediaType == typeGraphQL || strings.HasPrefix(mediaType, "text/")) && !utf8.Valid(r.content):
		r.doubt(unparsedBody, "The body is declared as %.60q but is not UTF-8 text.", mediaType)
	case mediaType == typeGraphQL:
		c = content{members: params{{"query", []string{string(r.content)}}}, declaresGraphQL: true}
	}
	if r.isJSON {
		r.headers.addDefault("content-type", typeJSON)
		return c, nil
	}
	r.headers.addDefault("content-type", typeBinary)
	if !isJSONType(mediaType) && !isJSONLinesType(mediaType) {
		r.doubtResemblance(cmp.Or(mediaType, typeBinary))
	}
	return c, err
}

// readType returns the declared media type, or "" if there is none. The body
// is plain unless a charset or an encoding stands between its bytes and its text.
func (r *Request) readType() (mediaType, boundary string, plain bool) {
	plain = true
	for _, encoding := range r.headers.get("content-encoding") {
		if !r.inflated && !strings.EqualFold(encoding, "identity") {
			r.doubt(contentEncoding, "The body has the content-encoding %.60q, which policy cannot decode.", encoding)
			plain = false
		}
	}
	declared := r.headers.get("content-type")
	switch {
	case declared == nil:
		return "", "", plain
	case len(declared) > 1:
		r.doubt(unclearType, "There is more than one content-type, and a target may use any of them.")
	case declared[0] == typeJSON || declared[0] == typeForm:
		return declared[0], "", plain
	}
	mediaType, parameters, err := mime.ParseMediaType(declared[0])
	if err != nil || !strings.Contains(mediaType, "/") {
		r.doubt(unclearType, "The content-type %.60q is malformed.", declared[0])
	}
	if mediaType == "" {
		mediaType = typeBinary
	}
	if charset, set := parameters["charset"]; set && !r.readsAsUTF8(strings.ToLower(charset), mediaType) {
		r.doubt(otherCharset, "The body has the charset %.60q, and policy reads only UTF-8.", charset)
		plain = false
	}
	return mediaType, parameters["boundary"], plain
}

// readsAsUTF8 reports whether the body is the same text in charset as in UTF-8.
func (r *Request) readsAsUTF8(charset, mediaType string) bool {
	if charset == "utf-8" || charset == "utf8" {
		return true
	}
	text := r.content
	if mediaType == typeForm {
		decoded, _ := unescape(string(text))
		text = []byte(decoded)
	}
	extendsASCII := hasAnyPrefix(charset, "iso-8859-", "iso8859-", "iso_8859-", "windows-125", "cp125") ||
		charset == "us-ascii" || charset == "ascii" || charset == "latin1"
	return extendsASCII && !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf })
}

func isJSONType(mediaType string) bool {
	switch mediaType {
	case typeJSON, "text/json", "application/x-amz-json-1.0", "application/x-amz-json-1.1":
		return true
	}
	return strings.HasSuffix(mediaType, "+json")
}

func opensContainer(body []byte) bool {
	kind := jsontext.Value(body).Kind()
	return kind == '{' || kind == '['
}
