// Package trust decides whom a connection may be made to.
package trust

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"

	"github.com/countersign-dev/countersign/internal/textfile"
)

// CARemedy mends any error of [ReadCA].
const CARemedy = `give a file with the CA's certificate, from "-----BEGIN CERTIFICATE-----" on`

// ReadCA returns the certificates in a PEM file, and a hash that identifies them.
func ReadCA(path string) (roots *x509.CertPool, id string, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, "", err
	}
	roots = x509.NewCertPool()
	hash, count := sha256.New(), 0
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, "", fmt.Errorf("certificate %d of %s: %w", count, path, err)
		}
		roots.AddCert(certificate)
		hash.Write(block.Bytes)
	}
	if count == 0 {
		return nil, "", errors.New(path + " holds no PEM certificate")
	}
	return roots, "sha256:" + hex.EncodeToString(hash.Sum(nil)), nil
}

// IsLoopback reports whether a host name or address means this machine.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// Client returns a client for a service that issues credentials. It uses no
// proxy and follows no redirect. It never reuses a connection, because net/http
// resends on one, and a resent request could be issued a second credential.
func Client(config *tls.Config) *http.Client {
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: config, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// WithoutAddress words a failure to connect, for a sentence that names the host already.
func WithoutAddress(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return lookup.Err
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Err.Error()
	}
	return err.Error()
}

// Unanswered words an error of a [Client]. Those of net/http can quote the response.
func Unanswered(err error) string {
	_, network := errors.AsType[*net.OpError](err)
	certificate, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "no answer in time"
	case errors.Is(err, context.Canceled):
		return "the caller left"
	case untrusted:
		return certificate.Err.Error() + "; set ca to the certificate of its CA"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "it does not speak TLS"
	case network:
		return WithoutAddress(err)
	}
	return "the connection ended without a readable answer"
}
