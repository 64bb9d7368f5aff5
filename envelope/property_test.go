package envelope_test

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/countersign-dev/countersign/envelope"
)

// A generator makes actions from characters that encoders get wrong.
type generator struct{ *rand.Rand }

// forAll runs check on 300 actions. A failure names the seed that repeats it.
func forAll(t *testing.T, check func(g generator, a *envelope.Action) error) {
	for seed := range uint64(300) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		if err := check(g, g.action()); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func (g generator) text() string {
	alphabet := []rune("ab!A/ <\x7f\"\\\n\x00é\u2028\ufb33\uffff😀")
	alphabet = alphabet[:2+g.IntN(len(alphabet)-1)]
	runes := make([]rune, 1+g.IntN(3))
	for i := range runes {
		runes[i] = alphabet[g.IntN(len(alphabet))]
	}
	return string(runes)
}

func (g generator) object(depth int) map[string]any {
	object := map[string]any{}
	for range g.IntN(depth + 1) {
		values := []any{nil, true, g.text(), g.Int64N(1<<53) - 1<<52, g.object(depth - 1), []any{g.text(), g.object(depth - 1)}}
		object[g.text()] = values[g.IntN(len(values))]
	}
	return object
}

func (g generator) action() *envelope.Action {
	a := askedRefund()
	a.TaskID, a.Approval.Summary = g.text(), g.text()
	a.ExpiresAt += envelope.Timestamp(g.IntN(1e9))
	a.Arguments, a.Pinned = jsontext.Value(g.spell(g.object(3))), jsontext.Value(g.spell(g.object(2)))
	for range g.IntN(3) {
		a.Target.Labels[g.text()] = g.text()
	}
	return a
}

// spell writes value with random member order, white space and escapes.
func (g generator) spell(value any) string {
	var parts []string
	var text string
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, g.spell(name)+":"+g.spell(value[name]))
		}
		if g.IntN(2) == 0 {
			g.Shuffle(len(parts), reflect.Swapper(parts))
		}
		text = "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, g.spell(item))
		}
		text = "[" + strings.Join(parts, ",") + "]"
	case string:
		if text = string(must(json.Marshal(value))); g.IntN(4) == 0 {
			for _, unit := range utf16.Encode([]rune(value)) {
				parts = append(parts, fmt.Sprintf(`\u%04X`, unit))
			}
			text = `"` + strings.Join(parts, "") + `"`
		}
	default:
		text = string(must(json.Marshal(value)))
	}
	return " \t\r\n"[g.IntN(5):] + text + " \n"[g.IntN(3):]
}

func canonicalOf(a *envelope.Action) jsontext.Value {
	canonical, _, err := a.Canonical()
	return must(canonical, err)
}

func TestCanonicalAgreesWithAFullCanonicalization(t *testing.T) {
	forAll(t, func(_ generator, a *envelope.Action) error {
		want := jsontext.Value(must(json.Marshal(a)))
		if err := want.Canonicalize(); err != nil || !bytes.Equal(canonicalOf(a), want) {
			return fmt.Errorf("got %s, want %s (%w)", canonicalOf(a), want, err)
		}
		return nil
	})
}

func TestSpellingNeverChangesAnAction(t *testing.T) {
	forAll(t, func(g generator, a *envelope.Action) error {
		var tree any
		if err := json.Unmarshal(canonicalOf(a), &tree); err != nil {
			return err
		}
		for _, document := range []string{string(canonicalOf(a)), g.spell(tree)} {
			parsed, err := envelope.ParseAction([]byte(document))
			if err != nil {
				return err
			}
			if digestOf(parsed) != digestOf(a) || parsed.Differences(a) != nil {
				return fmt.Errorf("%s came back as %s", document, canonicalOf(parsed))
			}
		}
		return nil
	})
}

// changeEach changes each leaf of v in turn, and calls check while it is
// changed. It walks by reflection so that a new field cannot be forgotten.
func changeEach(v reflect.Value, check func()) {
	original := reflect.ValueOf(v.Interface())
	switch value := v.Interface().(type) {
	case jsontext.Value:
		v.SetBytes([]byte(`{"was":` + value.String() + `}`))
	case map[string]string:
		labels := maps.Clone(value)
		labels["env"] += "x"
		v.Set(reflect.ValueOf(labels))
	case string:
		v.SetString(value + " ")
	case bool:
		v.SetBool(!value)
	case int, envelope.Timestamp:
		v.SetInt(v.Int() + 1)
	default:
		if v = reflect.Indirect(v); v.Kind() == reflect.Slice {
			changeEach(v.Index(0), check)
			return
		}
		for _, field := range v.Fields() {
			changeEach(field, check)
		}
		return
	}
	check()
	v.Set(original)
}

func TestChangingAnyFieldIsAMismatch(t *testing.T) {
	keys := ring(testKey, envelope.Approve)
	forAll(t, func(_ generator, a *envelope.Action) error {
		approved := must(envelope.ParseAction(canonicalOf(a)))
		permit := keys.IssueLocal(claimsFor(a))
		digests := map[envelope.Digest]bool{digestOf(a): true}
		for field, value := range reflect.ValueOf(a).Elem().Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			changeEach(value, func() {
				digests[digestOf(a)] = true
				_, err := keys.Open(permit, a, now)
				wantClass(t, err, envelope.Mismatch)
				if got := a.Differences(approved); !slices.Equal(got, []string{name}) {
					t.Errorf("differences = %v after a change in %s", got, name)
				}
			})
		}
		if len(digests) != 1+25 || t.Failed() {
			return fmt.Errorf("%d digests for an action and its 25 changes", len(digests))
		}
		return nil
	})
}

func TestChangingAnyCharacterOfAnEnvelopeIsRefused(t *testing.T) {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.=+/ \r\n\x00"
	keys, a := ring(testKey, envelope.Approve), refund()
	random := rand.New(rand.NewPCG(1, 0))
	permit := must(keys.Issue(claimsFor(a)))
	must(keys.Open(permit, a, now))
	for i := range len(permit) {
		changes := []envelope.Envelope{permit[:i] + permit[i+1:]}
		for _, c := range alphabet {
			// The last character has spare bits, so it gets the whole alphabet.
			if i == len(permit)-1 || random.IntN(20) == 0 {
				changes = append(changes, permit[:i]+envelope.Envelope(c)+permit[i+1:], permit[:i+1]+envelope.Envelope(c)+permit[i+1:])
			}
		}
		for _, changed := range changes {
			if _, err := keys.Open(changed, a, now); changed != permit && classOf(err) == "" {
				t.Fatalf("opened with character %d changed: %q", i, changed)
			}
		}
	}
}
