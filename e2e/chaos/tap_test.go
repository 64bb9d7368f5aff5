package chaos

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// A command is the arguments of one request to Redis.
type command [][]byte

// A batch is one ledger write. The commit script takes several at a time.
type batch struct{ keys, claims []string }

// batches reads the script's plan, as the ledger lays it out. Other commands have none.
func (c command) batches() []batch {
	const firstKey = 3
	at := slices.IndexFunc(c, func(arg []byte) bool { return bytes.HasPrefix(arg, []byte(`{"indexes":`)) })
	var plan struct {
		// Each step is a name, the number of its key, and that of its first operand.
		Batches [][]any `json:"batches"`
	}
	if at < 0 || json.Unmarshal(c[at], &plan) != nil {
		return nil
	}
	all := make([]batch, len(plan.Batches))
	for i, steps := range plan.Batches {
		for step := range slices.Chunk(steps, 3) {
			key, operand := int(step[1].(float64)), int(step[2].(float64))
			all[i].keys = append(all[i].keys, string(c[firstKey+key-1]))
			if step[0] == "append" {
				all[i].claims = append(all[i].claims, string(c[at+operand]))
			}
		}
	}
	return all
}

// A write recognises one kind of batch.
type write func(batch) bool

// logs matches a batch with an audit claim that has all of these parts.
func logs(parts ...string) write {
	return func(b batch) bool {
		return slices.ContainsFunc(b.claims, func(claim string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(claim, part) })
		})
	}
}

// touches matches a batch with a key that has this part.
func touches(part string) write {
	return func(b batch) bool {
		return slices.ContainsFunc(b.keys, func(key string) bool { return strings.Contains(key, part) })
	}
}

func (w write) and(other write) write { return func(b batch) bool { return w(b) && other(b) } }
func (w write) but(other write) write { return func(b batch) bool { return w(b) && !other(b) } }

// A step is a place at which a sidecar can be held: before a write reaches
// Redis, after Redis has applied it, or with no write, at the target.
type step struct {
	write   write
	applied bool
}

// A trap holds every sidecar that comes to a step, until it is disarmed.
type trap struct {
	step
	caught chan catch
	armed  context.Context
	disarm context.CancelFunc
}

// A catch is a sidecar in a trap. It goes on after one call of pass or cut.
type catch struct {
	*replica
	verdict chan<- bool
}

func (c catch) pass() { c.verdict <- true }
func (c catch) cut()  { c.verdict <- false }

// hold reports whether the message may go on.
func (t *trap) hold(r *replica) bool {
	verdict := make(chan bool, 1)
	select {
	case t.caught <- catch{r, verdict}:
	case <-t.armed.Done():
		return true
	}
	select {
	case pass := <-verdict:
		return pass
	case <-r.t.Context().Done():
		return false
	}
}

func (w *world) arm(at step) *trap {
	t := &trap{step: at, caught: make(chan catch)}
	t.armed, t.disarm = context.WithCancel(w.t.Context())
	w.trap.Store(t)
	return t
}

// armed returns the trap that is set in the taps, or else the one at the target. It may be nil.
func (w *world) armed(inTaps bool) *trap {
	if t := w.trap.Load(); t != nil && t.armed.Err() == nil && inTaps == (t.write != nil) {
		return t
	}
	return nil
}

// A hit is a trap, and which batch of a command it is for.
type hit struct {
	*trap
	batch int
}

func (w *world) hitBy(c command) *hit {
	if t := w.armed(true); t != nil {
		if i := slices.IndexFunc(c.batches(), t.write); i >= 0 {
			return &hit{t, i}
		}
	}
	return nil
}

// tookEffect reads the script's reply: an array of the incarnation, a count, and each batch's result.
func (h *hit) tookEffect(reply []byte) bool {
	lines, at := strings.Split(string(reply), "\r\n"), 2*(3+h.batch)
	return at < len(lines) && (lines[at] == "applied" || lines[at] == "repeated")
}

// tap stands between one sidecar and Redis, and returns its own address.
func (w *world) tap(r *replica, redis string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(w.t, err)
	var all sync.WaitGroup
	w.t.Cleanup(func() { _ = listener.Close(); all.Wait() })
	all.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			all.Go(func() { w.relay(r, client, redis) })
		}
	})
	return listener.Addr().String()
}

func (w *world) relay(r *replica, client net.Conn, redis string) {
	defer client.Close()
	server, err := net.Dial("tcp", redis)
	if err != nil {
		return
	}
	cut := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(w.t.Context(), cut)()

	// A write has its connection to itself, so the next reply is its own.
	var awaited atomic.Pointer[hit]
	var replies sync.WaitGroup
	replies.Go(func() {
		defer cut()
		buffer := make([]byte, 32<<10)
		for n, err := server.Read(buffer); err == nil; n, err = server.Read(buffer) {
			if h := awaited.Swap(nil); h != nil && h.tookEffect(buffer[:n]) && !h.hold(r) {
				return
			}
			if _, err := client.Write(buffer[:n]); err != nil {
				return
			}
		}
	})
	defer replies.Wait()
	defer cut()

	for requests := bufio.NewReader(client); ; {
		raw, c, err := readCommand(requests)
		if err != nil {
			return
		}
		if h := w.hitBy(c); h != nil && h.applied {
			awaited.Store(h)
		} else if h != nil && !h.hold(r) {
			return
		}
		if _, err := server.Write(raw); err != nil {
			return
		}
	}
}

// readCommand reads one RESP array of bulk strings.
func readCommand(r *bufio.Reader) (raw []byte, c command, err error) {
	length := func(kind byte) (n int) {
		var line []byte
		if line, err = r.ReadSlice('\n'); err != nil {
			return 0
		}
		if line[0] != kind {
			err = fmt.Errorf("not a command: %q", line)
		}
		raw = append(raw, line...)
		for _, digit := range bytes.TrimSpace(line[1:]) {
			n = 10*n + int(digit-'0')
		}
		return n
	}
	for left := length('*'); left > 0 && err == nil; left-- {
		size := length('$')
		if err == nil {
			arg := make([]byte, size+len("\r\n"))
			_, err = io.ReadFull(r, arg)
			raw, c = append(raw, arg...), append(c, arg[:size])
		}
	}
	return raw, c, err
}
