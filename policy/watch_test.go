package policy

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const (
	firstRules  = header + `allow contains "one"`
	secondRules = header + `allow contains "two"`
	broken      = "broken"
)

// watch starts Watch, and returns a function that lets it poll some times and
// checks what it reported: each policy's reason, or broken.
func watch(t *testing.T, dir string) (expect func(polls int, want ...string)) {
	reports := make(chan string, 100)
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go Watch(ctx, dir, mustLoad(t, dir), func(p *Policy, err error) {
		if err != nil {
			reports <- broken
			return
		}
		// Not Decide, whose goroutines are shared with the tests outside this bubble.
		found, err := p.answer(ctx, p.decision, draft(`{}`))
		if err != nil {
			t.Error(err)
			return
		}
		reports <- found.allows[0]
	})
	return func(polls int, want ...string) {
		t.Helper()
		time.Sleep(time.Duration(polls) * pollInterval)
		synctest.Wait()
		var got []string
		for len(reports) > 0 {
			got = append(got, <-reports)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("reported %q, want %q", got, want)
		}
	}
}

func TestWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := write(t, t.TempDir(), files{"p.rego": firstRules})
		save := func(text string) { write(t, dir, files{"p.rego": text}) }
		expect := watch(t, dir)
		expect(50)

		save(firstRules)
		write(t, dir, files{"p_test.rego": "?", ".p.rego.swp": "?"})
		expect(50)

		save("")
		expect(1)
		save(header)
		expect(1)
		save(secondRules)
		expect(1)
		expect(1, "two")

		save(header + "allow :=")
		expect(50, broken)
		save(header + "denny := 1")
		expect(50, broken)
		save(secondRules)
		expect(2, "two")

		check(t, os.RemoveAll(dir))
		expect(50, broken)
		save(firstRules)
		expect(2, "one")
	})
}

func TestWatchSeesAnEditThatKeepsSizeAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		save := func(text string) {
			write(t, dir, files{"p.rego": text})
			check(t, os.Chtimes(filepath.Join(dir, "p.rego"), time.Unix(1, 0), time.Unix(1, 0)))
		}
		save(firstRules)
		expect := watch(t, dir)
		expect(3)
		save(secondRules)
		expect(pollsPerRead+2, "two")
	})
}

func TestWatchFollowsAConfigMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := write(t, t.TempDir(), files{"..v1/sub/p.rego": firstRules, "..v1/q.rego": header})
		check(t, os.Symlink("..v1", filepath.Join(dir, "..data")))
		check(t, os.Symlink("..data/sub", filepath.Join(dir, "sub")))
		check(t, os.Symlink("..data/q.rego", filepath.Join(dir, "q.rego")))
		if mustLoad(t, dir).ID() != mustLoad(t, filepath.Join(dir, "..v1")).ID() {
			t.Error("the mount has another id than its content")
		}
		expect := watch(t, dir)
		expect(3)

		write(t, dir, files{"..v2/sub/p.rego": secondRules, "..v2/q.rego": header})
		check(t, os.Symlink("..v2", filepath.Join(dir, "..data_tmp")))
		check(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
		expect(2, "two")
	})
}
