package envelope_test

import (
	"testing"

	"github.com/countersign-dev/countersign/envelope"
)

func Benchmark(b *testing.B) {
	keys, a := ring(testKey, envelope.Approve), refund()
	claims := claimsFor(a)
	local, signed := keys.IssueLocal(claims), must(keys.Issue(claims))
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"Canonical", func() { digestOf(a) }},
		{"OpenLocal", func() { must(keys.Open(local, a, now)) }},
		// Two Canonical calls: one in claimsFor and one in Open.
		{"AutomaticAction", func() { must(keys.Open(keys.IssueLocal(claimsFor(a)), a, now)) }},
		{"Issue", func() { must(keys.Issue(claims)) }},
		{"OpenSigned", func() { must(keys.Open(signed, a, now)) }},
	} {
		b.Run(step.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				step.run()
			}
		})
	}
}
