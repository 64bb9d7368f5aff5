package sidecar

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
)

type listener struct {
	net.Listener
	server *http.Server
	room   *room
	// tls is nil, and files are empty, for plain HTTP.
	tls   *tls.Config
	files config.KeyPair
}

// listen binds the address that the config gives under key, for most connections.
func (s *Sidecar) listen(key string, at config.Address, most int, handler http.Handler) (_ *listener, err error) {
	var settings *tls.Config
	if at.Secure() {
		if settings, err = serverTLS(key, at.TLS, s.log); err != nil {
			return nil, err
		}
	}
	bound, err := bind(at)
	if err != nil {
		return nil, fmt.Errorf("%w; free that address, or set %q in the config to another", err, key)
	}
	if at.Secure() {
		bound = tlsListener{bound.(*net.TCPListener), settings}
	}
	room := newRoom(most, key == "admin", s.log.With("listener", key))
	l := &listener{Listener: doorway{bound, room}, room: room, tls: settings, files: at.TLS, server: &http.Server{
		Handler:           room.wrap(handler),
		ConnContext:       room.enter,
		ConnState:         room.follow,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(serverLog{s.log}, "", 0),
	}}
	s.closers = append(s.closers, func() error {
		_ = bound.Close() // Shutdown has usually closed it
		return l.server.Close()
	})
	return l, nil
}

func bind(at config.Address) (net.Listener, error) {
	if at.Network != "unix" {
		return net.Listen(at.Network, at.Addr)
	}
	// A killed process leaves its socket behind.
	if info, err := os.Lstat(at.Addr); err == nil && info.Mode()&fs.ModeSocket != 0 {
		conn, err := net.Dial(at.Network, at.Addr)
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(at.Addr) // if it stays, Listen says so
		}
	}
	bound, err := net.Listen(at.Network, at.Addr)
	if err != nil {
		return nil, err
	}
	// The agent should run as another user. As on a port, its token is what admits it.
	if err := os.Chmod(at.Addr, 0o666); err != nil {
		return nil, errors.Join(err, bound.Close())
	}
	return bound, nil
}

func (l *listener) address() config.Address {
	return config.Address{Network: l.Addr().Network(), Addr: l.Addr().String(), TLS: l.files}
}

func (l *listener) serve() error {
	if err := l.server.Serve(l.Listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
