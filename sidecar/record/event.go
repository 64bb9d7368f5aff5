package record

import (
	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/countersign-dev/countersign/envelope"
)

// An Event is a statement about the deployment, and not about one action.
// docs/audit.md lists the kinds.
type Event struct {
	Kind   string             `json:"kind"`
	At     envelope.Timestamp `json:"at"`
	By     string             `json:"by,omitempty"`
	Detail string             `json:"detail,omitempty"`
	Data   jsontext.Value     `json:"data,omitzero"`
}

// Encode returns the event as the audit log holds it.
func (e Event) Encode() ([]byte, error) {
	return json.Marshal(&struct {
		Format int `json:"v"`
		Event
	}{Format, e}, jsontext.AllowInvalidUTF8(true))
}

// AppendTo adds the event to a ledger's batch, so that it is committed with what it describes.
func (e Event) AppendTo(batch interface{ Append(entry []byte) }) error {
	entry, err := e.Encode()
	if err == nil {
		batch.Append(entry)
	}
	return err
}
