package config_test

import (
	"path/filepath"
	"testing"

	"github.com/countersign-dev/countersign/sidecar/config"
)

const withOIDC = "console: {oidc: {issuer: https://id.test, client_id: a, client_secret: env:BOT_TOKEN}}\n"

func TestConsoleFaults(t *testing.T) {
	const people = "name: a\ngroups: {default: {members: [a]}}\npeople:\n"
	for _, url := range []string{"http://a.test", "https://a.test/path", "https://u@a.test", "https://a.test?", "a.test"} {
		refused(t, minimal+"public_url: "+url, `4: public_url: must be https://HOST…`)
	}
	refused(t, minimal+withOIDC, `1: public_url: missing; …`)
	refused(t, minimal+"console: {oidc: {issuer: http://id.test, client_id: a, client_secret: env:BOT_TOKEN}}\npublic_url: https://a.test", `4: console.oidc.issuer: must be an https:// URL…`)
	refused(t, people+"  a: {email: a@a.test}\n  b: {email: A@a.test}", `5: people.b.email: a has this too; …`)
	refused(t, people+"  a: {email: a@a.test, subject: x}", `4: people.a.subject: give email or subject, not both; …`)
	refused(t, people+"  a: {email: a}", `4: people.a.email: "a" is not an email address; …`)
}

func TestAnEmailSignsInOnlyWithAProvider(t *testing.T) {
	const text = "name: a\npublic_url: https://A.test/\ngroups: {default: {members: [a]}}\npeople: {a: {email: a@a.test}}\n"
	for added, want := range map[string]bool{"": false, withOIDC: true} {
		c := must(config.Load(filepath.Join(save(t, text+added), "c.yaml")))
		equal(t, "signs in", c.SignsIn(c.People["a"]), want)
		equal(t, "the console", config.ConsoleURL(c.PublicURL, c.Admin), "https://a.test/console/")
	}
}
