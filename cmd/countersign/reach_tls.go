package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/countersign-dev/countersign/internal/textfile"
)

// trust returns how to verify the listener: by --ca, else by the certificate
// that the config gives it, else by the system's roots.
func (l *link) trust() (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	var chain []*x509.Certificate
	var err error
	if l.certificate != "" {
		if chain, err = readCertificates(l.certificate); err != nil && l.CA == "" {
			return nil, fmt.Errorf("the sidecar's certificate: %w", err)
		}
	}
	// The config has the address that the sidecar binds, which its certificate need not name.
	if u, err := url.Parse(l.address); err == nil && len(chain) > 0 && chain[0].VerifyHostname(u.Hostname()) != nil {
		if leaf := chain[0]; len(leaf.DNSNames) > 0 {
			settings.ServerName = strings.Replace(leaf.DNSNames[0], "*", programName, 1)
		} else if len(leaf.IPAddresses) > 0 {
			settings.ServerName = leaf.IPAddresses[0].String()
		}
	}
	if l.CA != "" {
		if chain, err = readCertificates(l.CA); err != nil {
			return nil, err
		}
	}
	if len(chain) > 0 {
		settings.RootCAs = x509.NewCertPool()
	}
	for _, certificate := range chain {
		settings.RootCAs.AddCert(certificate)
	}
	return settings, nil
}

func readCertificates(path string) (all []*x509.Certificate, _ error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		// The file may hold the key too.
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, certificate)
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return all, nil
}

// tlsHint returns the next step after a handshake that will fail again, or "" for any other error.
func tlsHint(err error) string {
	if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName {
		return "give --url a host that the sidecar's certificate names"
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "renew the sidecar's certificate, or set this machine's clock"
	}
	if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
		return "give the CA that issued the sidecar's certificate with --ca or $COUNTERSIGN_CA"
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain || errors.Is(err, http.ErrSchemeMismatch) {
		return "that listener does not speak TLS: use http://, or give it a certificate under tls in its config"
	}
	return ""
}
