package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// makeCertificates writes a CA and a certificate under it, and returns the config lines that use them.
func (s *Server) makeCertificates() []string {
	s.t.Helper()
	ca, caKey := s.issue("ca", &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil, nil)
	s.issue("server", &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, ca, caKey)
	s.CAFile, s.TLS = s.path("ca.pem"), &tls.Config{RootCAs: x509.NewCertPool()}
	s.TLS.RootCAs.AddCert(ca)
	return []string{"tls-cert-file server.pem", "tls-key-file server.key", "tls-auth-clients no"}
}

// issue writes NAME.pem and NAME.key. Without an issuer the certificate signs itself.
func (s *Server) issue(name string, template, issuer *x509.Certificate, issuerKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey) {
	s.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.check(err)
	if issuer == nil {
		issuer, issuerKey = template, key
	}
	template.Subject, template.NotAfter = pkix.Name{CommonName: name}, time.Now().Add(24*time.Hour)
	template.NotBefore = time.Now().Add(-time.Hour)
	signed, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	s.check(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	s.check(err)
	s.write(name+".pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
	s.write(name+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	certificate, err := x509.ParseCertificate(signed)
	s.check(err)
	return certificate, key
}
