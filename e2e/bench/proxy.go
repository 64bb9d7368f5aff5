package main

import (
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
	listeningOn = "listening on "
)

func startProxy(_ settings, t *target) (*side, error) {
	return startBaseline("bare reverse proxy", proxyFlag, t.url(), func(body string) []byte { return post(refundsPath, rig.Token(agent), body) })
}

// startBaseline runs this program again, with the flag that makes it a bare relay to upstream.
func startBaseline(name, flag, upstream string, request func(string) []byte) (*side, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process, err := rig.Start(exec.Command(self, "-"+flag, upstream))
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
func serveProxy(upstream string) error {
	to, err := url.Parse(upstream)
	if err != nil {
		return err
	}
	proxy := &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(to) },
		Transport:  pooled(),
		BufferPool: &buffers{sync.Pool{New: func() any { return new(buffer) }}},
	}
	return serveBaseline(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise a quick answer can close the request's body under the transport, which then hangs up.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	}))
}

type buffer [32 << 10]byte

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte     { return b.pool.Get().(*buffer)[:] }
func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
