package sshexec

import (
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/executors/internal/sshreq"
	"github.com/countersign-dev/countersign/internal/testtools/sshtest"
	"github.com/countersign-dev/countersign/internal/testtools/vaulttest"
)

func TestACertificateRunsOnlyItsCommand(t *testing.T) {
	t.Parallel()
	c, s, _ := withVault(t, sshtest.Options{})
	l := must(c.connect(nil, "echo", "approved")).(*link)
	l.Release()
	s.AwaitLog("ID " + string(digest))
	equal(t, "the commands started by connecting", s.Commands(), 0)

	holder := must(ssh.Dial("tcp", s.Address, &ssh.ClientConfig{
		User: s.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(l.credential.signer)}, HostKeyCallback: l.request.target.pin.check,
	}))
	defer holder.Close()
	for name, start := range map[string]func(*ssh.Session) error{
		"another command": func(session *ssh.Session) error { return session.Start("touch " + s.Path("other")) },
		"a shell":         (*ssh.Session).Shell,
		"sftp":            func(session *ssh.Session) error { return session.RequestSubsystem("sftp") },
	} {
		session := must(holder.NewSession())
		session.Stdin = strings.NewReader("echo from stdin\n")
		stdout := must(session.StdoutPipe())
		if err := start(session); err != nil {
			t.Fatalf("asking for %s: %v", name, err)
		}
		equal(t, "the output of "+name, string(must(io.ReadAll(stdout))), "approved\n")
	}

	session := must(holder.NewSession())
	equal(t, "a pty is refused", session.RequestPty("xterm", 24, 80, nil) != nil, true)
	_, err := holder.Dial("tcp", s.Address)
	contains(t, err.Error(), "administratively prohibited")
	_, err = holder.ListenTCP(&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	contains(t, err.Error(), "denied")
}

func TestArgumentsArriveExactly(t *testing.T) {
	t.Parallel()
	c, s, v := withVault(t, sshtest.Options{})
	equal(t, "the output", c.stdout("printf", "%s\n", "a b; echo x", "", "it's"), "a b; echo x\n\nit's\n")

	random := rand.New(rand.NewPCG(5, 6))
	const rounds = 30
	for range rounds {
		words := append(sshtest.Words(random), sshtest.Words(random)...)
		words = append(words, "end")
		equal(t, "the arguments", c.stdout(append([]string{"printf", `%s\0`}, words...)...), strings.Join(words, "\x00")+"\x00")
	}
	longest := strings.Repeat("x", sshreq.LongestCommand-len("exec env echo "))
	equal(t, "the longest command's output", c.stdout("echo", longest), longest+"\n")
	equal(t, "the commands started", s.Commands(), rounds+2)
	equal(t, "the certificates signed", v.Asked(sshtest.SignPath), rounds+2)

	// As a builtin of bash, test would run what is in the subscript.
	equal(t, "what test says", *c.run(nil, "test", "-v", "a[$(echo ran >"+s.Path("ran")+")]").ExitCode, 2)
	equal(t, "what the subscript wrote", s.Read("ran"), "")
	equal(t, "sshd's own command", *c.run(nil, "internal-sftp").ExitCode, 127)
}

func TestVaultIsAskedOnlyForThePinnedHost(t *testing.T) {
	t.Parallel()
	key := sshtest.NewKey(t, ssh.KeyAlgoED25519)
	c, s, v := withVault(t, sshtest.Options{HostKeys: []sshtest.Key{key}})
	for _, keyType := range []string{ssh.KeyAlgoED25519, ssh.KeyAlgoRSA} {
		c.HostKeys = []string{sshtest.NewKey(t, keyType).Public}
		c.refuses("is not the pinned host", "offered the key ssh-ed25519 "+ssh.FingerprintSHA256(key.PublicKey()))
	}
	equal(t, "the certificates signed", v.Asked(sshtest.SignPath), 0)

	c.HostKeys = []string{key.Public}
	sshtest.SetRole(t, v, vaulttest.Data{"default_extensions": vaulttest.Data{"permit-pty": "", "permit-port-forwarding": ""}})
	c.refuses("it also grants permit-port-forwarding, permit-pty; remove default_extensions")
	sshtest.SetRole(t, v, vaulttest.Data{"allow_user_key_ids": false})
	c.refuses("allow_user_key_ids=true")
	equal(t, "a login was tried", strings.Contains(s.Log(), "publickey"), false)

	sshtest.SetRole(t, v, nil)
	stranger := sshtest.Start(t, sshtest.Options{HostKeys: []sshtest.Key{key}})
	c.Address = stranger.Address
	c.refuses("refused the login", "TrustedUserCAKeys has the CA SHA256:")
	v.Seal()
	c.refuses("sealed")
}

