package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/url"
	"time"
)

// Publish starts "payments", which must be down, as the server behind a URL that
// does not lead to it. Only the sidecar is told where it really is.
func (s *Sidecar) Publish(public string) {
	s.t.Helper()
	u, err := url.Parse(public)
	check(s.t, err)
	g, config := s.Target, &s.Payments().HTTP
	config.URL, config.ConnectTo = public, g.address
	if u.Scheme == "http" {
		g.Up()
		return
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(s.t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{u.Hostname()}}
	if ip := net.ParseIP(u.Hostname()); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(s.t, err)
	g.listen()
	g.server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	g.server.StartTLS()
	config.CA = "./published.pem"
	s.Write(config.CA, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

// Calls returns the calls so far, for a client that makes some of its own accord.
func (g *Target) Calls() []Call { return g.snapshot() }
