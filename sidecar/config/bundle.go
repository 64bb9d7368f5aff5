package config

import (
	"cmp"
	"crypto/x509"
	"net/url"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/policy/bundle"
)

const defaultBundleInterval = 30 * time.Second

// A Bundle is a source of signed policies, in place of a folder.
type Bundle struct {
	// source has no token, so that printing a config shows none.
	source bundle.Source
	token  Secret
	Every  time.Duration
}

// Source returns where to fetch from, with the token.
func (b *Bundle) Source() bundle.Source {
	source := b.source
	source.Token = b.token.Reveal()
	return source
}

// Inspect is [Load] for the policy tools: it follows no reference, so tokens and keys are empty.
func Inspect(path string) (*Config, error) { return newParser(false).parse(path) }

// readPolicy returns a folder or a bundle.
func readPolicy(v value) (string, *Bundle) {
	if v.node == nil || v.node.Kind != yaml.MappingNode {
		return cmp.Or(v.file(), v.p.absolute("policy")), nil
	}
	s := v.section()
	defer s.close()
	place := s.need("bundle", "give the bundle's file or https URL, or write a folder's path in place of this section")
	key := s.need("key", `a bundle must be signed; refer to the public key, as in "file:./policy.pub.pem"`)
	token, ca := s.key("token"), s.key("ca")
	b := &Bundle{Every: cmp.Or(s.key("every").duration(), defaultBundleInterval)}
	b.source.Key = parseKey(key, key.read(key.reference()), bundle.ParseKey, `get the public half with "openssl pkey -pubout -in PRIVATE.pem"`)
	b.source.Scope = s.key("scope").text()
	if text := place.text(); strings.Contains(text, "://") {
		if u, err := url.Parse(text); err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil {
			place.fault("must be a file, or an https:// URL with no user or password; put a secret in token")
		}
		b.source.URL, b.source.Roots, b.token = text, ca.roots(), token.token()
	} else {
		b.source.File = place.resolvePath(text)
		for _, unused := range []value{token, ca} {
			if unused.node != nil && text != "" {
				unused.fault("is only for a bundle at a URL; remove it")
			}
		}
	}
	return "", b
}

// roots returns the certificates in the file that v names, or nil.
func (v value) roots() *x509.CertPool {
	pem := v.fileText()
	if pem == nil {
		return nil
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		v.fault("holds no certificate; give a PEM file")
	}
	return roots
}
