package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/internal/textfile"
)

// Redis says how to reach a shared ledger.
type Redis struct {
	// Addresses are the server, the sentinels or the cluster's seeds.
	Addresses      []string
	SentinelMaster string
	Cluster        bool
	DB             int

	Username, SentinelUsername string
	Password, SentinelPassword Secret
	TLS                        *tls.Config
	// Replicas is how many must acknowledge each write.
	Replicas int
}

// Audit says where claims go.
type Audit struct {
	// Archive is an absolute path, or "" on an instance that archives nothing.
	Archive string
	// Backlog is how many claims the ledger may hold, or 0 for any number.
	Backlog int
}

const defaultBacklog = 2_000_000

func readAudit(v value, shared bool) Audit {
	s := v.section()
	defer s.close()
	a := Audit{Archive: s.key("archive").file(), Backlog: s.key("backlog").count()}
	if shared {
		a.Backlog = cmp.Or(a.Backlog, defaultBacklog)
	}
	return a
}

func readLedger(v value) *Redis {
	if v.node != nil && v.node.Kind == yaml.ScalarNode {
		return new(v.redisURL())
	}
	return optional(v, func(s *section) Redis {
		var r Redis
		server, sentinel, cluster := s.key("url"), s.key("sentinel"), s.key("cluster")
		switch {
		case server.node != nil && sentinel.node == nil && cluster.node == nil:
			r = server.redisURL()
		case server.node == nil && sentinel.node != nil && cluster.node == nil:
			r = readSentinel(sentinel)
		case server.node == nil && sentinel.node == nil && cluster.node != nil:
			r = Redis{Cluster: true, Addresses: cluster.hostPorts()}
		default:
			s.fault("needs exactly one of url, sentinel and cluster")
		}
		r.Username, r.Password = cmp.Or(s.key("username").text(), r.Username), s.key("password").password()
		if replicas := s.key("replicas"); replicas.node != nil {
			if r.Replicas = 0; replicas.node.Value != "0" {
				r.Replicas = replicas.count()
			}
		}
		readRedisTLS(s, &r)
		return r
	})
}

func (v value) redisURL() Redis {
	text := v.text()
	if path, unix := strings.CutPrefix(text, "unix:"); unix {
		return Redis{Addresses: []string{"unix:" + v.resolvePath(strings.TrimPrefix(path, "//"))}}
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "" {
		if text != "" {
			v.fault("must be redis://HOST:PORT/DB, rediss:// for TLS, or unix:PATH; remove the key to use the embedded ledger")
		}
		return Redis{}
	}
	if _, given := u.User.Password(); given {
		v.fault(`holds a password; write ledger: {url: "redis://HOST:PORT", password: "env:NAME"}`)
	}
	r := Redis{Addresses: []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379"))}, Username: u.User.Username()}
	if db := strings.Trim(u.Path, "/"); db != "" {
		if r.DB, err = strconv.Atoi(db); err != nil || r.DB < 0 {
			v.fault("the path must be a database's number, such as /0")
		}
	}
	if u.Scheme == "rediss" {
		r.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	return r
}

func readSentinel(v value) Redis {
	s := v.section()
	defer s.close()
	return Redis{
		SentinelMaster:   s.need("master", "give the name under which the sentinels know the master").text(),
		Addresses:        s.need("addresses", "list the sentinels as [HOST:PORT, ...]").hostPorts(),
		SentinelUsername: s.key("username").text(),
		SentinelPassword: s.key("password").password(),
		// A failover must find every consumed approval on the new master.
		Replicas: 1,
	}
}

func (v value) hostPorts() []string {
	if v.node != nil && v.empty() {
		v.fault("is empty; list at least one HOST:PORT")
	}
	var addresses []string
	for _, item := range v.items() {
		text := item.text()
		if host, port, err := net.SplitHostPort(text); text != "" && (err != nil || host == "" || port == "") {
			item.fault("must be HOST:PORT")
		}
		addresses = append(addresses, text)
	}
	return addresses
}

func (v value) password() Secret {
	ref := v.credential()
	return Secret{ref, new(v.read(ref))}
}

func readRedisTLS(s *section, r *Redis) {
	on, ca, cert, key := s.key("tls"), s.key("ca"), s.key("cert"), s.key("key")
	implied := r.TLS != nil || ca.node != nil || cert.node != nil || key.node != nil
	if asked := on.boolean(); !asked && !implied {
		return
	} else if !asked && on.node != nil {
		on.fault("is false, but the other settings need TLS; remove one or the other")
	}
	r.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	if pem := ca.fileText(); pem != nil {
		if r.TLS.RootCAs = x509.NewCertPool(); !r.TLS.RootCAs.AppendCertsFromPEM(pem) {
			ca.fault("holds no certificate; give a PEM file")
		}
	}
	if (cert.node == nil) != (key.node == nil) {
		s.fault("cert and key go together; give both for a client certificate, or neither")
	}
	if certPEM, keyPEM := cert.fileText(), key.read(key.reference()); certPEM != nil && keyPEM != "" {
		pair, err := tls.X509KeyPair(certPEM, []byte(keyPEM))
		if err != nil {
			cert.fault("%v; give the PEM certificate that goes with the key", err)
		}
		r.TLS.Certificates = []tls.Certificate{pair}
	}
}

// fileText returns the text of the file that v names, or nil if that is not to be had.
func (v value) fileText() []byte {
	path := v.ca()
	if path == "" || !v.p.follow {
		return nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		v.fault("%v; correct the path, which starts at this file's folder", err)
		return nil
	}
	return append([]byte{}, text...)
}
