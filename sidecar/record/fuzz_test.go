package record

import (
	"bytes"
	"slices"
	"testing"
)

// stable checks that what was decoded once survives being stored again.
func stable[T interface{ Encode() ([]byte, error) }](t *testing.T, stored []byte, decode func([]byte) (T, error)) {
	value, err := decode(stored)
	if err != nil {
		return
	}
	first, err := value.Encode()
	if err == nil {
		value, err = decode(first)
	}
	if err != nil {
		t.Fatalf("%s cannot be stored again: %v", stored, err)
	}
	if second, err := value.Encode(); err != nil || !bytes.Equal(first, second) {
		t.Fatalf("%s becomes %s: %v", first, second, err)
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(`{"v":1,"state":"approved","proposal":{"id":"a","run":"on_approval","created_at":"2026-01-02T03:04:05.678Z"},"action":{"n":1.0},` +
		`"deadline":"2026-01-02T04:04:05.678Z","owner":{"instance":"i","attempt":1},"claims":[{"kind":"outcome","at":"2026-01-02T03:04:05.678Z"}],"check":{}}`))
	f.Add([]byte(`{"v":1,"state":"executd"}`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		stable(t, stored, Decode)
		if r, err := Decode(stored); err == nil && r.NotRun() && (r.State.Consumed() || r.State.Waiting() || !slices.Contains(States(), r.State)) {
			t.Fatalf("%s is said not to have run", stored)
		}
	})
}

func FuzzIntent(f *testing.F) {
	f.Add([]byte(`{"v":1,"open":[{"id":"a","until":"2026-01-02T03:04:05.678Z","task":"t"}],"doubt":{"id":"b","until":"1970-01-01T00:00:00.001Z"},"doubt_stays":true}`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		stable(t, stored, func(stored []byte) (*Intent, error) { return DecodeIntent(stored, 1000) })
	})
}