func TestAHostIsNotDialledWhileVaultIsAway(t *testing.T) {
	t.Parallel()
	c, s, v := withVault(t, sshtest.Options{})
	request := must(must(New(c.Config, limits, time.Minute, c.secrets)).Prepare([]byte(`{"argv":["true"]}`)))
	v.Seal()
	for range 5 {
		_, err := request.Connect(t.Context(), protocol.Approved{Digest: digest})
		fails(t, err, protocol.ErrNotSent, "sealed")
	}
	v.Unseal()
	link := must(request.Connect(t.Context(), protocol.Approved{Digest: digest}))
	equal(t, "the ending", must(link.Send(c.permit())).Capture(0).Summary, "exit 0")
	equal(t, "connections", strings.Count(s.Log(), "Connection from"), 2)
}

func TestTheDoctorIsGivenACheckOfAStoredKey(t *testing.T) {
	key := sshtest.NewKey(t, ssh.KeyAlgoED25519)
	check := must(newAuthenticator(Auth{Key: ref("vault:secret/web#key")}, new(secret.Store))).Secrets()[0].Check
	equal(t, "the private key passes, and the public one", []bool{check(key.Private) == nil, check(key.Public) == nil}, []bool{true, false})
}

func TestAKeyFromKV(t *testing.T) {
	t.Parallel()
	key := sshtest.NewKey(t, ssh.KeyAlgoRSA)
	c, _, v := withVault(t, sshtest.Options{AuthorizedKey: key.Public})
	c.Auth = Auth{Key: ref("vault:secret/web#key")}
	old := sshtest.NewKey(t, ssh.KeyAlgoED25519)
	v.Put("secret/web", vaulttest.Data{"key": old.Private})
	c.refuses("add the key " + ssh.FingerprintSHA256(old.PublicKey()))
	v.Put("secret/web", vaulttest.Data{"key": key.Private})
	equal(t, "the output", c.stdout("echo", "in"), "in\n")
}

func TestFlawsOfACertificate(t *testing.T) {
	key, other, now := sshtest.NewKey(t, ssh.KeyAlgoED25519).PublicKey(), sshtest.NewKey(t, ssh.KeyAlgoED25519).PublicKey(), time.Now()
	p := purpose{user: "deploy", command: "exec id", digest: digest}
	for want, edit := range map[string]func(*ssh.Certificate){
		"":                       func(c *ssh.Certificate) { c.CriticalOptions["source-address"] = "127.0.0.1" },
		"the key that was sent":  func(c *ssh.Certificate) { c.Key = other },
		"not a user certificate": func(c *ssh.Certificate) { c.CertType = ssh.HostCert },
		"force-command":          func(c *ssh.Certificate) { c.CriticalOptions = nil },
		"key id":                 func(c *ssh.Certificate) { c.KeyId = "vault-token" },
		"deploy alone":           func(c *ssh.Certificate) { c.ValidPrincipals = []string{"deploy", "root"} },
		"allowed_users":          func(c *ssh.Certificate) { c.ValidPrincipals = nil },
		"permit-user-rc":         func(c *ssh.Certificate) { c.Extensions = map[string]string{"permit-user-rc": ""} },
		"lasts longer":           func(c *ssh.Certificate) { c.ValidBefore = ssh.CertTimeInfinity },
	} {
		c := &ssh.Certificate{Key: key, CertType: ssh.UserCert, KeyId: string(digest), ValidPrincipals: []string{p.user}, ValidBefore: uint64(now.Unix() + 60)}
		c.CriticalOptions = map[string]string{"force-command": p.command}
		edit(c)
		if got := flawOf(c, key, p, now); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	contains(t, flawOf(nil, key, p, now), "not a user certificate")
}

func BenchmarkAction(b *testing.B) {
	key := sshtest.NewKey(b, ssh.KeyAlgoED25519)
	certified, _, _ := withVault(b, sshtest.Options{AuthorizedKey: key.Public})
	static := certified
	static.Auth = Auth{Key: inFile(b, key.Private)}
	for _, c := range []struct {
		name string
		client
		stdin []byte
	}{{"certificate", certified, nil}, {"key", static, nil}, {"certificate-10MiB", certified, make([]byte, 10<<20)}} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				equal(b, "the summary", must(c.try(c.stdin, "wc", "-c")).Summary, "exit 0")
			}
		})
	}
}
