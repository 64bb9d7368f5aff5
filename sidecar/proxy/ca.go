package proxy

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// A leaf is valid this long on both sides of its issue, for clients whose clocks differ.
	leafLife = 2 * time.Hour
	// leafRenewal leaves every leaf that is served at least half of that.
	leafRenewal = leafLife / 2
)

// An authority issues certificates for the hosts of HTTP targets. It is a function
// of the signing key, the deployment and those hosts, so replicas and restarts agree
// on it byte for byte. Its key and name do not depend on the hosts: a client that
// trusts an older certificate of it keeps the hosts that were named there.
type authority struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
	pem         []byte

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

func newAuthority(signingKey ed25519.PrivateKey, deployment string, hosts []string) (*authority, error) {
	key, err := deriveKey(signingKey, deployment)
	if err != nil {
		return nil, err
	}
	hosts = slices.Compact(slices.Sorted(slices.Values(hosts)))
	serial := sha256.Sum256([]byte(strings.Join(hosts, " ")))
	template := &x509.Certificate{
		SerialNumber: new(big.Int).SetBytes(serial[:16]),
		Subject:      pkix.Name{CommonName: "Countersign proxy CA", OrganizationalUnit: []string{deployment}},
		NotBefore:    time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC),
		// RFC 5280's date for "no expiry": the CA ends when the signing key is replaced.
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:              x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: true,
	}
	constrain(template, hosts)
	// With no source of randomness, the signature is that of RFC 6979.
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	a := &authority{key: key, pem: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), leaves: map[string]*tls.Certificate{}}
	a.certificate, err = x509.ParseCertificate(der)
	return a, err
}

// deriveKey gives a P-256 key, because many TLS clients refuse Ed25519 certificates.
func deriveKey(signingKey ed25519.PrivateKey, deployment string) (*ecdsa.PrivateKey, error) {
	for try := 0; ; try++ {
		scalar, err := hkdf.Key(sha256.New, signingKey.Seed(), nil, fmt.Sprintf("countersign.proxy-ca/v1 %d %s", try, deployment), 32)
		if err != nil {
			return nil, err
		}
		// One value in 2³² is beyond the curve's order.
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar); err == nil {
			return key, nil
		}
	}
}

// constrain limits a CA to hosts. X.509 leaves free any kind of name that it does not mention.
func constrain(ca *x509.Certificate, hosts []string) {
	ca.PermittedDNSDomainsCritical = true
	for _, host := range hosts {
		if ip, err := netip.ParseAddr(host); err == nil {
			ca.PermittedIPRanges = append(ca.PermittedIPRanges, &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(ip.BitLen(), ip.BitLen())})
		} else {
			ca.PermittedDNSDomains = append(ca.PermittedDNSDomains, host)
		}
	}
	if ca.PermittedDNSDomains == nil {
		ca.PermittedDNSDomains = []string{"invalid"}
	}
	if ca.PermittedIPRanges == nil {
		ca.ExcludedIPRanges = []*net.IPNet{{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}, {IP: net.IPv6zero, Mask: net.CIDRMask(0, 128)}}
	}
}

// leaf returns a certificate for one of the authority's hosts.
func (a *authority) leaf(host string, now time.Time) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if kept := a.leaves[host]; kept != nil && now.Sub(kept.Leaf.NotBefore.Add(leafLife)).Abs() < leafRenewal {
		return kept, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// No common name: OpenSSL would hold an address there against the constraints on DNS names.
		Subject:   pkix.Name{Organization: []string{"Countersign proxy"}},
		NotBefore: now.Add(-leafLife), NotAfter: now.Add(leafLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	parsed, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: parsed}
	return a.leaves[host], nil
}
