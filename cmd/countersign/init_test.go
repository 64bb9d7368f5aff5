package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-dev/countersign/internal/testtools"
)

func TestFirstStepsAsInitPrintsThem(t *testing.T) {
	sh := newShell(t)
	printed := sh.run(exitOK, "init", "dana's sidecar", "--listen", testtools.FreeAddress(t), "--admin", testtools.FreeAddress(t), "--payments", testtools.FreeAddress(t)).stdout
	lines := regexp.MustCompile(`(?m)^  countersign .*$`).FindAllString(printed, -1)
	if len(lines) != 6 {
		t.Fatalf("want 6 commands in:\n%s", printed)
	}
	serve, api, read, refund, list := lines[0], lines[1], lines[2], lines[3], lines[4]

	sidecar, target := sh.typed(serve), sh.typed(api)
	sidecar.await(sidecar.stderr, "msg=ready")
	target.await(target.stderr, "listens on")
	equal(t, sh.typed(read).exits(exitOK).stdout, `{"available":2504200}`+"\n")

	held := sh.typed(refund).exits(exitWaiting)
	equal(t, held.stdout, "")
	id := find(t, idPattern, held.stderr)
	waiting := sh.typed(find(t, `countersign wait .*`, held.stderr))
	waiting.await(waiting.stderr, "pending; waiting")

	table := sh.typed(list).exits(exitOK).stdout
	contains(t, table, id, "pending", "my-agent", "Refund 90000 cents")
	show := strings.Replace(lines[5], "approve ID", "show "+id, 1)
	card := sh.typed(show).exits(exitOK).stdout
	contains(t, card, largeRefund, "ask by rule: large or full refund")
	approve := find(t, `countersign approve .*\n$`, card)
	contains(t, approve, "--digest "+find(t, `\b[0-9a-f]{12}\b`, table))
	contains(t, sh.typed(approve).exits(exitOK).stdout, "You approved action "+id)

	equal(t, waiting.exits(exitOK).stdout, `{"id":"re_1","charge":"ch_1","amount":90000}`+"\n")
	contains(t, sh.typed(show).exits(exitOK).stdout, "approve by me", "│ HTTP 201", `"id":"re_1"`)
	equal(t, target.signal(syscall.SIGINT).exits(exitOK).stdout,
		"GET /v1/balance (with the key) -> 200\nPOST /v1/refunds "+largeRefund+" (with the key) -> 201\n")
	contains(t, sidecar.signal(syscall.SIGTERM).exits(exitOK).stderr, "msg=stopped")
}

func TestInitKeepsSecretsPrivate(t *testing.T) {
	sh := newShell(t)
	out := sh.run(exitOK, "init", "--json", "--agent", "null", "--person", "007").stdout
	done := decode[initialised](t, out)
	secrets := map[string]bool{}
	for name, mode := range map[string]fs.FileMode{"tokens": 0o700, done.AgentToken: 0o600, done.PersonToken: 0o600, done.PaymentsKey: 0o600} {
		info, err := os.Stat(filepath.Join(sh.dir, name))
		must(t, err)
		equal(t, info.Mode().Perm(), mode)
		if !info.IsDir() {
			secrets[sh.read(name)] = true
			lacks(t, out+sh.read(done.Config), strings.TrimSpace(sh.read(name)))
		}
	}
	equal(t, len(secrets), 3)
	equal(t, sh.read(done.Ignore), "/tokens/\n/data/\n")
}

func TestInitWritesNothingIfAnythingIsInTheWay(t *testing.T) {
	for _, name := range []string{"countersign.yaml", "policy", "tokens", "data", ".gitignore"} {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			sh.write(name, "mine")
			contains(t, sh.run(exitRefused, "init").stderr, "error: nothing was written", name, "hint: ")
			equal(t, sh.read(name), "mine")
			equal(t, entries(t, sh.dir), 1)
		})
	}
}

func TestInitRefusesWhatWouldNotLoad(t *testing.T) {
	sh := newShell(t)
	contains(t, sh.run(exitRefused, "init", "--agent", "../bot").stderr, "not a valid name")
	contains(t, sh.run(exitRefused, "init", "--agent", "dana", "--person", "dana").stderr, "a person has this name too")
	contains(t, sh.run(exitRefused, "init", "--listen", "8470").stderr, "not an address")
	equal(t, entries(t, sh.dir), 0)
}

func TestInitTakesBackAPartialWrite(t *testing.T) {
	sh := newShell(t)
	tooLongForAFile := strings.Repeat("a", 300)
	contains(t, sh.run(exitError, "init", "--person", tooLongForAFile).stderr, "file name too long")
	equal(t, entries(t, sh.dir), 0)
}

func entries(t *testing.T, dir string) int {
	t.Helper()
	found, err := os.ReadDir(dir)
	must(t, err)
	return len(found)
}
