package wire_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

func FuzzAProxyUserNeedsNoEscape(f *testing.F) {
	for _, task := range []string{"", "ticket-1", "~", "a,wait=1h", "100%: @é"} {
		f.Add(task)
	}
	f.Fuzz(func(t *testing.T, task string) {
		user := wire.ProxyUser{Task: task, Wait: "1.5µs", Self: "[::1]:80"}
		name := user.String()
		if got, problem := wire.ParseProxyUser(name); problem != nil || got != user || url.User(name).String() != name {
			t.Errorf("%+v is written as %q and read as %+v, %v", user, name, got, problem)
		}
	})
}

func TestAMistypedProxyUserIsRefusedUnquoted(t *testing.T) {
	for _, name := range []string{"tsak=secret", "task=secret,task=b", "task=", "task=~secret!", "wait=secret", "wait=-1s", "task=a,secret"} {
		if _, problem := wire.ParseProxyUser(name); problem == nil || strings.Contains(problem.Detail, "secret") {
			t.Errorf("%q gives %v", name, problem)
		}
	}
}
