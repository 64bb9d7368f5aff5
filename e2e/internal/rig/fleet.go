package rig

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"

	"github.com/countersign-dev/countersign/envelope"
)

// Ledger is the config's section of that name.
type Ledger struct {
	URL      string    `yaml:"url,omitempty"`
	Sentinel *Sentinel `yaml:"sentinel,omitempty"`
	Cluster  []string  `yaml:"cluster,omitempty"`
	Username string    `yaml:"username,omitempty"`
	Password string    `yaml:"password,omitempty"`
	CA       string    `yaml:"ca,omitempty"`
	Cert     string    `yaml:"cert,omitempty"`
	Key      string    `yaml:"key,omitempty"`
}

// Sentinel says whom to ask for the master.
type Sentinel struct {
	Master    string   `yaml:"master"`
	Addresses []string `yaml:"addresses"`
}

// Audit is the config's section of that name.
type Audit struct {
	Archive string `yaml:"archive,omitempty"`
	Backlog int    `yaml:"backlog,omitempty"`
}

// RedisAt returns the ledger on a standalone server.
func RedisAt(address string) *Ledger { return &Ledger{URL: "redis://" + address} }

// A Key is a signing key.
type Key struct{ ed25519.PrivateKey }

// NewKey returns a random key.
func NewKey() Key {
	_, key, _ := ed25519.GenerateKey(nil) // the system's randomness does not fail
	return Key{key}
}

// PEM returns the private key as a config refers to it.
func (k Key) PEM() []byte {
	der, _ := x509.MarshalPKCS8PrivateKey(k.PrivateKey) // it knows every Ed25519 key
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// PublicPEM returns the public half likewise.
func (k Key) PublicPEM() []byte {
	der, _ := x509.MarshalPKIXPublicKey(k.Public()) // it knows every Ed25519 key
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
}

// Keyring returns a ring that signs anything with the key.
func (k Key) Keyring() *envelope.Keyring {
	return envelope.NewKeyring(k.PrivateKey, envelope.TrustedKey{Key: envelope.PublicKey(k.PrivateKey), Trust: envelope.Propose | envelope.Approve})
}

// UseRedis sets the ledger, and the key that a shared ledger requires.
func (c *Config) UseRedis(ledger *Ledger, key Key) {
	c.Ledger, c.SigningKey = ledger, c.AddFile("signing.pem", key.PEM())
}

// Trust adds a trusted key.
func (c *Config) Trust(key Key, may ...string) {
	name := envelope.KeyID(envelope.PublicKey(key.PrivateKey)) + ".pub.pem"
	c.TrustedKeys = append(c.TrustedKeys, TrustedKey{c.AddFile(name, key.PublicPEM()), may})
}

// AddFile has a file written with the config, and returns a reference to it.
func (c *Config) AddFile(name string, content []byte) string {
	if c.files == nil {
		c.files = make(map[string][]byte)
	}
	c.files[name] = content
	return "file:./" + name
}
