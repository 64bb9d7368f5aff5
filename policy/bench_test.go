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
	for _, count := range []int{10, 1000} {
		var rules strings.Builder
		const rule = "allow contains %q if {\ninput.target.name == %q\ninput.arguments.method == \"POST\"\ninput.arguments.path == %q\n}\n"
		fmt.Fprintf(&rules, rule, "refund", "payments", "/v1/refunds")
		for i := range count - 1 {
			fmt.Fprintf(&rules, rule, fmt.Sprint("rule ", i), fmt.Sprint("target-", i%50), fmt.Sprint("/v1/things/", i))
		}
		p := loadRules(b, rules.String())
		b.Run(fmt.Sprint(count), func(b *testing.B) { benchmarkDecide(b, p, refundView(smallBody), Allow) })
	}
}
