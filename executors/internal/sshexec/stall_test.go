package sshexec

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/internal/testtools"
	"github.com/countersign-dev/countersign/internal/testtools/sshtest"
)

// A peer is an SSH server that misbehaves as OpenSSH cannot be made to.
type peer struct {
	t   *testing.T
	how string
	// signals gets the name of each signal that is sent.
	signals chan string
}

func (p *peer) client() client {
	keyType := ssh.KeyAlgoED25519
	if strings.HasSuffix(p.how, "RSA") {
		keyType = ssh.KeyAlgoRSA
	}
	key := sshtest.NewKey(p.t, keyType)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	p.t.Cleanup(func() { listener.Close() })
	go func() {
		if socket, err := listener.Accept(); err == nil {
			defer socket.Close()
			p.serve(socket, key.Signer)
		}
	}()
	return clientOf(p.t, &sshtest.Server{Address: listener.Addr().String(), User: "deploy", HostKey: key.Public}, Auth{Key: inFile(p.t, key.Private)})
}

func (p *peer) stallAt(phase string) {
	if p.how == "stall at "+phase {
		<-p.t.Context().Done()
	}
}

func (p *peer) serve(socket net.Conn, hostKey ssh.Signer) {
	p.stallAt("handshake")
	config := &ssh.ServerConfig{NoClientAuth: p.how == "ask for no key", PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
		p.stallAt("login")
		return nil, nil
	}}
	switch p.how {
	case "offer only a SHA-1 MAC":
		config.Ciphers, config.MACs = []string{ssh.CipherAES128CTR}, []string{ssh.HMACSHA1}
	case "take only SHA-1 for RSA":
		config.PublicKeyAuthAlgorithms = []string{ssh.KeyAlgoRSA}
	}
	config.AddHostKey(hostKey)
	_, channels, global, err := ssh.NewServerConn(socket, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for offer := range channels {
		p.stallAt("session")
		if p.how == "refuse the session" {
			_ = offer.Reject(ssh.Prohibited, "the host's own words")
		} else if channel, requests, err := offer.Accept(); err == nil {
			p.session(socket, channel, requests)
		}
	}
}

func (p *peer) session(socket net.Conn, channel ssh.Channel, requests <-chan *ssh.Request) {
	exit := func() { _, _ = channel.SendRequest("exit-status", false, make([]byte, 4)) }
	for request := range requests {
		if request.Type == "signal" {
			p.signals <- string(request.Payload[4:])
			exit()
			_ = request.Reply(true, nil)
			continue
		}
		p.stallAt("exec")
		_ = request.Reply(p.how != "refuse the command", nil)
		switch p.how {
		case "close with no status":
			channel.Close()
		case "hold the output open":
			exit()
		case "hang up after the status":
			_, _ = io.Copy(io.Discard, channel)
			exit()
			socket.Close()
		}
	}
}

func TestPeersThatMisbehave(t *testing.T) {
	t.Parallel()
	for how, want := range map[string]struct {
		family error
		part   string
		waits  bool
	}{
		"stall at handshake":       {protocol.ErrNotSent, "did not answer in time during the handshake", true},
		"stall at login":           {protocol.ErrNotSent, "did not answer in time during the login", true},
		"stall at session":         {protocol.ErrNotSent, "did not answer in time during the opening of a session", true},
		"refuse the session":       {protocol.ErrNotSent, "refused the opening of a session", false},
		"ask for no key":           {protocol.ErrNotSent, "without a key", false},
		"offer only a SHA-1 MAC":   {protocol.ErrNotSent, "no secure algorithm", false},
		"take only SHA-1 for RSA":  {protocol.ErrNotSent, "no secure signature", false},
		"stall at exec":            {protocol.ErrUnknown, "may still be running", true},
		"stall at run":             {protocol.ErrUnknown, "may still be running", true},
		"refuse the command":       {protocol.ErrUnknown, "refused the command", false},
		"close with no status":     {protocol.ErrUnknown, "no exit status", false},
		"hold the output open":     {nil, "held its output open", true},
		"hang up after the status": {nil, "connection was lost", false},
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			p := &peer{t, how, make(chan string, 1)}
			c := p.client()
			if want.waits && errors.Is(want.family, protocol.ErrNotSent) {
				c.connecting = 3 * time.Second
			} else if want.waits {
				c.running = time.Second
			}
			if want.family == nil {
				contains(t, c.run(nil, "true").Incomplete, want.part)
				return
			}
			_, err := c.try(nil, "true")
			fails(t, err, want.family, want.part)
			if how == "stall at run" {
				equal(t, "the signal", <-p.signals, "TERM")
			}
		})
	}
}

func TestADialThatFails(t *testing.T) {
	c := (&peer{t: t}).client()
	c.Address = testtools.FreeAddress(t)
	c.refuses("cannot connect to "+c.Address, "connection refused")
	c.connecting = time.Nanosecond
	c.refuses("cannot connect to "+c.Address, "timeout")
}
