package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const (
	sessionHeader = "Mcp-Session-Id"
	// sessionless is the first revision without initialize. Revisions sort as text.
	sessionless = "2026-07-28"
)

var methods = []string{"initialize", "server/discover", "ping", "tools/list", "tools/call", "subscriptions/listen"}

// An exchange is one POST, as the handlers behind the SDK need to know it.
type exchange struct {
	// ctx ends when the client hangs up or cancels, which the SDK's own does not.
	ctx                   context.Context
	agent, task, revision string

	mu sync.Mutex
	// answers has several only for a batch.
	answers []*wire.Action
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

func (x *exchange) carries(answer *wire.Action) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.answers = append(x.answers, answer)
}

// revised is what revision 2026-07-28 adds to every result.
type revised struct {
	ResultType string `json:"resultType,omitempty"`
}

func (x *exchange) revised() revised {
	if x.revision < sessionless {
		return revised{}
	}
	return revised{"complete"}
}

// A head is what the door reads of a message before the SDK does.
type head struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		RequestID jsontext.Value `json:"requestId"`
	} `json:"params"`
}

func (d *Door) post(w http.ResponseWriter, r *http.Request, e *endpoint, agent string) {
	body, err := door.ReadBody(r, door.LargestAction(d.Limits.Payload))
	if err != nil {
		door.WriteProblem(w, d.Gate.Problem(err))
		return
	}
	// The SDK takes the last of two equal keys, and repairs bad Unicode. Other faults are its to report.
	var message head
	if fault, malformed := errors.AsType[*jsontext.SyntacticError](readHead(body, &message)); malformed {
		why := wire.Invalid("%s: the message is refused %v", notRun, strictjson.Explain(fault, ""))
		refuseMessage(w, http.StatusBadRequest, message.ID, jsonrpc.CodeParseError, why.Detail)
		return
	}
	revision := r.Header.Get("Mcp-Protocol-Version")
	if message.ID != nil && message.Method != "" && !slices.Contains(methods, message.Method) {
		// The SDK would answer some with an empty list, and refuse others in plain text.
		status := http.StatusNotFound
		if revision < sessionless {
			status = http.StatusOK
		}
		refuseMessage(w, status, message.ID, jsonrpc.CodeMethodNotFound, "Countersign offers tools only")
		return
	}

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	switch session := r.Header.Get(sessionHeader); {
	case message.Method == "initialize":
		// Nothing is stored under it. It tells one client's request ids from another's.
		w.Header().Set(sessionHeader, rand.Text())
	case session == "":
	case message.Method == "notifications/cancelled":
		d.inFlight.cancel(requestName{agent, session, string(message.Params.RequestID)})
	case message.Method == "tools/call":
		defer d.inFlight.add(requestName{agent, session, string(message.ID)}, cancel)()
	}

	x := &exchange{ctx: ctx, agent: agent, task: door.Task(r, ""), revision: revision}
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
	r.Body = io.NopCloser(bytes.NewReader(body))
	if message.Method == "subscriptions/listen" {
		e.handler.ServeHTTP(w, r)
		return
	}
	reply := &heldReply{header: w.Header(), status: http.StatusOK}
	e.handler.ServeHTTP(reply, r)
	// Asked before writing, since a client may hang up as soon as it has its answer.
	left := ctx.Err() != nil
	if reply.send(w) != nil || left {
		for _, answer := range x.answers {
			d.Gate.Missed(answer)
		}
	}
}

// readHead checks all of body, also where it is a batch or has fields of the wrong type.
func readHead(body []byte, into *head) error {
	err := json.Unmarshal(body, into)
	if _, stoppedEarly := errors.AsType[*json.SemanticError](err); stoppedEarly {
		return json.Unmarshal(body, new(jsontext.Value))
	}
	return err
}

func refuseMessage(w http.ResponseWriter, status int, id jsontext.Value, code int, why string) {
	type failure struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
	if !id.IsValid() {
		id = nil
	}
	// It fails only on invalid JSON or Unicode, and there is none.
	_ = door.WriteJSON(w, status, &struct {
		Version string         `json:"jsonrpc"`
		ID      jsontext.Value `json:"id"`
		Error   failure        `json:"error"`
	}{"2.0", id, failure{code, why}})
}

// A heldReply takes the SDK's answer, which does not report a failed write.
type heldReply struct {
	bytes.Buffer
	header http.Header
	status int
}

func (h *heldReply) Header() http.Header    { return h.header }
func (h *heldReply) WriteHeader(status int) { h.status = status }

func (h *heldReply) send(w http.ResponseWriter) error {
	controller := http.NewResponseController(w)
	h.header.Set("Content-Length", strconv.Itoa(h.Len()))
	err := controller.SetWriteDeadline(time.Now().Add(door.WriteTimeout))
	w.WriteHeader(h.status)
	_, unwritten := h.WriteTo(w)
	return errors.Join(err, unwritten, controller.Flush())
}

// cancellations has the calls of revisions before 2026-07-28, whose clients give
// one up with a second request, and then discard its answer.
type cancellations struct{ calls sync.Map }

type requestName struct{ agent, session, id string }

func (c *cancellations) add(name requestName, cancel context.CancelFunc) (remove func()) {
	c.calls.Store(name, &cancel)
	return func() { c.calls.CompareAndDelete(name, &cancel) }
}

func (c *cancellations) cancel(name requestName) {
	if cancel, found := c.calls.Load(name); found {
		(*cancel.(*context.CancelFunc))()
	}
}
