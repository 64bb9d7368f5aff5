package audit

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func TestASealWithLargePayloadsIsExportedInPages(t *testing.T) {
	t.Parallel()
	w, payload := newWorld(t), bytes.Repeat([]byte("x"), 3<<20)
	bound := envelope.PayloadOf(payload)
	// The first seal of a log begins in another way than the later ones.
	for range 2 {
		w.commit(func(b *ledger.Batch) {
			for range 5 {
				b.Append(fmt.Appendf(nil, `{"v":1,"id":"a","kind":"decision","action":{"arguments":{"body":{"length":%d,"sha256":%q}}}}`, bound.Length, bound.SHA256))
			}
		})
		w.seal(0)
	}
	reader := &Reader{Ledger: w, Payload: func(context.Context, string) ([]byte, error) { return payload, nil }}
	export := &Export{Fetch: func(ctx context.Context, from, after Cursor) (*wire.SealedPage, error) {
		page, err := reader.Page(ctx, w.notary, from, after)
		if err == nil && len(page.Lines) > 13<<20 {
			t.Errorf("a page has %d bytes", len(page.Lines))
		}
		return page, err
	}}
	var out strings.Builder
	w.check(export.Run(t.Context(), &out))
	w.intact(text(out.String()), 11)
	if n := strings.Count(out.String(), `"payload":`); n != 10 {
		t.Errorf("%d payloads, want 10", n)
	}
}
