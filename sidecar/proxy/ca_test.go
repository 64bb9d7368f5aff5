package proxy

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"errors"
	"testing"
	"time"
)

func authorityFor(t *testing.T, seed byte, deployment string, hosts ...string) *authority {
	t.Helper()
	a, err := newAuthority(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize)), deployment, hosts)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func (a *authority) mustLeaf(t *testing.T, host string, now time.Time) *x509.Certificate {
	t.Helper()
	leaf, err := a.leaf(host, now)
	if err != nil {
		t.Fatal(err)
	}
	return leaf.Leaf
}

func (a *authority) verify(leaf *x509.Certificate, host string, now time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(a.pem)
	_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: now})
	return err
}

var issueTime = time.Date(2030, 5, 1, 12, 0, 0, 0, time.UTC)

func TestTheCAIsAFunctionOfKeyDeploymentAndHosts(t *testing.T) {
	a := authorityFor(t, 1, "prod", "a.example", "b.example")
	if !bytes.Equal(a.pem, authorityFor(t, 1, "prod", "b.example", "a.example", "b.example").pem) {
		t.Error("a replica has another certificate")
	}
	if a.key.Equal(authorityFor(t, 2, "prod").key) || a.key.Equal(authorityFor(t, 1, "test").key) {
		t.Error("another signing key or deployment has the same CA key")
	}
	grown := authorityFor(t, 1, "prod", "a.example", "c.example")
	if err := a.verify(grown.mustLeaf(t, "a.example", issueTime), "a.example", issueTime); err != nil {
		t.Errorf("a new target breaks clients of an old one: %v", err)
	}
}

func TestTheCAVouchesOnlyForItsHosts(t *testing.T) {
	for _, hosts := range [][]string{nil, {"api.example.com", "my_host"}, {"192.0.2.1"}, {"2001:db8::1", "api.example.com"}} {
		a := authorityFor(t, 1, "prod", hosts...)
		if !a.certificate.PermittedDNSDomainsCritical {
			t.Errorf("%v: a client may ignore the constraints", hosts)
		}
		for _, host := range hosts {
			if err := a.verify(a.mustLeaf(t, host, issueTime), host, issueTime); err != nil {
				t.Errorf("%v: %v", hosts, err)
			}
		}
		for _, host := range []string{"example.com", "xapi.example.com", "192.0.2.2", "2001:db8::2"} {
			err := a.verify(a.mustLeaf(t, host, issueTime), host, issueTime)
			if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); !ok || invalid.Reason != x509.CANotAuthorizedForThisName {
				t.Errorf("%v: a certificate for %s gives %v", hosts, host, err)
			}
		}
	}
}

func TestLeavesAreKeptAndRenewedBeforeTheyEnd(t *testing.T) {
	const host = "api.example.com"
	a := authorityFor(t, 1, "prod", host)
	first := a.mustLeaf(t, host, issueTime)
	if a.mustLeaf(t, host, issueTime.Add(leafRenewal-time.Second)) != first {
		t.Error("a fresh leaf was issued again")
	}
	if a.verify(first, host, issueTime.Add(leafLife+time.Second)) == nil {
		t.Error("a leaf outlives its life")
	}
	for _, now := range []time.Time{issueTime.Add(leafRenewal), issueTime.Add(-24 * time.Hour)} {
		if err := a.verify(a.mustLeaf(t, host, now), host, now.Add(leafLife)); err != nil {
			t.Errorf("at %s: %v", now, err)
		}
	}
}
