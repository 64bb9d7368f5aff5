package mcpconn

import (
	"bufio"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAnOversizedMessageKeepsItsIDAndSparesTheNext(t *testing.T) {
	large := `{"id":7,"text":["` + strings.Repeat(`\"}]\\`, 2000) + `"]}`
	for _, message := range []string{`{"id":1,"result":` + large + `}`, `{"result":` + large + `,"id":1}`} {
		stream := bufio.NewReaderSize(iotest.OneByteReader(strings.NewReader("data: "+message+"\n\ndata:{\"id\":2,\ndata:\"result\":{\"a\":1}}\n\n")), 16)
		f := &frame{limit: 100}
		if m, err := nextEvent(stream, f); err != nil || string(m.ID) != "1" || string(m.Result) != "{}" || m.dropped < len(message) {
			t.Fatalf("the oversized message: %+v, %v", m, err)
		}
		if cap(f.data) > 2*f.limit {
			t.Errorf("the frame holds %d bytes", cap(f.data))
		}
		if m, err := nextEvent(stream, f); err != nil || string(m.ID) != "2" || string(m.Result) != `{"a":1}` || m.dropped != 0 {
			t.Fatalf("the next message: %+v, %v", m, err)
		}
	}
}
