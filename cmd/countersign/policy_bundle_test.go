package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
)

func TestSidecarFollowsBundlesBuiltByOPA(t *testing.T) {
	opa, s := testtools.Program(t, "opa"), idleSite(t)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	must(t, err)
	s.write("sign.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	s.write("sign.pub.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
	publish := func(flags ...string) {
		s.launch(s.prepare(opa, append([]string{"build", "--bundle", "policy", "--output", "new.tar.gz"}, flags...)...)).exits(exitOK)
		must(t, os.Rename(filepath.Join(s.dir, "new.tar.gz"), filepath.Join(s.dir, "bundle.tar.gz")))
	}
	folderID := func() string { return find(t, `sha256:\w+`, s.run(exitOK, "policy", "check", "policy").stdout) }
	refund := func(want exitCode) {
		s.run(want, "propose", "payments", "POST", "/v1/refunds", "-d", smallRefund, "--wait", "0")
	}

	s.launch(s.prepare(opa, "fmt", "--write", "policy")).exits(exitOK)
	publish("--revision", "1", "--signing-key", "sign.pem")
	s.edit("countersign.yaml", "policy: ./policy", `policy: {bundle: bundle.tar.gz, key: "file:sign.pub.pem", every: 20ms}`).serve()
	contains(t, s.sidecar.stderr.String(), folderID())

	s.edit(starterPolicy, "amount <= 5000", "amount <= 50")
	publish("--revision", "2")
	s.sidecar.await(s.sidecar.stderr, "it is not signed")
	s.edit("countersign.yaml", "every: 20ms", "every: 30ms").sidecar.signal(syscall.SIGHUP).await(s.sidecar.stderr, "changed=policy.every")
	refund(exitOK)
	publish("--revision", "2", "--signing-key", "sign.pem")
	s.sidecar.await(s.sidecar.stderr, folderID())
	s.stop()

	must(t, os.Remove(filepath.Join(s.dir, "bundle.tar.gz")))
	s.serve()
	refund(exitWaiting)
}
