package config

import "strings"

// A KeyPair is the absolute paths of a listener's certificate chain and its key.
// The files are read by whoever needs them, since they are renewed.
type KeyPair struct{ Cert, Key string }

func readTLS(v value, listen, admin *Address) {
	s := v.section()
	defer s.close()
	listen.TLS, admin.TLS = readKeyPair(s.key("listen"), *listen), readKeyPair(s.key("admin"), *admin)
}

func readKeyPair(v value, at Address) KeyPair {
	if v.node == nil {
		return KeyPair{}
	}
	if at.Network == "unix" {
		v.fault("this listener is a unix socket, which no network sees; remove this key, or listen on HOST:PORT")
	}
	// Unlike other sections an empty one is a fault: it would quietly mean plain HTTP.
	s := v.section()
	defer s.close()
	path := func(v value) string { return v.resolvePath(strings.TrimPrefix(v.text(), "file:")) }
	return KeyPair{
		Cert: path(s.need("cert", "give the path of the PEM certificate, followed by its chain")),
		Key:  path(s.need("key", "give the path of the certificate's PEM key")),
	}
}
