package sshexec

import (
	"io"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// signalGrace is how long after the time-out a host has to take a signal.
const signalGrace = time.Second

// Send returns when the command has ended, since only its exit status shows that it ran.
func (l *link) Send(permit protocol.Permit) (protocol.Result, error) {
	defer l.Release()
	host := l.request.target.endpoint
	select {
	case <-l.closed:
		return nil, protocol.Errorf(protocol.ErrNotSent, "%s closed the session before the command was sent", host)
	default:
	}
	if err := permit.Check(); err != nil {
		return nil, err
	}
	if err := l.socket.SetDeadline(time.Now().Add(permit.Timeout + signalGrace)); err != nil {
		return nil, protocol.Errorf(protocol.ErrNotSent, "the connection to %s failed before the command was sent", host)
	}
	var late atomic.Bool
	timer := time.AfterFunc(permit.Timeout, func() {
		late.Store(true)
		l.terminate()
	})
	defer timer.Stop()

	most := l.request.target.limits.Result
	r := &result{stdout: output{most: most}, stderr: output{most: most}, redactor: l.credential.redactor}
	var streams sync.WaitGroup
	streams.Go(func() { _, _ = io.Copy(&r.stdout, l.channel) })
	streams.Go(func() { _, _ = io.Copy(&r.stderr, l.channel.Stderr()) })

	accepted, err := l.channel.SendRequest("exec", true, ssh.Marshal(struct{ Command string }{l.request.Command()}))
	if err == nil && !accepted {
		// A gateway gives the same answer when it loses the host behind it.
		return nil, protocol.Errorf(protocol.ErrUnknown, "%s refused the command, which most likely did not run; its log says why", host)
	}
	go l.feed()
	<-l.closed
	streams.Wait()
	timer.Stop()

	ended := l.ending.Load()
	switch {
	case ended == nil && late.Load():
		return nil, protocol.Errorf(protocol.ErrUnknown, "the command did not end within the target's time-out of %s, and may still be running on %s", permit.Timeout, host)
	case ended == nil:
		return nil, protocol.Errorf(protocol.ErrUnknown, "the session with %s ended with no exit status; the command may have run, and may still be running", host)
	case late.Load():
		r.incomplete = "the command ended, but something that it started held its output open past the time-out"
	case !l.connected():
		r.incomplete = "the connection was lost after the command ended"
	}
	r.ending = *ended
	return r, nil
}

// feed ignores errors: a command need not read its stdin.
func (l *link) feed() {
	if _, err := l.channel.Write(l.request.Payload()); err == nil {
		_ = l.channel.CloseWrite()
	}
}

// terminate is a best effort. OpenSSH passes no signal to a forced command.
func (l *link) terminate() {
	l.givenUp.Store(true)
	_, _ = l.channel.SendRequest("signal", true, ssh.Marshal(struct{ Signal string }{string(ssh.SIGTERM)}))
	l.socket.Close()
}

// connected tells a session that the host closed from a connection that broke,
// which look alike on the channel. A refusal is an answer too.
func (l *link) connected() bool {
	_, _, err := l.conn.SendRequest("keepalive@openssh.com", true, nil)
	return err == nil
}

// watch reads the session's requests until it is closed. An end that our own
// signal brought about is not the command's answer.
func (l *link) watch(requests <-chan *ssh.Request) {
	defer close(l.closed)
	for request := range requests {
		if e := endingIn(request); e != nil && !l.givenUp.Load() {
			l.ending.CompareAndSwap(nil, e)
		}
		_ = request.Reply(false, nil)
	}
}

// signalName has room for OpenSSH's "SIG@openssh.com", which stands for any signal that SSH cannot name.
var signalName = regexp.MustCompile(`^[A-Za-z0-9@.+-]{1,15}$`)

func endingIn(request *ssh.Request) *ending {
	var status struct{ Code uint32 }
	var signal struct {
		Name string
		Rest []byte `ssh:"rest"`
	}
	switch {
	case request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &status) == nil:
		return &ending{ExitCode: &status.Code}
	case request.Type != "exit-signal" || ssh.Unmarshal(request.Payload, &signal) != nil:
		return nil
	case !signalName.MatchString(signal.Name):
		return &ending{Signal: "unknown"}
	}
	return &ending{Signal: signal.Name}
}
