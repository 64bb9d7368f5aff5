package record

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strconv"

	"github.com/countersign-dev/countersign/envelope"
)

// An automatic action is encoded six times, so its usual members are written
// here without reflection. A test holds the result to what the struct tags say.

// Encode returns the stored form.
func (r *Record) Encode() ([]byte, error) {
	const frame, perClaim = 448, 112
	e := encoder{out: make([]byte, 0, frame+len(r.Action)+len(r.Proposal.Reason)+len(r.Signed)+len(r.Envelope)+perClaim*len(r.Claims))}
	e.number(`{"v":`, int64(r.Format))
	e.text(`,"state":`, string(r.State))
	e.proposal(&r.Proposal)
	e.optional(`,"signed":`, string(r.Signed))
	e.optional(`,"vouched":`, string(r.Vouched))
	e.document(r.Action)
	reflected(&e, `,"votes":`, r.Votes, len(r.Votes) > 0)
	e.optional(`,"envelope":`, string(r.Envelope))
	e.optionalTime(`,"deadline":`, r.Deadline)
	e.optionalTime(`,"try_at":`, r.TryAt)
	if r.Owner != (Owner{}) {
		e.text(`,"owner":{"instance":`, r.Owner.Instance)
		e.out = append(strconv.AppendUint(append(e.out, `,"attempt":`...), r.Owner.Attempt, 10), '}')
	}
	e.optional(`,"holder":`, r.Holder)
	e.flag(`,"streaming":true`, r.Streaming)
	reflected(&e, `,"cause":`, r.Cause, r.Cause != Cause{})
	e.raw(`,"claims":[`)
	for i := range r.Claims {
		e.flag(`,`, i > 0)
		e.claim(`{"kind":`, &r.Claims[i])
		e.raw(`}`)
	}
	e.raw(`]`)
	reflected(&e, `,"check":`, r.Check, r.Check != nil)
	reflected(&e, `,"observation":`, r.Observation, r.Observation != Observation{})
	reflected(&e, `,"resolution":`, r.Resolution, r.Resolution != Resolution{})
	return append(e.out, '}'), e.err
}

// Encode returns the entry as the audit log holds it.
func (a *AuditEntry) Encode() ([]byte, error) {
	size := 224 + len(a.By) + len(a.Detail) + len(a.Action) + len(a.Reason) + len(a.Token)
	if a.Body != nil {
		size += 112
	}
	e := encoder{out: make([]byte, 0, size)}
	e.number(`{"v":`, int64(a.Format))
	e.text(`,"id":`, a.ID)
	e.text(`,"digest":`, string(a.Digest))
	e.claim(`,"kind":`, &a.Claim)
	if a.Action != nil {
		e.document(a.Action)
	}
	e.optional(`,"reason":`, a.Reason)
	e.optional(`,"token":`, a.Token)
	reflected(&e, `,"eligible":`, a.Eligible, len(a.Eligible) > 0)
	if a.Body != nil {
		e.number(`,"body":{"length":`, int64(a.Body.Length))
		e.text(`,"sha256":`, a.Body.SHA256)
		e.raw(`}`)
	}
	return append(e.out, '}'), e.err
}

// An encoder's methods take the JSON that stands before their value.
type encoder struct {
	out []byte
	err error
}

func (e *encoder) proposal(p *Proposal) {
	e.text(`,"proposal":{"id":`, p.ID)
	e.text(`,"digest":`, string(p.Digest))
	e.text(`,"actor":`, p.Actor)
	e.optional(`,"reason":`, p.Reason)
	e.text(`,"run":`, string(p.Run))
	e.text(`,"intent":`, p.Intent)
	e.flag(`,"writes":true`, p.Writes)
	e.text(`,"incarnation":`, p.Incarnation)
	e.time(`,"created_at":`, p.CreatedAt)
	reflected(e, `,"terms":`, p.Terms, p.Terms != Terms{})
	e.optional(`,"reissued":`, p.Reissued)
	e.flag(`,"may_have_run":true`, p.MayHaveRun)
	e.raw(`}`)
}

func (e *encoder) claim(before string, c *Claim) {
	e.text(before, string(c.Kind))
	e.time(`,"at":`, c.At)
	e.text(`,"result":`, c.Result)
	e.optional(`,"by":`, c.By)
	e.optional(`,"detail":`, c.Detail)
}

// document does not check the action again: it was either made canonical or decoded.
func (e *encoder) document(action jsontext.Value) {
	e.out = append(append(e.out, `,"action":`...), action...)
	e.flag(`null`, len(action) == 0)
}

func (e *encoder) raw(text string) { e.out = append(e.out, text...) }

func (e *encoder) flag(text string, set bool) {
	if set {
		e.raw(text)
	}
}

func (e *encoder) number(before string, n int64) {
	e.out = strconv.AppendInt(append(e.out, before...), n, 10)
}

func (e *encoder) text(before, text string) {
	var err error
	if e.out, err = jsontext.AppendQuote(append(e.out, before...), text); err != nil {
		e.err = cmp.Or(e.err, err)
	}
}

func (e *encoder) optional(before, text string) {
	if text != "" {
		e.text(before, text)
	}
}

func (e *encoder) time(before string, t envelope.Timestamp) {
	e.out, _ = t.AppendText(append(append(e.out, before...), '"')) // it cannot fail
	e.raw(`"`)
}

func (e *encoder) optionalTime(before string, t envelope.Timestamp) {
	if t != 0 {
		e.time(before, t)
	}
}

func reflected[T any](e *encoder, before string, value T, present bool) {
	if present {
		encoded, err := json.Marshal(value)
		e.out, e.err = append(append(e.out, before...), encoded...), cmp.Or(e.err, err)
	}
}
