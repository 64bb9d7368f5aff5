package httpreq

import (
	"fmt"
	"slices"

	"github.com/countersign-dev/countersign/internal/suggest"
)

// mostPerKind bounds each kind apart, so that harmless doubts cannot hide a grave one.
const mostPerKind = 3

// A Kind names one way in which a target could read a request differently from
// policy. Policies and configs spell these names, so they never change.
type Kind string

const (
	ambiguousName      Kind = "ambiguous_name"
	bodyOnGet          Kind = "body_on_get"
	otherCharset       Kind = "charset"
	contentEncoding    Kind = "content_encoding"
	unclearType        Kind = "content_type"
	doubleEncoding     Kind = "double_encoding"
	formUnderOtherType Kind = "form_under_other_type"
	unclearGraphQL     Kind = "graphql"
	headerName         Kind = "header_name"
	jsonUnderOtherType Kind = "json_under_other_type"
	keyCase            Kind = "key_case"
	malformedQuery     Kind = "malformed_query"
	methodOverride     Kind = "method_override"
	unclearMultipart   Kind = "multipart"
	numberRange        Kind = "number_range"
	parameterSemicolon Kind = "parameter_semicolon"
	pathSeparator      Kind = "path_separator"
	queryAndBody       Kind = "query_and_body"
	tooManyParameters  Kind = "too_many_parameters"
	unparsedBody       Kind = "unparsed_body"
)

var (
	// neverAccepted let an agent show policy one request and the target another, on any API.
	neverAccepted = []Kind{keyCase, methodOverride, tooManyParameters, unparsedBody}
	acceptable    = []Kind{
		ambiguousName, bodyOnGet, otherCharset, contentEncoding, unclearType, doubleEncoding, formUnderOtherType, unclearGraphQL,
		headerName, jsonUnderOtherType, malformedQuery, unclearMultipart, numberRange, parameterSemicolon, pathSeparator, queryAndBody,
	}
)

// Accept returns the kinds that a config names, or the problem with them and its remedy.
func Accept(names []string) (kinds []Kind, problem, remedy string) {
	for _, name := range names {
		switch kind := Kind(name); {
		case slices.Contains(neverAccepted, kind):
			return nil, fmt.Sprintf("a request with the doubt %q always goes to a person", name), "remove it"
		case !slices.Contains(acceptable, kind):
			return nil, fmt.Sprintf("%.60q is no kind of doubt", name), suggest.Hint(name, Names(acceptable))
		default:
			kinds = append(kinds, kind)
		}
	}
	return kinds, "", ""
}

func (r *Request) accepts(kind Kind) bool { return slices.Contains(r.accepted, kind) }

// A doubt is a kind, and a sentence for the card.
type doubt struct {
	kind     Kind
	sentence string
}

// doubt records a sentence. Callers bound what they quote.
func (r *Request) doubt(kind Kind, format string, args ...any) {
	count := 0
	for _, d := range r.doubts {
		if d.kind == kind {
			count++
		}
	}
	if count == mostPerKind || r.accepts(kind) {
		return
	}
	if d := (doubt{kind, fmt.Sprintf(format, args...)}); !slices.Contains(r.doubts, d) {
		r.doubts = append(r.doubts, d)
	}
}

// Doubts says why a target could read the request differently from policy.
func (r *Request) Doubts() []string {
	var sentences []string
	for _, d := range r.doubts {
		sentences = append(sentences, d.sentence)
	}
	return sentences
}

func (r *Request) doubtKinds() []string {
	var kinds []Kind
	for _, d := range r.doubts {
		kinds = append(kinds, d.kind)
	}
	return Names(kinds)
}

// Names returns each kind's name once, sorted.
func Names(kinds []Kind) []string {
	var names []string
	for _, kind := range kinds {
		names = append(names, string(kind))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
