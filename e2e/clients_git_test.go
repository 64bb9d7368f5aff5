package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/internal/testtools"
)

const gitRules = `
allow contains "fetches" if input.arguments.path in {"/app.git/info/refs", "/app.git/git-upload-pack"}
allow contains "pushes" if input.arguments.git
deny contains "that repository is closed" if input.arguments.segments[0] == "secrets.git"
deny contains "branches are never deleted" if regex.match("^0+$", input.arguments.git.refs[_].new)
ask contains {"reason": "main is protected"} if input.arguments.git.refs[_].name == "refs/heads/main"
summary := sprintf("%s from %s to %s", [u.name, u.old, u.new]) if u := input.arguments.git.refs[0]`

func TestGitClonesAndPushes(t *testing.T) {
	t.Parallel()
	program := testtools.Program(t, "git")
	s := newClientStage(t, deadEnd(t, "https", "localhost"))
	s.env = append(s.env, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0")
	check(t, os.WriteFile(filepath.Join(s.home, ".gitconfig"), []byte("[user]\nname = Bot\nemail = bot@example.com\n[init]\ndefaultBranch = main\n"), 0o600))
	git := func(dir string, args ...string) []string { return append([]string{program, "-C", dir}, args...) }
	local := func(dir string, args ...string) string {
		return strings.TrimSpace(s.direct(git(dir, args...)...).succeeds())
	}
	commit := func(dir string, size int) string {
		noise := make([]byte, size)
		_, _ = rand.Read(noise)
		check(t, os.WriteFile(filepath.Join(s.home, dir, "noise"), noise, 0o600))
		local(dir, "add", ".")
		local(dir, "commit", "-m", "Change the noise")
		return local(dir, "rev-parse", "HEAD")
	}
	local(".", "init", "seed")
	first := commit("seed", 100)
	local(".", "clone", "--bare", "seed", "app.git")
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Stderr: t.Output(), Env: append(s.env, "GIT_PROJECT_ROOT="+s.home, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=bot")}
	s.Target.Handle(func(w http.ResponseWriter, r *http.Request) {
		calls := s.Target.Calls()
		r.Body = io.NopCloser(strings.NewReader(calls[len(calls)-1].Body))
		backend.ServeHTTP(w, r)
	})
	s.SetRules(gitRules)
	s.Start()

	s.run(git(".", "clone", s.public+"/app.git", "work")...).succeeds()
	equal(t, "the clone", local("work", "rev-parse", "HEAD"), first)
	s.run(git(".", "clone", s.public+"/secrets.git")...).fails("that repository is closed")

	// Beyond a megabyte, git sends an empty push first and the real one in chunks.
	second := commit("work", 1200<<10)
	s.run(git("work", "push", "origin", "HEAD:refs/heads/topic")...).succeeds("[new branch]")
	equal(t, "topic", local("app.git", "rev-parse", "topic"), second)

	push := s.run(git("work", "push", "origin", "main")...)
	action := s.held()
	harness.Contains(t, string(action.Document), fmt.Sprintf("refs/heads/main from %s to %s", first, second))
	harness.Contains(t, fmt.Sprint(action.Card.Fields), "refs/heads/main", first, second)
	equal(t, "main before the approval", local("app.git", "rev-parse", "main"), first)
	s.approve(action)
	push.succeeds("main -> main")
	equal(t, "main", local("app.git", "rev-parse", "main"), second)

	third := commit("work", 100)
	s.waiting("0s", git("work", "push", "origin", "main")...).fails("pending")
	s.approve(s.held())
	equal(t, "main while git is away", local("app.git", "rev-parse", "main"), second)
	s.run(git("work", "push", "origin", "main")...).succeeds("main -> main")
	equal(t, "main", local("app.git", "rev-parse", "main"), third)

	s.run(git("work", "push", "origin", ":topic")...).fails("branches are never deleted")
	equal(t, "topic", local("app.git", "rev-parse", "topic"), second)
	s.sent(http.MethodDelete, 0)
}
