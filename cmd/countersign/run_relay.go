package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A relay is a loopback port that leads to the agents' listener, since few
// clients can use a proxy on a unix socket or behind TLS. It renews the program's
// token and adds none, so it gives other users of the machine nothing.
type relay struct {
	listener net.Listener
	agent    *agent
	ui       *ui
	renewal  renewal
	cancel   context.CancelFunc
	work     sync.WaitGroup
	// said keeps a client that retries from repeating a note.
	said sync.Map
}

func startRelay(a *agent, u *ui) (*relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	r := &relay{listener: listener, agent: a, ui: u, renewal: renewal{a.Token(), a.Token}, cancel: cancel}
	r.work.Go(func() { r.accept(ctx) })
	return r, nil
}

func (r *relay) address() string { return r.listener.Addr().String() }

func (r *relay) close() {
	r.cancel()
	_ = r.listener.Close()
	r.work.Wait()
}

func (r *relay) accept(ctx context.Context) {
	for {
		switch program, err := r.listener.Accept(); {
		case err == nil:
			r.work.Go(func() { r.carry(ctx, program) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			// Out of file descriptors, until a connection ends.
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// carry ends both connections when either ends: the sidecar has to know that a caller has left.
func (r *relay) carry(ctx context.Context, program net.Conn) {
	defer program.Close()
	sidecar, err := r.agent.Dial(ctx)
	if err != nil {
		if ctx.Err() == nil {
			r.say(r.agent.explain(err).Error())
		}
		return
	}
	defer sidecar.Close()
	defer context.AfterFunc(ctx, func() { _, _ = program.Close(), sidecar.Close() })()
	r.work.Go(func() {
		// A write fails if the sidecar has refused an upload, and its answer is then still to be read.
		source := &endAware{Reader: program}
		if r.renewal.copy(sidecar, source); source.ended {
			_ = sidecar.Close()
		}
	})
	answers := bufio.NewReader(sidecar)
	status, _ := answers.ReadSlice('\n')
	// curl, git and Node show only the status code of a refused CONNECT.
	if _, reason, refused := strings.Cut(string(status), " "+wire.TunnelRefusal); refused {
		r.say(strings.TrimSpace(reason))
	}
	_, err = program.Write(status)
	if err == nil {
		_, err = io.Copy(program, answers)
	}
	// To an HTTP/1.0 client, only a reset tells a broken answer from a whole one.
	if tcp, ok := program.(*net.TCPConn); ok && err != nil {
		_ = tcp.SetLinger(0)
	}
}

func (r *relay) say(text string) {
	if _, repeated := r.said.LoadOrStore(text, true); !repeated {
		r.ui.note("%s: %s", programName, text)
	}
}

// endAware tells a copy that ran out of input from one that could not write.
type endAware struct {
	io.Reader
	ended bool
}

func (e *endAware) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	e.ended = err != nil
	return n, err
}
