package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

const (
	proxyFlag   = "serve-proxy"
	caFlag      = "serve-ca"
	listeningOn = "listening on "
)

func startProxy(_ context.Context, _ settings, t *target) (*side, error) {
	request := func(body string) []byte { return post(refundsPath, rig.Token(agent), body) }
	return startBaseline("bare reverse proxy", request, "-"+proxyFlag, t.url(), "-"+caFlag, string(t.certificate))
}

// startBaseline runs this program again, with flags that make it a bare relay.
func startBaseline(name string, request func(string) []byte, flags ...string) (*side, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process, err := rig.Start(exec.Command(self, flags...))
	if err != nil {
		return nil, err
	}
	line, err := process.AwaitLine(listeningOn)
	if err != nil {
		process.Kill()
		return nil, err
	}
	return &side{name: name, process: process, address: strings.TrimPrefix(line, listeningOn), success: []byte(refunded), request: request}, nil
}

func serveBaseline(handler http.Handler) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listeningOn + listener.Addr().String())
	return http.Serve(listener, handler)
}

func pooled() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
}

// serveProxy pools connections and buffers, so that the baseline is a fair one.
func serveProxy(upstream, ca string) error {
	to, err := url.Parse(upstream)
	if err != nil {
		return err
	}
	transport := pooled()
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(ca))
	bare := &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(to) },
		Transport:  transport,
		BufferPool: &buffers{sync.Pool{New: func() any { return new(buffer) }}},
	}
	return serveBaseline(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise a quick answer can close the request's body under the transport, which then hangs up.
		_ = http.NewResponseController(w).EnableFullDuplex()
		bare.ServeHTTP(w, r)
	}))
}

type buffer [32 << 10]byte

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte     { return b.pool.Get().(*buffer)[:] }
func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
