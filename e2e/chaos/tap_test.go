package chaos

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// A command is the arguments of one request to Redis.
type command [][]byte

// A write recognises one kind of ledger write.
type write func(command) bool

// logs matches a write that appends an audit claim with all of these parts.
func logs(parts ...string) write {
	return func(c command) bool {
		return slices.ContainsFunc(c, func(arg []byte) bool {
			lacks := func(part string) bool { return !bytes.Contains(arg, []byte(part)) }
			return bytes.HasPrefix(arg, []byte(`{"v":1,"id":`)) && !slices.ContainsFunc(parts, lacks)
		})
	}
}

// touches matches a script that is given a key with this part.
func touches(part string) write {
	return func(c command) bool {
		return bytes.HasPrefix(c[0], []byte("eval")) && slices.ContainsFunc(c, func(arg []byte) bool {
			return bytes.HasPrefix(arg, []byte("countersign:")) && bytes.Contains(arg, []byte(part))
		})
	}
}

func (w write) and(other write) write { return func(c command) bool { return w(c) && other(c) } }
func (w write) but(other write) write { return func(c command) bool { return w(c) && !other(c) } }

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

// trapFor returns the trap that is armed for a command, or for nil at the target.
func (w *world) trapFor(c command) *trap {
	t := w.trap.Load()
	if t == nil || t.armed.Err() != nil || (c == nil) != (t.write == nil) || c != nil && !t.write(c) {
		return nil
	}
	return t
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
	var awaited atomic.Pointer[trap]
	var replies sync.WaitGroup
	replies.Go(func() {
		defer cut()
		buffer := make([]byte, 32<<10)
		for n, err := server.Read(buffer); err == nil; n, err = server.Read(buffer) {
			if t := awaited.Swap(nil); t != nil && tookEffect(buffer[:n]) && !t.hold(r) {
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
		if t := w.trapFor(c); t != nil && t.applied {
			awaited.Store(t)
		} else if t != nil && !t.hold(r) {
			return
		}
		if _, err := server.Write(raw); err != nil {
			return
		}
	}
}

func tookEffect(reply []byte) bool {
	return bytes.Contains(reply, []byte("applied")) || bytes.Contains(reply, []byte("repeated"))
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
