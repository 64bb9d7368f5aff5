package ledger

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

var quiet = slog.New(slog.DiscardHandler)

func openEmbedded(t *testing.T, dir string) (subject, *Embedded) {
	t.Helper()
	var passed atomic.Int64
	start := time.Now()
	e, err := OpenEmbedded(dir, func() time.Time { return start.Add(time.Duration(passed.Load())) }, quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return subject{e, t, func(d time.Duration) { passed.Add(int64(d)) }}, e
}

func TestEmbeddedKeepsTheContract(t *testing.T) {
	testContract(t, func(t *testing.T) subject {
		s, _ := openEmbedded(t, t.TempDir())
		return s
	})
}

func TestEmbeddedSurvivesARestart(t *testing.T) {
	dir := t.TempDir()
	s, before := openEmbedded(t, dir)
	s.must(func(b *Batch) { b.Put("k", []byte("v"), long); b.Insert("index", "m"); b.Append([]byte("one")) })
	s.Close()

	s, after := openEmbedded(t, dir)
	s.must(func(b *Batch) { b.Append([]byte("two")) })
	s.wantValue("k", "v")
	s.wantMembers("index", Span{Limit: 9}, "m")
	if log := s.log(); !slices.Equal(log, []string{"one", "two"}) {
		t.Errorf("log = %q", log)
	}
	if before.incarnation != after.incarnation {
		t.Error("a restart changed the incarnation")
	}
}

// birthTimeGrain is more than the kernel's tick.
const birthTimeGrain = 20 * time.Millisecond

func TestARestoredFolderIsAnotherIncarnation(t *testing.T) {
	dir, backup := filepath.Join(t.TempDir(), "ledger"), t.TempDir()
	s, original := openEmbedded(t, dir)
	s.Close()
	if err := os.CopyFS(backup, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	time.Sleep(birthTimeGrain)
	if err := os.CopyFS(dir, os.DirFS(backup)); err != nil {
		t.Fatal(err)
	}
	if _, restored := openEmbedded(t, dir); restored.incarnation == original.incarnation {
		t.Error("the copy passes for the original")
	}
}

func TestALiveBackupCopiedOverTheFolderIsAnotherIncarnation(t *testing.T) {
	dir, backup := t.TempDir(), t.TempDir()
	s, original := openEmbedded(t, dir)
	if err := os.CopyFS(backup, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	s.Close()
	if err := os.RemoveAll(filepath.Join(dir, "db")); err != nil {
		t.Fatal(err)
	}
	time.Sleep(birthTimeGrain)
	if out, err := exec.Command("cp", "-Rp", backup+"/.", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if _, restored := openEmbedded(t, dir); restored.incarnation == original.incarnation {
		t.Error("the copy passes for the original")
	}
}

func TestEmbeddedRefusesALaterFormat(t *testing.T) {
	dir := t.TempDir()
	_, e := openEmbedded(t, dir)
	if err := e.db.Set(formatKey, []byte("2"), pebble.Sync); err != nil {
		t.Fatal(err)
	}
	e.Close()
	if _, err := OpenEmbedded(dir, time.Now, quiet); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func TestExpiredKeysGiveTheirSpaceBack(t *testing.T) {
	s, e := openEmbedded(t, t.TempDir())
	for i := range 3 {
		s.must(func(b *Batch) {
			for j := range reapKeysAtOne {
				b.Put(fmt.Sprint(i, "/", j), []byte("v"), time.Second)
			}
		})
	}
	s.must(func(b *Batch) { b.Put("0/0", []byte("renewed"), long) })
	s.pass(3 * time.Minute)
	for e.reap() == reapPause {
	}
	var left []string
	err := e.scan([]byte{spaceEntry}, []byte{spaceEntry + 1}, (*pebble.Iterator).First, (*pebble.Iterator).Next, func(i *pebble.Iterator) bool {
		left = append(left, string(i.Key()[1:]))
		return true
	})
	if err != nil || !slices.Equal(left, []string{"0/0"}) {
		t.Errorf("%d keys are left on disk (%v), want only the renewed one", len(left), err)
	}
}
