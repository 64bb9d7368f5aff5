// Package sshtest runs a real OpenSSH sshd for one test.
//   - It listens on loopback, and lets in only the user who runs the test.
//   - Its config, keys and log are its own: it uses nothing in /etc/ssh or ~/.ssh.
//   - It is ended by its process id when the test ends.
package sshtest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/internal/testtools"
)

// patience only turns a hang into a failure.
const patience = time.Minute

// A Key is a key pair, also as it is written in files.
type Key struct {
	ssh.Signer
	Raw crypto.Signer
	// Private is in OpenSSH's format, and Public as in a .pub file.
	Private, Public string
}

// NewKey makes a key of the type [ssh.KeyAlgoED25519], [ssh.KeyAlgoECDSA256] or [ssh.KeyAlgoRSA].
func NewKey(t testing.TB, keyType string) Key {
	t.Helper()
	var raw crypto.Signer
	err := fmt.Errorf("no key of the type %q can be made", keyType)
	switch keyType {
	case ssh.KeyAlgoED25519:
		_, raw, err = ed25519.GenerateKey(nil)
	case ssh.KeyAlgoECDSA256:
		raw, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case ssh.KeyAlgoRSA:
		raw, err = rsa.GenerateKey(rand.Reader, 2048)
	}
	check(t, err)
	signer, err := ssh.NewSignerFromSigner(raw)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(raw, "")
	check(t, err)
	return Key{signer, raw, string(pem.EncodeToMemory(block)), line(signer.PublicKey())}
}

func line(key ssh.PublicKey) string { return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) }

// Options say whom the server trusts, and how it proves itself.
type Options struct {
	// UserCA and AuthorizedKey are public keys, or "".
	UserCA, AuthorizedKey string
	// HostKeys default to a new Ed25519 key.
	HostKeys []Key
	// HostCertificate, if set, is for one of them.
	HostCertificate *ssh.Certificate
}

// A Server is a running sshd.
type Server struct {
	Address, User string
	// HostKey is the first of its public keys.
	HostKey string

	t   testing.TB
	dir string
}

// SHLVL keeps bash from reading a .bashrc, and HOME any shell from reading the user's own files.
const config = `ListenAddress %[1]s
AllowUsers %[2]s
AuthorizedKeysFile "%[3]s/authorized_keys"
TrustedUserCAKeys "%[3]s/user_ca"
SetEnv "HOME=%[3]s" SHLVL=1
AuthenticationMethods publickey
PermitRootLogin prohibit-password
PermitUserRC no
StrictModes no
PidFile none
MaxStartups 100
LogLevel VERBOSE
ExposeAuthInfo yes
Subsystem sftp internal-sftp
`

// Start returns a server that is ready.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	sshd := testtools.SSHD(t)
	account, err := user.Current()
	check(t, err)
	if len(o.HostKeys) == 0 {
		o.HostKeys = []Key{NewKey(t, ssh.KeyAlgoED25519)}
	}
	s := &Server{Address: testtools.FreeAddress(t), User: account.Username, HostKey: o.HostKeys[0].Public, t: t, dir: t.TempDir()}
	s.write("user_ca", o.UserCA)
	s.write("authorized_keys", o.AuthorizedKey)
	args := []string{"-D", "-E", s.write("log", ""), "-f", s.write("sshd_config", fmt.Sprintf(config, s.Address, s.User, s.dir))}
	for i, key := range o.HostKeys {
		args = append(args, "-h", s.write(fmt.Sprint("host_key_", i), key.Private))
	}
	if o.HostCertificate != nil {
		args = append(args, "-c", s.write("host_certificate", line(o.HostCertificate)))
	}
	// Newer versions lock out an address that fails often, and older ones refuse the option.
	if lenient := "-oPerSourcePenalties=no"; exec.Command(sshd, append(args, "-t", lenient)...).Run() == nil {
		args = append(args, lenient)
	}
	s.write("log", "")
	server := exec.Command(sshd, args...)
	server.SysProcAttr = testtools.DieWithParent()
	check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		if t.Failed() {
			log := s.Log()
			t.Logf("the end of sshd's log:\n%s", log[max(0, len(log)-3000):])
		}
	})
	s.AwaitLog("Server listening on")
	return s
}

// Path returns the place of a file that commands may write, and that the test's end removes.
func (s *Server) Path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) write(name, text string) string {
	s.t.Helper()
	check(s.t, os.WriteFile(s.Path(name), []byte(text+"\n"), 0o600))
	return s.Path(name)
}

// Read returns a file of [Server.Path], or "" if there is none.
func (s *Server) Read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(s.Path(name))
	if !os.IsNotExist(err) {
		check(s.t, err)
	}
	return string(text)
}

// Log returns what sshd has logged so far.
func (s *Server) Log() string { return s.Read("log") }

// AwaitLog waits until the log contains part.
func (s *Server) AwaitLog(part string) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !strings.Contains(s.Log(), part); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("sshd never logged %q", part)
		}
	}
}

// Commands returns how many commands and shells sshd has started.
func (s *Server) Commands() int { return strings.Count(s.Log(), "Starting session:") }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
