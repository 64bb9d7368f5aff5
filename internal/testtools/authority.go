package testtools

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// An Authority issues certificates for a test's servers.
type Authority struct {
	// PEM is its own certificate, and Roots a pool of it.
	PEM   string
	Roots *x509.CertPool

	t           testing.TB
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority returns one that nobody trusts yet.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{t: t, Roots: x509.NewCertPool()}
	a.certificate, a.key, a.PEM = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test " + rand.Text()}, NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	a.Roots.AddCert(a.certificate)
	return a
}

// Issue returns, in PEM, a certificate for a name or an IP address that was issued an hour ago, and its key.
func (a *Authority) Issue(host string, until time.Time) (cert, key string) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: host}, NotAfter: until, DNSNames: []string{host}}
	if ip := net.ParseIP(host); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	_, private, cert := a.sign(template)
	der, err := x509.MarshalPKCS8PrivateKey(private)
	a.check(err)
	return cert, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func (a *Authority) sign(template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.check(err)
	template.NotBefore = time.Now().Add(-time.Hour)
	parent, signer := a.certificate, a.key
	if parent == nil {
		parent, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	a.check(err)
	certificate, err := x509.ParseCertificate(der)
	a.check(err)
	return certificate, key, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func (a *Authority) check(err error) {
	if err != nil {
		a.t.Fatal(err)
	}
}
