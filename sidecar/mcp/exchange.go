package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const (
	sessionHeader  = "Mcp-Session-Id"
	revisionHeader = "Mcp-Protocol-Version"
)

// An exchange is one POST, as the handlers behind the SDK need to know it.
type exchange struct {
	// ctx ends when the client hangs up or cancels, which the SDK's own does not.
	ctx                   context.Context
	agent, task, revision string
	visit                 load.Visit
	// noRoom is why the visit did not begin. apart is set if each call makes a visit of its own.
	noRoom error
	apart  bool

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

func (d *Door) post(ctx context.Context, w http.ResponseWriter, r *http.Request, e *endpoint, agent string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	x := &exchange{agent: agent, task: door.Task(r, ""), revision: r.Header.Get(revisionHeader)}
	defer x.visit.Leave()
	x.ctx, x.noRoom = &x.visit, d.Load.Enter(ctx, &x.visit, agent, "")
	limit := door.LargestAction(d.Limits.Payload)
	if x.noRoom != nil {
		// A small message is read all the same: a refusal reaches the model only as its call's result.
		limit = load.Small
		door.Hurry(w, r)
	}
	body, err := door.ReadBody(w, r, &x.visit, limit)
	if err != nil {
		x.visit.StandAside()
		door.RefuseUnread(w, r, func() { door.WriteProblem(w, d.Gate.Problem(cmp.Or(x.noRoom, err))) })
		return
	}
	var m message
	malformed := m.read(body)

	switch session := r.Header.Get(sessionHeader); {
	case m.Method == "initialize":
		// Nothing is stored under it. It tells one client's request ids from another's.
		w.Header().Set(sessionHeader, rand.Text())
	case session == "":
	case m.Method == "notifications/cancelled":
		d.InFlight.cancel(requestName{agent, session, string(m.Params.RequestID)})
	case m.Method == "tools/call":
		defer d.InFlight.add(requestName{agent, session, string(m.ID)}, cancel)()
	}

	reply := &heldReply{header: w.Header(), status: http.StatusOK}
	switch {
	case malformed != nil:
		why := fmt.Sprintf("%s: the message is refused %v", notRun, strictjson.Explain(malformed, ""))
		m.answer(reply, x.revision, nil, &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: why})
	case m.ID != nil && m.Method != "" && !slices.Contains(methods, m.Method):
		// The SDK would answer some with an empty list, and refuse others in plain text.
		m.answer(reply, x.revision, nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "Countersign offers tools only"})
	case m.batch > largestBatch:
		why := fmt.Sprintf("%s: a batch may have %d messages, not %d", notRun, largestBatch, m.batch)
		m.answer(reply, x.revision, nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: why})
	case m.isPlainCall(r.Header, x.revision):
		answer, fault := d.call(x, e, m.Params.Name, m.takeArguments())
		m.answer(reply, x.revision, answer, fault)
	case x.noRoom != nil && m.Method != "tools/call" && m.Method != "notifications/cancelled":
		door.WriteProblem(w, d.Gate.Problem(x.noRoom))
		return
	case m.Method == "subscriptions/listen":
		x.visit.StandAside()
		d.stream(w, agent, func() { e.serve(w, r, x, body) })
		return
	default:
		// The SDK makes a batch's calls at once, and keeps the body meanwhile.
		if x.apart = m.batch > 0 || m.Method == "tools/call"; x.apart {
			x.visit.StandAside()
		}
		e.serve(reply, r, x, body)
	}
	x.visit.DropBody()
	x.visit.Owe(reply.Len())
	// Asked before writing, since a client may hang up as soon as it has its answer.
	left := ctx.Err() != nil
	if reply.send(w) != nil || left {
		for _, answer := range x.answers {
			d.Gate.Missed(answer)
		}
	}
}

// serve leaves a message to the SDK.
func (e *endpoint) serve(w http.ResponseWriter, r *http.Request, x *exchange, body []byte) {
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
	r.Body = io.NopCloser(bytes.NewReader(body))
	e.handler.ServeHTTP(w, r)
}

// A heldReply keeps an answer until it is whole, since the SDK does not report a failed write.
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

// Cancellations has the calls of revisions before 2026-07-28, whose clients give
// one up with a second request, and then discard its answer.
type Cancellations struct{ calls sync.Map }

type requestName struct{ agent, session, id string }

func (c *Cancellations) add(name requestName, cancel context.CancelFunc) (remove func()) {
	c.calls.Store(name, &cancel)
	return func() { c.calls.CompareAndDelete(name, &cancel) }
}

func (c *Cancellations) cancel(name requestName) {
	if cancel, found := c.calls.Load(name); found {
		(*cancel.(*context.CancelFunc))()
	}
}
