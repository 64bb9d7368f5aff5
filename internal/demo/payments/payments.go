// Package payments is a small payments API to try Countersign against.
//   - It knows nothing of Countersign, and refunds as often as it is asked.
//   - It reports every request, also a refused one, before it answers.
package payments

import (
	"context"
	"crypto/subtle"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/approvers"
)

// Address is where the API listens unless it is told otherwise.
const Address = "127.0.0.1:8472"

const largestBody = 1 << 20

// A Request is one entry of the API's log.
type Request struct {
	Method string `json:"method"`
	// Path includes the query.
	Path string `json:"path"`
	Body string `json:"body"`
	// HadKey reports whether the request bore the API's key.
	HadKey bool `json:"had_key"`
	Status int  `json:"status"`
}

// String returns the entry as one line that is safe on a terminal.
func (r Request) String() string {
	line, key := r.Method+" "+r.Path, "with the key"
	if r.Body != "" {
		line += " " + r.Body
	}
	if !r.HadKey {
		key = "without the key"
	}
	return fmt.Sprintf("%s (%s) -> %d", approvers.VisibleLine(line), key, r.Status)
}

type api struct {
	key    string
	report func(Request)

	mu    sync.Mutex
	books books
}

// Serve answers on l until ctx ends. Callers must bear key. report is called
// for one request at a time.
func Serve(ctx context.Context, l net.Listener, key string, report func(Request)) error {
	server := &http.Server{Handler: &api{key: key, report: report, books: openingBooks()}, ReadTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, largestBody))
	hadKey := subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+a.key)) == 1

	a.mu.Lock()
	var answer reply
	switch {
	case !hadKey:
		answer = refuse(http.StatusUnauthorized, "this API needs its key as a bearer token")
	case err != nil:
		answer = refuse(http.StatusBadRequest, "reading the body: "+err.Error())
	default:
		answer = a.books.handle(r, body)
	}
	a.report(Request{Method: r.Method, Path: r.RequestURI, Body: string(body), HadKey: hadKey, Status: answer.status})
	a.mu.Unlock()

	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body)
}

type reply struct {
	status int
	body   []byte
}

func respond[T any](status int, value T) reply {
	body, err := json.Marshal(value)
	if err != nil {
		return reply{status: http.StatusInternalServerError}
	}
	return reply{status, append(body, '\n')}
}

func refuse(status int, why string) reply { return respond(status, map[string]string{"error": why}) }
