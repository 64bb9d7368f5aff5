package sshexec

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// A pin is the keys that a host may have, or the CAs that may vouch for it.
type pin struct {
	keys []ssh.PublicKey
	isCA bool
}

// signatures are the algorithms in which each type of key signs, plain and as a certificate. None uses SHA-1.
var signatures = []struct{ keyType, plain, certified string }{
	{ssh.KeyAlgoED25519, ssh.KeyAlgoED25519, ssh.CertAlgoED25519v01},
	{ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA256, ssh.CertAlgoECDSA256v01},
	{ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA384, ssh.CertAlgoECDSA384v01},
	{ssh.KeyAlgoECDSA521, ssh.KeyAlgoECDSA521, ssh.CertAlgoECDSA521v01},
	{ssh.KeyAlgoRSA, ssh.KeyAlgoRSASHA512, ssh.CertAlgoRSASHA512v01},
	{ssh.KeyAlgoRSA, ssh.KeyAlgoRSASHA256, ssh.CertAlgoRSASHA256v01},
}

func newPin(c Config, e endpoint) (*pin, error) {
	p, field, entries := new(pin), "host_key", c.HostKeys
	remedy := fmt.Sprintf(`paste what "ssh-keyscan -p %s %s" prints on a network that you trust, or the host's /etc/ssh/ssh_host_ed25519_key.pub`, e.port, e.host)
	if len(c.HostCAs) > 0 {
		if len(entries) > 0 {
			return nil, misconfigured("host_ca", "host_key is set too", "keep one of them")
		}
		p.isCA, field, entries = true, "host_ca", c.HostCAs
		remedy = `paste the public key of the CA that signs host keys, such as "ssh-ed25519 AAAA..."`
	}
	for line := range strings.Lines(strings.Join(entries, "\n")) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if problem := p.add(strings.Fields(line)); problem != "" {
			return nil, misconfigured(field, problem, remedy)
		}
	}
	if len(p.keys) == 0 {
		return nil, misconfigured(field, "no key is pinned, and the host is always checked", remedy)
	}
	return p, nil
}

// add never quotes the line, which could be part of a private key.
func (p *pin) add(words []string) (problem string) {
	key := keyAmong(words)
	_, certified := key.(*ssh.Certificate)
	switch {
	case strings.HasPrefix(words[0], "-----BEGIN"):
		return "this is a PEM block, perhaps a private key"
	case words[0] == "@revoked":
		return "the key is marked as revoked"
	case words[0] == "@cert-authority" && !p.isCA:
		return "the key is a CA's, which belongs in host_ca"
	case key == nil && strings.Contains(strings.Join(words, " "), "SHA256:"):
		return "this is a fingerprint, and the whole key is needed"
	case key == nil:
		return `not a public key such as "ssh-ed25519 AAAA..."`
	case certified:
		return "this is a certificate, and a plain key is needed"
	case !p.isCA && len((&pin{keys: []ssh.PublicKey{key}}).preferred()) == 0:
		return key.Type() + " host keys are not supported"
	}
	if !p.has(key) {
		p.keys = append(p.keys, key)
	}
	return ""
}

// keyAmong finds a key's type and data, whatever hosts come before and comment after.
func keyAmong(words []string) ssh.PublicKey {
	for i, word := range words[1:] {
		if data, err := base64.StdEncoding.DecodeString(word); err == nil {
			if key, err := ssh.ParsePublicKey(data); err == nil && key.Type() == words[i] {
				return key
			}
		}
	}
	return nil
}

func (p *pin) has(key ssh.PublicKey) bool {
	return slices.ContainsFunc(p.keys, func(pinned ssh.PublicKey) bool { return bytes.Equal(pinned.Marshal(), key.Marshal()) })
}

// String returns the fingerprints as ssh-keygen -l prints them, sorted, after "CA" for a CA's.
func (p *pin) String() string {
	var fingerprints []string
	for _, key := range p.keys {
		fingerprints = append(fingerprints, ssh.FingerprintSHA256(key))
	}
	slices.Sort(fingerprints)
	if p.isCA {
		fingerprints = slices.Insert(fingerprints, 0, "CA")
	}
	return strings.Join(fingerprints, " ")
}

// preferred returns the algorithms in which the host can meet the pin. The type
// of a CA's key says nothing about that of the host's.
func (p *pin) preferred() []string {
	var algorithms []string
	for _, s := range signatures {
		if p.isCA {
			algorithms = append(algorithms, s.certified)
		} else if slices.ContainsFunc(p.keys, func(key ssh.PublicKey) bool { return key.Type() == s.keyType }) {
			algorithms = append(algorithms, s.plain)
		}
	}
	return algorithms
}

// algorithms ends with those that cannot meet the pin, so that a host with
// nothing better shows its key, and the error can name it.
func (p *pin) algorithms() []string {
	algorithms := p.preferred()
	for _, s := range signatures {
		if !slices.Contains(algorithms, s.plain) {
			algorithms = append(algorithms, s.plain)
		}
	}
	return algorithms
}

// A mismatchError means that the host is not the pinned one.
type mismatchError struct {
	offered ssh.PublicKey
	why     string
}

func (e *mismatchError) Error() string {
	return fmt.Sprintf("it offered the key %s %s, %s; the host may be an impostor, so have an operator check before changing the pin",
		e.offered.Type(), ssh.FingerprintSHA256(e.offered), e.why)
}

// check is an [ssh.HostKeyCallback].
func (p *pin) check(address string, remote net.Addr, key ssh.PublicKey) error {
	certificate, certified := key.(*ssh.Certificate)
	switch {
	case !p.isCA && p.has(key):
		return nil
	case !p.isCA:
		return &mismatchError{key, "and host_key is " + p.String()}
	case !certified:
		return &mismatchError{key, "with no certificate for host_ca to check"}
	case !p.has(certificate.SignatureKey):
		return &mismatchError{certificate.Key, "certified by " + ssh.FingerprintSHA256(certificate.SignatureKey) + ", which is not host_ca"}
	case certificate.Signature.Format == ssh.KeyAlgoRSA:
		return &mismatchError{certificate.Key, "whose certificate is signed with SHA-1"}
	}
	checker := ssh.CertChecker{IsHostAuthority: func(ca ssh.PublicKey, _ string) bool { return p.has(ca) }}
	if err := checker.CheckHostKey(address, remote, key); err != nil {
		return &mismatchError{certificate.Key, fmt.Sprintf("whose certificate does not hold (%.300s)", strings.TrimPrefix(err.Error(), "ssh: "))}
	}
	return nil
}
