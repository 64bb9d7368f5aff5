package door

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// ReadBody is [ReadBytes] for a body of JSON.
func ReadBody(r *http.Request, limit int) ([]byte, error) {
	body, err := ReadBytes(r, limit)
	// RFC 8259 lets a parser ignore a byte-order mark, and Windows tools write one.
	return bytes.TrimPrefix(body, []byte("\uFEFF")), err
}

// ReadBytes returns a request's body. One that declares more than limit bytes is
// refused unread.
func ReadBytes(r *http.Request, limit int) ([]byte, error) {
	tooLarge := func() error {
		return wire.Refuse(wire.TooLarge, "Send less in one request, or ask the operator to raise the limit.", "the request is larger than %d bytes", limit)
	}
	if r.ContentLength > int64(limit) {
		return nil, tooLarge()
	}
	var body []byte
	var err error
	if r.ContentLength >= 0 {
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, body)
	} else {
		body, err = io.ReadAll(io.LimitReader(r.Body, int64(limit)+1))
	}
	switch {
	case err != nil:
		return nil, wire.Refuse(wire.InvalidRequest, "Send the request again.", "the body could not be read: %v", err)
	case len(body) > limit:
		return nil, tooLarge()
	}
	return body, nil
}

// WriteTimeout frees the memory that a client holds by not reading its answer.
const WriteTimeout = time.Minute

var (
	jsonType    = []string{"application/json"}
	problemType = []string{"application/problem+json"}
	noStore     = []string{"no-store"}
)

// WriteJSON answers with value.
func WriteJSON[T any](w http.ResponseWriter, status int, value *T) error {
	return write(w, status, jsonType, value)
}

// WriteProblem answers with a refusal.
func WriteProblem(w http.ResponseWriter, problem *wire.Problem) {
	if problem.Code == wire.Unauthenticated {
		w.Header().Set("WWW-Authenticate", `Bearer realm="countersign"`)
	}
	SetRetryAfter(w.Header(), problem)
	if write(w, problem.Status, problemType, problem) != nil {
		w.WriteHeader(problem.Status)
	}
}

// SetRetryAfter says when to come back, if that may help.
func SetRetryAfter(header http.Header, problem *wire.Problem) {
	if problem.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(problem.RetryAfter))
	}
}

// write fails only before it has written anything.
func write[T any](w http.ResponseWriter, status int, contentType []string, value *T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	body = append(body, '\n')
	header := w.Header()
	header["Content-Type"], header["Cache-Control"] = contentType, noStore
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	// If either fails the client has gone, and the record is there for its return.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(WriteTimeout))
	w.WriteHeader(status)
	_, _ = w.Write(body)
	return nil
}
