package config

import (
	"cmp"
	"net"
	"strconv"
	"strings"
)

// An Address holds the arguments of [net.Listen] and [net.Dial].
type Address struct {
	// Network is "tcp" or "unix".
	Network string
	// Addr is a host and port, or an absolute path.
	Addr string
	// TLS is zero for plain HTTP.
	TLS KeyPair
}

// Secure reports whether the listener speaks TLS.
func (a Address) Secure() bool { return a.TLS != KeyPair{} }

// String returns the address as a client takes it: in the config file's notation, or for TLS as a URL.
func (a Address) String() string {
	if a.Network == "unix" {
		return "unix:" + a.Addr
	}
	if a.Secure() {
		return "https://" + a.Addr
	}
	return a.Addr
}

func readListeners(listen, admin value) (forAgents, forPeople Address) {
	forAgents = cmp.Or(listen.address(), Address{Network: "tcp", Addr: "127.0.0.1:8470"})
	forPeople = cmp.Or(admin.address(), Address{Network: "tcp", Addr: "127.0.0.1:8471"})
	if forAgents.collides(forPeople) && !listen.faulty() && !admin.faulty() {
		written(admin, listen).fault("listen and admin are both on %s; give agents and people a listener each", forPeople)
	}
	return forAgents, forPeople
}

// written returns the first value if the file has it, else the second.
func written(first, second value) value {
	if first.node != nil {
		return first
	}
	return second
}

func (v value) address() Address {
	text := v.text()
	if text == "" {
		return Address{}
	}
	if path, ok := strings.CutPrefix(text, "unix:"); ok && strings.TrimSpace(path) != "" {
		return Address{Network: "unix", Addr: v.resolvePath(strings.TrimSpace(path))}
	}
	host, port, errSplit := net.SplitHostPort(text)
	number, errPort := strconv.ParseUint(port, 10, 16)
	if errSplit != nil || errPort != nil || strings.ContainsAny(host, "/ ") {
		v.fault("%q is not an address; write HOST:PORT, such as 127.0.0.1:8470, or unix:PATH", text)
		return Address{}
	}
	return Address{Network: "tcp", Addr: net.JoinHostPort(host, strconv.FormatUint(number, 10))}
}

// collides reports whether a and b could not both be listened on.
func (a Address) collides(b Address) bool {
	if a.Network != "tcp" || b.Network != "tcp" {
		return a == b
	}
	hostA, portA, _ := net.SplitHostPort(a.Addr)
	hostB, portB, _ := net.SplitHostPort(b.Addr)
	everywhere := func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
	// Port 0 asks the system for a free one.
	return portA == portB && portA != "0" && (bound(hostA) == bound(hostB) || everywhere(hostA) || everywhere(hostB))
}

// bound returns one spelling of the host that [net.Listen] takes, which for a name prefers IPv4.
func bound(host string) string {
	if ip := net.ParseIP(host); ip != nil {
		return ip.String()
	}
	if host = strings.ToLower(host); host == "localhost" {
		return "127.0.0.1"
	}
	return host
}
