package sshexec

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/scrub"
	"github.com/countersign-dev/countersign/internal/testtools/sshtest"
)

func plain(t *testing.T) (client, *sshtest.Server) {
	t.Parallel()
	return withKey(t, sshtest.NewKey(t, ssh.KeyAlgoED25519), sshtest.Options{})
}

func TestResults(t *testing.T) {
	c, _ := plain(t)
	for script, want := range map[string][2]string{
		`cat`:                            {"exit 0", `{"exit_code":0,"stdout":"in","stderr":""}`},
		`echo out; echo err >&2; exit 7`: {"exit 7", `{"exit_code":7,"stdout":"out\n","stderr":"err\n"}`},
		`printf '\377' | tee /dev/fd/2`:  {"exit 0", `{"exit_code":0,"stdout_base64":"/w==","stderr_base64":"/w=="}`},
		`echo last; kill -KILL $$`:       {"signal KILL", `{"signal":"KILL","stdout":"last\n","stderr":""}`},
	} {
		captured := must(c.try([]byte("in"), "sh", "-c", script))
		equal(t, script, [2]string{captured.Summary, string(captured.JSON)}, want)
	}
	equal(t, "the code for no such program", *c.run(nil, "no-such-program").ExitCode, 127)
	equal(t, "what cat reads with no stdin", c.stdout("cat"), "")
}

func TestLargeStreams(t *testing.T) {
	c, s := plain(t)
	stdin := bytes.Repeat([]byte("表"), limits.Payload/3)
	got := c.run(stdin, "sh", "-c", `tee "$0"; echo done >&2`, s.Path("copy"))
	equal(t, "all of stdin arrived", s.Read("copy") == string(stdin), true)
	equal(t, "the result", got, stored{
		ExitCode: new(uint32(0)), Stdout: new(string(stdin[:(limits.Result-5)/3*3])), Stderr: new("done\n"), Truncated: true,
	})
	got = c.run(stdin, "tee", "/dev/fd/2")
	equal(t, "each stream's share", []int{len(*got.Stdout) / 10, len(*got.Stderr) / 10}, []int{limits.Result / 20, limits.Result / 20})
	equal(t, "the code of a command that reads nothing", *c.run(stdin, "true").ExitCode, 0)
}

func TestALostExitStatusIsUnknown(t *testing.T) {
	c, s := plain(t)
	// The command's parent is the sshd process that serves this one session.
	_, err := c.try(nil, "sh", "-c", `echo ran >> "$0"; kill -KILL $PPID`, s.Path("runs"))
	fails(t, err, protocol.ErrUnknown, "no exit status", "may still be running")
	equal(t, "the runs", s.Read("runs"), "ran\n")
}

func TestNothingIsSentAfterTheDeadline(t *testing.T) {
	c, s := plain(t)
	permit := c.permit()
	permit.SendBy = time.Now().Add(-time.Second)
	_, err := must(c.connect(nil, "true")).Send(permit)
	fails(t, err, protocol.ErrNotSent, "deadline")

	l := must(c.connect(nil, "true")).(*link)
	l.socket.Close()
	<-l.closed
	_, err = l.Send(c.permit())
	fails(t, err, protocol.ErrNotSent, "before the command was sent")
	equal(t, "the commands started", s.Commands(), 0)
}

func TestAStaticKeyIsScrubbedFromOutput(t *testing.T) {
	t.Parallel()
	key := sshtest.NewKey(t, ssh.KeyAlgoED25519)
	c, _ := withKey(t, key, sshtest.Options{})
	got := c.run(nil, "sh", "-c", `cat "$0"; echo "$1"; fold -w 7 "$0" >&2`, c.Auth.Key.Path(), key.Public)
	equal(t, "stdout", *got.Stdout, scrub.Marker+"\n"+key.Public+"\n")
	equal(t, "the markers in stderr", strings.Count(*got.Stderr, scrub.Marker), 1)

	// A piece across the limit is found, though its end is not kept.
	seed := base64.StdEncoding.EncodeToString(key.Raw.(ed25519.PrivateKey).Seed())
	padding := strings.Repeat(".", limits.Result-len(scrub.Marker))
	equal(t, "the end of a cut result", (*c.run([]byte(padding+seed+padding), "cat").Stdout)[len(padding)-1:], "."+scrub.Marker)
}

func TestNoFormOfAKeySurvives(t *testing.T) {
	wrap := func(text string, width int, lineBreak string) string {
		return string(bytes.Join(slices.Collect(slices.Chunk([]byte(text), width)), []byte(lineBreak)))
	}
	for _, keyType := range keyTypes {
		key := sshtest.NewKey(t, keyType)
		r := newRedactor(strings.TrimSpace(key.Private), key.Raw)
		openSSH, _ := pem.Decode([]byte(key.Private))
		for _, der := range [][]byte{openSSH.Bytes, must(x509.MarshalPKCS8PrivateKey(key.Raw))} {
			body := base64.StdEncoding.EncodeToString(der)
			for _, lineBreak := range []string{"", "\n", "\r\n    ", `\n`, "\n> "} {
				for _, width := range []int{1, 13, 64} {
					left := strings.ReplaceAll(string(r.redact([]byte(wrap(body, width, lineBreak)))), lineBreak, "")
					for _, number := range secretNumbers(key.Raw) {
						at := (bytes.Index(der, number) + 2) / 3 * 4
						if at > 0 && strings.Contains(left, body[at:at+8]) || !strings.Contains(left, scrub.Marker) {
							t.Fatalf("%s, %d wide with %q: a secret number is left", keyType, width, lineBreak)
						}
					}
				}
			}
		}
		for _, format := range []string{"%x", "%X", "% X"} {
			equal(t, "a number as "+format, string(r.redact(fmt.Appendf(nil, format, secretNumbers(key.Raw)[0]))), scrub.Marker)
		}
		twice := wrap(base64.StdEncoding.EncodeToString([]byte(key.Private)), 76, "\n")
		equal(t, "only the armour is left of the file in base64", len(r.redact([]byte(twice))) < 120, true)
		equal(t, "the public key", string(r.redact([]byte(key.Public))), key.Public)
	}
}
