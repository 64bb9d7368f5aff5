package protocol

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// Decode reads an action's arguments strictly. example is shown if there are none.
func Decode[T any](arguments jsontext.Value, into *T, example string) error {
	if len(arguments) == 0 {
		return Errorf(ErrInvalid, `at "/arguments": missing; send an object such as %s`, example)
	}
	if err := strictjson.Unmarshal(arguments, into, "/arguments"); err != nil {
		return Errorf(ErrInvalid, "%w", err)
	}
	return nil
}

// Text is the content of a JSON string, decoded with a single copy.
type Text []byte

// UnmarshalJSONFrom takes null for no text.
func (t *Text) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	value, err := decoder.ReadValue()
	if err != nil || value.Kind() == 'n' {
		return err
	}
	if value.Kind() != '"' {
		return errors.New(`must be a string that holds the exact text to send, such as "{\"amount\":5}"`)
	}
	*t, err = jsontext.AppendUnquote(make([]byte, 0, len(value)), value)
	return err
}

// OnePayload returns the payload that was given as name or as name_base64.
func OnePayload(name string, text Text, binary []byte) ([]byte, error) {
	switch {
	case len(binary) == 0:
		return text, nil
	case len(text) > 0:
		return nil, Invalid(name+"_base64", "%s is given too; send one of them", name)
	}
	return binary, nil
}

// Bind returns the length and hash of a payload, or the zero value if it is empty.
func Bind(payload []byte) envelope.Payload {
	if len(payload) == 0 {
		return envelope.Payload{}
	}
	return envelope.PayloadOf(payload)
}

// ErrOtherPayload means that a payload is not the one of its action.
var ErrOtherPayload = errors.New("the payload does not have the length and hash that the action binds")

// Invalid returns an [ErrInvalid] about a place below /arguments.
func Invalid(place, format string, args ...any) error {
	return Errorf(ErrInvalid, "at %.200q: %s", "/arguments/"+place, fmt.Sprintf(format, args...))
}

// TooLarge returns an [ErrTooLarge] about a place below /arguments.
func TooLarge(place string, size, limit int) error {
	return Errorf(ErrTooLarge, "at %q: %d bytes is over the limit of %d; send less in one action", "/arguments/"+place, size, limit)
}
