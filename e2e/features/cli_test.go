package features

import (
	"fmt"
	"strings"
	"testing"
)

func BenchmarkCLI(b *testing.B) {
	newStage(b).time(b, "version", "countersign", "version")
	eachQueue(b, func(b *testing.B, s *stage) {
		s.time(b, "list", "/held", "list")
		s.time(b, "list_all", "/held", "list", "--limit", "0")
		s.timeOneAction(b, small)
	})
	b.Run(sizes[1].name, func(b *testing.B) { newStage(b).start(b).timeOneAction(b, sizes[1]) })
}

func (s *stage) timeOneAction(b *testing.B, z size) {
	body := z.document()
	s.write(b, "body.json", body)
	s.time(b, "propose", "succeeded", "propose", "api", "POST", "/allowed", "-d", "@body.json")
	s.time(b, "show", "null]}", "show", s.hold(b, body).ID)
	b.Run("approve", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			id := s.hold(b, body).ID
			b.StartTimer()
			contains(b, s.run(b, 0, "approve", id), "You approved")
		}
	})
}

// writeRules adds n rules of three kinds, each with a test.
func (s *stage) writeRules(b *testing.B, n int) {
	var policy, tests strings.Builder
	for i := range n {
		head := fmt.Sprintf([]string{`allow contains "rule %d"`, `deny contains "rule %d"`, `ask contains {"reason": "rule %d"}`}[i%3], i)
		fmt.Fprintf(&policy, "%s if {\n\tinput.arguments.path == \"/things/%d\"\n\tinput.arguments.json.amount > %d\n}\n\n", head, i, i)
		fmt.Fprintf(&tests, "test_%d if count(%s) == 1 with input as {\"arguments\": {\"path\": \"/things/%d\", \"json\": {\"amount\": 1e6}}}\n\n", i, strings.Fields(head)[0], i)
	}
	s.write(b, "policy/more.rego", "package countersign\n\n"+policy.String())
	s.write(b, "policy/more_test.rego", "package countersign\n\n"+tests.String())
}

func BenchmarkPolicyTools(b *testing.B) {
	for _, n := range []int{10, 1000} {
		b.Run(fmt.Sprint(n, "_rules"), func(b *testing.B) {
			s := newStage(b)
			s.writeRules(b, n)
			s.time(b, "check", "loads as", "policy", "check")
			s.time(b, "test", fmt.Sprint(n, " "), "policy", "test")
			s.time(b, "explain", "rule 3", "policy", "explain", "api", "POST", "/things/3", "-d", `{"amount":50}`)
		})
	}
}
