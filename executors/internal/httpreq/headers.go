package httpreq

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

const (
	mostHeaders     = 128
	mostHeaderBytes = 64 << 10
	// userAgent has no version, so that an upgrade changes no digest.
	userAgent = "countersign"
)

var keyHeaders = []string{"idempotency-key", "x-idempotency-key"}

// headers have lower-case names, and are sorted by them.
type headers []entry

// values are a string or an array of strings in JSON.
type values []string

func (v *values) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() == '[' {
		return json.UnmarshalDecode(decoder, (*[]string)(v))
	}
	token, err := decoder.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != '"' {
		return errors.New("must be a string, or an array of strings")
	}
	*v = values{token.String()}
	return nil
}

func (h headers) search(name string) (int, bool) {
	return slices.BinarySearchFunc(h, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
}

func (h headers) get(name string) []string {
	if i, found := h.search(name); found {
		return h[i].values
	}
	return nil
}

// addDefault sets a header unless it is set already.
func (h *headers) addDefault(name, value string) {
	if i, found := h.search(name); !found {
		*h = slices.Insert(*h, i, entry{name, []string{value}})
	}
}

func (h headers) size() int {
	size := 0
	for _, e := range h {
		for _, value := range e.values {
			size += len(e.name) + len(": \r\n") + len(value)
		}
	}
	return size
}

func (h headers) appendLines(out []byte, lineEnd string) []byte {
	for _, e := range h {
		for _, value := range e.values {
			out = append(append(append(append(out, e.name...), ": "...), value...), lineEnd...)
		}
	}
	return out
}

func sortedHeaders(given map[string]values) headers {
	const added = 2
	h := make(headers, 0, len(given)+added)
	for name, values := range given {
		h = append(h, entry{name, values})
	}
	h.sort()
	return h
}

func (h headers) sort() {
	slices.SortFunc(h, func(a, b entry) int { return strings.Compare(a.name, b.name) })
}

func (r *Request) readHeaders(given map[string]values, rules *Rules) error {
	// Sorted first, so that the same fault is reported every time.
	r.headers = sortedHeaders(given)
	if err := r.headers.checkSize(); err != nil {
		return err
	}
	credential := plainName(rules.CredentialHeader)
	seen := make(map[string]string, len(given))
	for i, e := range r.headers {
		plain := plainName(e.name)
		if problem := headerProblem(e, plain, credential); problem != "" {
			return protocol.Invalid("headers"+string(jsontext.Pointer("").AppendToken(e.name)), "%s", problem)
		}
		if other, twice := seen[plain]; twice {
			return protocol.Invalid("headers", "%.60q and %.60q are one header; use one name, with an array of values", other, e.name)
		}
		seen[plain] = e.name
		r.headers[i].name = strings.ToLower(e.name)
		for j, value := range e.values {
			e.values[j] = strings.Trim(value, " \t")
		}
	}
	r.headers.sort()
	// In the stored order, so that a restored request raises the same doubts.
	for _, e := range r.headers {
		if plain := plainName(e.name); e.name != plain {
			r.doubt(headerName, "Some targets read the header %.60q as %.60q.", e.name, plain)
		}
		r.doubtOverride(e.name)
	}
	r.headers.addDefault("user-agent", userAgent)
	return nil
}

// checkSize leaves out the headers that may be added, so that a request at the
// limit can be restored. It allows them a limit of their own.
func (h headers) checkSize() error {
	own, addable := make(headers, 0, 16), make(headers, 0, 2)
	for _, e := range h {
		if strings.EqualFold(e.name, "user-agent") || strings.EqualFold(e.name, "content-type") {
			addable = append(addable, e)
		} else {
			own = append(own, e)
		}
	}
	if len(own) > mostHeaders {
		return protocol.Invalid("headers", "there are more than %d; send fewer", mostHeaders)
	}
	if size := max(own.size(), addable.size()); size > mostHeaderBytes {
		return protocol.TooLarge("headers", size, mostHeaderBytes)
	}
	return nil
}

func headerProblem(e entry, plain, credential string) string {
	switch {
	case !httpguts.ValidHeaderFieldName(e.name):
		return `not a header name; use letters, digits and "-"`
	case plain == credential || isCredential(plain):
		return "Countersign adds the target's credential, and an agent sends none; remove this header"
	case isRouting(plain):
		return "this header can change where a request goes or whom it seems to come from; remove it"
	case isFraming(plain):
		return "Countersign manages the connection and the body's length; remove this header"
	case mayBeAdded(plain) && !strings.EqualFold(e.name, plain):
		return "some targets read this as " + plain + ", which Countersign may add; write it that way or remove it"
	case len(e.values) == 0:
		return "has no value; give one or remove the header"
	case len(e.values) > 1 && slices.Contains(keyHeaders, plain):
		return "an action has one idempotency key; give one value"
	case slices.ContainsFunc(e.values, func(v string) bool { return !httpguts.ValidHeaderFieldValue(v) }):
		return "the value holds a line break or another control character; remove it"
	}
	return ""
}

// CanCarryCredential reports whether config may put a secret in the header name.
func CanCarryCredential(name string) bool {
	plain := plainName(name)
	return httpguts.ValidHeaderFieldName(name) && !isFraming(plain) &&
		plain != "host" && plain != "user-agent" && plain != "content-type"
}

func mayBeAdded(plain string) bool {
	return plain == "user-agent" || plain == "content-type" || plain == "if-match" || CanCarryKey(plain)
}

func isCredential(plain string) bool {
	return plain == "authorization" || plain == "cookie" || plain == "cookie2"
}

func isRouting(plain string) bool {
	switch plain {
	case "host", "forwarded", "proxy", "x-forwarded", "x-host", "x-http-host-override", "x-rewrite-url",
		"x-real-ip", "x-client-ip", "true-client-ip":
		return true
	}
	return hasAnyPrefix(plain, "proxy-", "x-forwarded-", "x-original-", "x-envoy-")
}

func isFraming(plain string) bool {
	switch plain {
	case "connection", "keep-alive", "upgrade", "http2-settings", "te", "trailer", "transfer-encoding", "content-length", "expect":
		return true
	}
	return false
}

// volatile reports whether a header may change between a client's retries of
// one request. docs/http.md lists these.
func volatile(name string) bool {
	switch name {
	case "user-agent", "date", "request-id", "x-request-id", "x-correlation-id", "x-client-request-id", "x-ms-client-request-id",
		"traceparent", "tracestate", "baggage", "b3", "sentry-trace", "uber-trace-id", "x-amzn-trace-id", "x-cloud-trace-context",
		"newrelic", "amz-sdk-invocation-id", "amz-sdk-request", "x-amz-user-agent", "x-amz-date", "x-ms-date",
		"x-goog-api-client", "x-goog-gcs-idempotency-token", "elastic-apm-traceparent", "audit-id",
		"x-stripe-client-telemetry", "x-stripe-client-user-agent", "kubectl-session", "x-retry-count":
		return true
	}
	return slices.Contains(keyHeaders, name) || hasAnyPrefix(name, "x-b3-", "x-datadog-", "x-stainless-")
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
