package mcpconn

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/scrub"
)

// Lenient reads what servers write: JavaScript cuts strings inside a surrogate pair.
var Lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// An outgoing message is one line of JSON, and what HTTP repeats of it in headers.
type outgoing struct {
	body []byte
	// id is "" unless an answer is due.
	id, method, revision string

	tool      string
	mirrors   []Mirror
	arguments jsontext.Value
}

// newMessage joins params, unchanged, into the members of the params object.
func newMessage(revision, id, method string, params ...[]byte) *outgoing {
	head, tail := `{"jsonrpc":"2.0",`, "}}\n"
	if id != "" {
		head += `"id":` + id + ","
	}
	head += `"method":"` + method + `","params":{`
	if revision == stateless {
		if head += statelessMeta; len(params) > 0 {
			head += ","
		}
	}
	body := bytes.Join(slices.Concat([][]byte{[]byte(head)}, params, [][]byte{[]byte(tail)}), nil)
	return &outgoing{body: body, id: id, method: method, revision: revision}
}

func member(name, text string) []byte {
	out, _ := jsontext.AppendQuote([]byte(`"`+name+`":`), text) // invalid UTF-8 is replaced
	return out
}

// An Answer is a server's response, not yet scrubbed.
type Answer struct {
	// Result or Error is set, unless the server answered only with an HTTP Status.
	Result, Error jsontext.Value
	Status        int
	// Dropped is the size of a message that was too large to hold. Result or Error is then empty inside.
	Dropped  int
	Scrubber *scrub.Scrubber
}

// Decode reads the result into a struct. Its error is scrubbed.
func (a *Answer) Decode(into any) error {
	switch {
	case a.Dropped > 0:
		return fmt.Errorf("the server's answer of %d bytes is too large", a.Dropped)
	case a.Error != nil:
		return fmt.Errorf("the server answered with the error %.300s", a.Scrubber.JSON(a.Error))
	case a.Result == nil:
		return fmt.Errorf("the server answered with HTTP %d", a.Status)
	case json.Unmarshal(a.Result, into, Lenient) != nil:
		return errors.New("the server's answer is malformed")
	}
	return nil
}

// An incoming message is a request, a notification or a response.
type incoming struct {
	ID      jsontext.Value `json:"id"`
	Method  string         `json:"method"`
	Result  jsontext.Value `json:"result"`
	Error   jsontext.Value `json:"error"`
	dropped int
}

// answer returns nil unless the message is a response.
func (m *incoming) answer(scrubber *scrub.Scrubber) *Answer {
	switch {
	case m.Method != "":
	case m.Error != nil && m.Error.Kind() != 'n':
		return &Answer{Error: m.Error, Dropped: m.dropped, Scrubber: scrubber}
	case m.Result != nil:
		return &Answer{Result: m.Result, Dropped: m.dropped, Scrubber: scrubber}
	}
	return nil
}

// mostReplies bounds the work that a server's own requests can cause at once.
const mostReplies = 16

// An inbox takes what a server sends of its own accord.
type inbox struct {
	// changed must not block.
	changed func()
	replies chan struct{}
}

func newInbox(changed func()) inbox { return inbox{changed, make(chan struct{}, mostReplies)} }

func (in inbox) take(t Transport, revision string, m *incoming) {
	switch {
	// The tools may have changed before the subscription began.
	case m.Method == "notifications/tools/list_changed", m.Method == "notifications/subscriptions/acknowledged":
		in.changed()
	case m.Method != "" && (m.ID.Kind() == '"' || m.ID.Kind() == '0'):
		outcome := `"error":{"code":-32601,"message":"Countersign offers no sampling, elicitation or roots"}`
		if m.Method == "ping" {
			outcome = `"result":{}`
		}
		reply := &outgoing{revision: revision, body: fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", m.ID, outcome)}
		select {
		case in.replies <- struct{}{}:
			go func() { tell(t, reply); <-in.replies }()
		default:
		}
	}
}

func unknown(why string) error {
	return protocol.Errorf(protocol.ErrUnknown, "no answer came from the server: %s", why)
}

const timedOut = "the target's time-out passed"
