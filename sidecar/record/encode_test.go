package record

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"math/rand/v2"
	"reflect"
	"testing"
)

// fill sets about half of the exported fields, so a field that the encoder does not know shows.
func fill(v reflect.Value, random *rand.Rand) {
	if v.Kind() != reflect.Struct && random.IntN(3) == 0 {
		return
	}
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[jsontext.Value]():
		v.SetBytes([]byte(`{"n":9007199254740993}`))
	case kind == reflect.String:
		v.SetString([]string{"plain", "a\"b\\c\n\x00", "<é\u2028😀>"}[random.IntN(3)])
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(random.Int64N(1 << 42))
	case v.CanUint():
		v.SetUint(random.Uint64())
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), random)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), random)
		fill(v.Index(1), random)
	case kind == reflect.Struct && random.IntN(5) > 0:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(value, random)
			}
		}
	}
}

func TestTheEncodersWriteWhatTheTagsSay(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		for _, value := range []interface{ Encode() ([]byte, error) }{new(Record), new(AuditEntry)} {
			fill(reflect.ValueOf(value).Elem(), random)
			want, wantErr := json.Marshal(value)
			if got, err := value.Encode(); string(got) != string(want) || err != nil || wantErr != nil {
				t.Fatalf("got  %s, %v\nwant %s, %v", got, err, want, wantErr)
			}
		}
	}
}

func TestInvalidTextIsNotStored(t *testing.T) {
	t.Parallel()
	if stored, err := (&Record{Claims: []Claim{{Detail: "\xff"}}}).Encode(); err == nil {
		t.Errorf("stored as %s", stored)
	}
}
