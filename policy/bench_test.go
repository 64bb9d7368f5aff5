package policy

import (
	"fmt"
	"strings"
	"testing"
)

const smallBody = `{"charge":"ch_3MmlLrLkdIwHu7ix0snN0B15","amount":1200,"reason":"requested_by_customer_ok"}`

func benchmarkDecide(b *testing.B, p *Policy, view string, want Verdict) {
	d := draft(view)
	b.ReportAllocs()
	b.SetBytes(int64(len(view)))
	for b.Loop() {
		if got := p.Decide(b.Context(), d); got.Verdict != want {
			b.Fatalf("got %+v, want %s", got, want)
		}
	}
}

func BenchmarkStarter(b *testing.B) {
	p := loadStarter(b)
	b.Run("read", func(b *testing.B) {
		benchmarkDecide(b, p, `{"method":"GET","path":"/v1/balance","segments":["v1","balance"],"headers":{},"query":{}}`, Allow)
	})
	b.Run("small refund", func(b *testing.B) { benchmarkDecide(b, p, refundView(smallBody), Allow) })
	b.Run("large refund", func(b *testing.B) { benchmarkDecide(b, p, refundView(`{"amount":90000}`), Ask) })
}

func BenchmarkLargeBody(b *testing.B) {
	unread := loadStarter(b)
	read := loadRules(b, `allow contains "items" if count(input.arguments.json.items) > 0`)
	for _, kib := range []int{64, 1024} {
		view := refundView(`{"items":[` + strings.Repeat(smallBody+",", kib<<10/(len(smallBody)+1)) + `{}],"amount":1200}`)
		b.Run(fmt.Sprintf("unread/%dKiB", kib), func(b *testing.B) { benchmarkDecide(b, unread, view, Allow) })
		b.Run(fmt.Sprintf("read/%dKiB", kib), func(b *testing.B) { benchmarkDecide(b, read, view, Allow) })
	}
}

func BenchmarkManyRules(b *testing.B) {
	for name, shape := range map[string]string{
		"plain":   `allow contains "N" if { input.target.name == "T"; input.arguments.method == "POST"; input.arguments.path == "/v1/things-N" }`,
		"arrays":  `allow contains "N" if [input.target.name, input.arguments.method, input.arguments.path] == ["T", "POST", "/v1/things-N"]`,
		"pattern": `allow contains "N" if { input.target.name == "T"; ["v1", "things-N", id] = input.arguments.segments; lib.is_id(id) }`,
		"params":  `allow contains "N" if { input.target.name == "T"; lib.path_params(input.arguments.segments, "/v1/things-N/{id}") }`,
		"helper": `thing_N if { input.target.name == "T"; input.arguments.path == "/v1/things-N" }
			allow contains "N" if { thing_N; input.arguments.json.amount == 1 }`,
	} {
		for _, count := range []int{10, 1000} {
			rules := []string{`import data.lib`, `allow contains "refund" if lib.whole_number(input.arguments.json.amount)`}
			for i := range count - 1 {
				rules = append(rules, strings.NewReplacer("N", fmt.Sprint(i), `"T"`, []string{`"payments"`, `"other"`}[min(i%50, 1)]).Replace(shape))
			}
			p := loadRulesWithLib(b, strings.Join(rules, "\n"))
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) { benchmarkDecide(b, p, refundView(smallBody), Allow) })
		}
	}
}
