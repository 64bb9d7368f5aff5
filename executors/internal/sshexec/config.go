package sshexec

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/internal/secretref"
)

// A Config describes an SSH target.
type Config struct {
	// Address is HOST or HOST:PORT.
	Address string
	User    string
	// Exactly one of HostKeys and HostCAs is set. Each entry has public keys, one
	// to a line, as in a .pub file, known_hosts or the output of ssh-keyscan.
	HostKeys, HostCAs []string
	Auth              Auth
}

// An Auth says how to log in. Exactly one field is set.
type Auth struct {
	// Sign is a Vault role that certifies a new key for each action.
	Sign secretref.Ref
	// Key is a private key without a passphrase.
	Key secretref.Ref
}

func misconfigured(field, problem, remedy string) error {
	return &protocol.ConfigError{Field: "ssh." + field, Problem: problem, Remedy: remedy}
}

const defaultPort = "22"

// An endpoint is a target's address in normal form.
type endpoint struct{ host, port string }

func (e endpoint) String() string { return net.JoinHostPort(e.host, e.port) }

func parseEndpoint(written string) (endpoint, error) {
	const remedy = `write HOST or HOST:PORT, such as "web-1.internal:22"`
	host, port, err := net.SplitHostPort(written)
	if err != nil {
		host, port = strings.Trim(written, "[]"), defaultPort
	}
	host = strings.ToLower(host)
	_, notIP := netip.ParseAddr(host)
	number, err := strconv.ParseUint(port, 10, 16)
	switch {
	case written == "":
		return endpoint{}, misconfigured("address", "missing", remedy)
	case strings.Contains(written, "@"):
		return endpoint{}, misconfigured("address", "the address holds a user", "move it to user")
	case host == "" || strings.Contains(written, "/") || notIP != nil && strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "":
		return endpoint{}, misconfigured("address", "not a plain name or address", remedy)
	case err != nil || number == 0:
		return endpoint{}, misconfigured("address", "the port is not a number from 1 to 65535", remedy)
	}
	return endpoint{host, strconv.FormatUint(number, 10)}, nil
}

// checkUser refuses a comma, at which Vault would split the name into two principals.
func checkUser(user string) error {
	const remedy = `give the account to log in as, such as "deploy"`
	switch {
	case user == "":
		return misconfigured("user", "missing", remedy)
	case strings.ContainsFunc(user, func(r rune) bool { return r == ',' || r == ' ' || !unicode.IsPrint(r) }):
		return misconfigured("user", "the name holds a comma, a space or an invisible character", remedy)
	}
	return nil
}
