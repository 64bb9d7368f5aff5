package sidecar

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/internal/textfile"
	"github.com/countersign-dev/countersign/sidecar/config"
)

const pairRemedy = "give the PEM certificate, followed by its chain, and the unencrypted PEM key that goes with it"

// A certificate follows a listener's pair of files, and keeps the last good pair in force.
type certificate struct {
	files config.KeyPair
	log   *slog.Logger

	mu sync.Mutex
	// onDisk is what the files last held, and latest the last good pair among those.
	onDisk          pairText
	latest, inForce *tls.Certificate
}

type pairText struct {
	cert, key []byte
	err       error
}

func readPair(files config.KeyPair) pairText {
	cert, errCert := textfile.Read(files.Cert)
	key, errKey := textfile.Read(files.Key)
	return pairText{cert, key, errors.Join(errCert, errKey)}
}

func (p pairText) parse(files config.KeyPair) (*tls.Certificate, error) {
	if p.err != nil {
		return nil, p.err
	}
	// The library would serve a chain that is half written.
	if bytes.Count(p.cert, []byte("-----BEGIN ")) != bytes.Count(p.cert, []byte("-----END ")) {
		return nil, fmt.Errorf("%s is cut short", files.Cert)
	}
	pair, err := tls.X509KeyPair(p.cert, p.key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a pair: %s", files.Cert, files.Key, strings.TrimPrefix(err.Error(), "tls: "))
	}
	return &pair, nil
}

// serverTLS returns the settings of the listener that the config gives under key.
func serverTLS(key string, files config.KeyPair, log *slog.Logger) (*tls.Config, error) {
	c := &certificate{files: files, log: log.With("listener", key), onDisk: readPair(files)}
	pair, err := c.onDisk.parse(files)
	if err != nil {
		return nil, fmt.Errorf("tls.%s: %w; %s", key, err, pairRemedy)
	}
	if err := validity(pair.Leaf, time.Now()); err != nil {
		c.log.Error("clients will refuse the certificate until it is renewed", "error", err)
	}
	c.latest, c.inForce = pair, pair
	// No HTTP/2: tunnels and broken answers take over their connection, and limits count connections.
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, GetCertificate: c.get}, nil
}

// get reads the files for each handshake, which costs far more. A client that
// trusts the file on disk then never meets an older certificate.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if text := readPair(c.files); !bytes.Equal(text.cert, c.onDisk.cert) || !bytes.Equal(text.key, c.onDisk.key) {
		c.onDisk = text
		pair, err := text.parse(c.files)
		if err == nil {
			c.latest, err = pair, validity(pair.Leaf, now)
		}
		if err != nil {
			c.log.Warn("the certificate on disk cannot be used; the last good one stays in force", "error", err, "remedy", pairRemedy)
		}
	}
	// An issuer whose clock is ahead makes certificates that only become valid.
	if c.latest != c.inForce && validity(c.latest.Leaf, now) == nil {
		c.inForce = c.latest
		c.log.Info("certificate loaded", "expires", c.inForce.Leaf.NotAfter)
	}
	return c.inForce, nil
}

// usable reports whether a listener could serve what the files hold now.
func usable(files config.KeyPair) bool {
	pair, err := readPair(files).parse(files)
	return err == nil && validity(pair.Leaf, time.Now()) == nil
}

func validity(leaf *x509.Certificate, now time.Time) error {
	switch {
	case now.After(leaf.NotAfter):
		return fmt.Errorf("the certificate expired at %s", leaf.NotAfter.Format(time.RFC3339))
	case now.Before(leaf.NotBefore):
		return fmt.Errorf("the certificate is not valid before %s", leaf.NotBefore.Format(time.RFC3339))
	}
	return nil
}

func checkCertificate(key string, files config.KeyPair) Finding {
	const renew = "Renew it; the sidecar takes the new files without a restart."
	subject, now := "tls."+key, time.Now()
	pair, err := readPair(files).parse(files)
	if err != nil {
		return Finding{subject, Failure, err.Error(), "The sidecar does not start like this: " + pairRemedy + "."}
	}
	leaf := pair.Leaf
	if err := validity(leaf, now); err != nil {
		return Finding{subject, Failure, err.Error(), renew}
	}
	names := leaf.DNSNames
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	if len(names) == 0 {
		return Finding{subject, Failure, "the certificate has no subject alternative name, so clients refuse it", "Issue one that names the host or address which clients use."}
	}
	detail := fmt.Sprintf("the certificate for %s is valid until %s", strings.Join(names, ", "), leaf.NotAfter.Format(time.RFC3339))
	// Issuers renew with about a third of the life left.
	if leaf.NotAfter.Sub(now) < min(leaf.NotAfter.Sub(leaf.NotBefore)/6, 30*24*time.Hour) {
		return Finding{subject, Warning, detail + ", which is soon", renew}
	}
	return Finding{Subject: subject, Level: OK, Detail: detail}
}
