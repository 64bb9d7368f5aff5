package door

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// ReadBody is [ReadBytes] for a body of JSON.
func ReadBody(w http.ResponseWriter, r *http.Request, v *load.Visit, limit int) ([]byte, error) {
	body, err := ReadBytes(w, r, v, limit)
	// RFC 8259 lets a parser ignore a byte-order mark, and Windows tools write one.
	return bytes.TrimPrefix(body, []byte("\uFEFF")), err
}

// ReadBytes returns a request's body, in memory that the visit holds. One that
// declares more than limit bytes is refused unread.
func ReadBytes(w http.ResponseWriter, r *http.Request, v *load.Visit, limit int) (body []byte, err error) {
	size := int(r.ContentLength)
	switch {
	case r.ContentLength > int64(limit):
		return nil, tooLarge(limit)
	case size >= 0:
		// A declared length gets no memory until the client has shown that it is sending.
		body = make([]byte, min(size, load.Small))
		_, err = io.ReadFull(r.Body, body)
	default:
		body, err = io.ReadAll(io.LimitReader(r.Body, int64(min(limit, load.Small))+1))
		if size = len(body); size > load.Small {
			size = limit + 1
		}
	}
	if err = unreadable(err); err == nil && size > len(body) {
		body, err = readRest(w, r, v, body, size)
	}
	if err == nil && len(body) > limit {
		err = tooLarge(limit)
	}
	if err != nil {
		return nil, err
	}
	return body, nil
}

// readRest reads on to size bytes, or to the end of a body of no declared length.
func readRest(w http.ResponseWriter, r *http.Request, v *load.Visit, start []byte, size int) (body []byte, _ error) {
	read := func() (_ int, err error) {
		if r.ContentLength < 0 {
			body, err = io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(start), r.Body), int64(size)))
		} else {
			body = make([]byte, size)
			_, err = io.ReadFull(r.Body, body[copy(body, start):])
		}
		return len(body), unreadable(err)
	}
	if err := v.Upload(size, read, func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) }); err != nil {
		// An interrupted read can have ended the connection's context.
		w.Header().Set("Connection", "close")
		return nil, err
	}
	return body, nil
}

func tooLarge(limit int) error {
	return wire.Refuse(wire.TooLarge, "Send less in one request, or ask the operator to raise the limit.", "the request is larger than %d bytes", limit)
}

func unreadable(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return wire.Refuse(wire.InvalidRequest, "Send the request again, without pausing in its body.", "the body did not arrive in time")
	}
	return wire.Refuse(wire.InvalidRequest, "Send the request again.", "the body could not be read: %v", err)
}

// refusedGrace is how long a refused client may go on sending.
const refusedGrace = 5 * time.Second

// Hurry bounds the time that a refused client has for the rest of its body. It reports whether there is one.
func Hurry(w http.ResponseWriter, r *http.Request) bool {
	return r.ContentLength != 0 && http.NewResponseController(w).SetReadDeadline(time.Now().Add(refusedGrace)) == nil
}

// RefuseUnread calls answer, and then discards the body, for the many clients
// that read no answer until they have sent everything.
func RefuseUnread(w http.ResponseWriter, r *http.Request, answer func()) {
	sending := Hurry(w, r)
	// The server would wait for this much by itself, where the listener cannot shed the connection.
	const drained = 256 << 10
	if sending && r.ContentLength < drained && r.Header["Expect"] == nil {
		if _, err := io.CopyN(io.Discard, r.Body, drained); !errors.Is(err, io.EOF) {
			w.Header().Set("Connection", "close")
		}
	}
	if answer(); sending && http.NewResponseController(w).Flush() == nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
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
