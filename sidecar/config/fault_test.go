package config_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/sidecar/config"
)

// refused asserts that text has exactly the faults wanted, in which … stands
// for any words, and that none of them holds a secret.
func refused(t *testing.T, text string, want ...string) {
	t.Helper()
	save(t, text)
	c, err := config.Load("c.yaml")
	if err == nil || c != nil {
		t.Fatalf("accepted:\n%s", text)
	}
	pattern := regexp.QuoteMeta("c.yaml:" + strings.Join(want, "\nc.yaml:"))
	if !regexp.MustCompile("^" + strings.ReplaceAll(pattern, "…", ".*") + "$").MatchString(err.Error()) {
		t.Errorf("got:\n%v\nwant:\n%s", err, strings.Join(want, "\n"))
	}
	if strings.Contains(err.Error(), secret) {
		t.Errorf("a secret is in: %v", err)
	}
}

func TestOneFault(t *testing.T) {
	const bot = "agents:\n  bot:\n    token: "
	const target = "targets:\n  a:\n    http:\n      url: https://a.test\n"
	for name, c := range map[string]struct{ added, want string }{
		"misspelt key":          {"targets:\n  payments:\n    htp: {}", `6: targets.payments.htp: unknown key; did you mean "http"?`},
		"misspelt required key": {"agents: {bot: {tokn: env:BOT_TOKEN}}", `4: agents.bot.tokn: unknown key; did you mean "token"?`},
		"unknown section":       {"plugins:", `4: plugins: unknown key; use one of: admin, agents, …`},
		"prefix on a query":     {target + "      auth: {query: {name: k, value: env:K, prefix: x}}", `8: targets.a.http.auth.query.prefix: unknown key; …`},
		"duplicate key":         {"name: other", `4: name: duplicate key; keep this one or the one on line 1`},
		"value for a section":   {"agents: {bot: hunter2}", `4: agents.bot: must hold keys and values; …`},
		"value for a list":      {"trusted_keys: file:old.pub.pem", `4: trusted_keys: must be a list; …`},
		"list for a value":      {"data: [a]", `4: data: must be a single value; …`},
		"merge of a value":      {"log: {<<: text}", `4: log: must hold keys and values; …`},
		"no value":              {"signing_key:", `4: signing_key: has no value; …`},
		"no space after colon":  {"agents: {bot: {token:hunter2}}", `4: agents.bot.token: put a space after the colon`},
		"bad name":              {`agents: {"my\nbot": {token: env:BOT_TOKEN}}`, `4: agents.my\nbot: "my\nbot" is not a valid name; …`},
		"dot segment as a name": {`targets: {"..": {http: {url: "https://a.test"}}}`, `4: targets...: ".." is not a valid name; …`},
		"home folder":           {"data: ~/data", `4: data: "~" is not expanded; …`},

		"curly label":     {target + "    labels: {env: “prod”}", `8: targets.a.labels.env: replace the curly quotes …`},
		"curly label key": {target + "    labels: {“env”: prod}", `8: targets.a.labels.“env”: replace the curly quotes …`},
		"invisible label": {target + "    labels: {env: prod\u00a0}", `8: targets.a.labels.env: holds a tab, a no-break space …`},
		"variable label":  {target + "    labels:\n      env: ${ENV}", `9: targets.a.labels.env: variables are not expanded; …`},
		"tagged label":    {target + "    labels: {env: !env STAGE}", `8: targets.a.labels.env: YAML tags are not supported; …`},

		"tab":                {"log:\n  level: info\n\tformat: json\ndata: x", `6: not valid YAML: …; indent with spaces, not tabs`},
		"curly syntax":       {"data: “a: b”", `4: not valid YAML: …; replace the curly quotes …`},
		"space in a ref":     {bot + "env: BOT_TOKEN", `6: not valid YAML: …; remove the space after the second colon, as in "env:NAME"`},
		"indentation":        {"log:\n    level: info\n  format: json\ndata: x", `6: not valid YAML: …; check the indentation…`},
		"open quote":         {"data: \"x\npolicy: y\n", `4: not valid YAML: …`},
		"open bracket":       {"log: {level: info\ndata: x\n", `4: not valid YAML: …`},
		"backslash":          {`data: "C:\Users\dana"`, `4: not valid YAML: …use single quotes`},
		"not UTF-8":          {"# caf\xe9 noir\ndata: x", `4: not valid YAML: …; save the file as UTF-8`},
		"second document":    {"---\nname: other", `4: a second YAML document starts here; …`},
		"secret as an alias": {bot + "*hunter2", `6: not valid YAML: unknown anchor referenced; …`},

		"literal token":      {bot + "hunter2-and-some-more", `6: agents.bot.token: a secret is given by reference: …`},
		"literal credential": {target + "      auth: {bearer: hunter2}", `8: targets.a.http.auth.bearer: a secret is given by reference: …`},
		"literal key":        {"signing_key: |\n  -----BEGIN PRIVATE KEY-----\n  hunter2", `4: signing_key: a secret is given by reference: …`},
		"unset credential":   {target + "      auth:\n        bearer: env:UNSET", `9: targets.a.http.auth.bearer: secret env:UNSET is not set…`},
		"mapping for a ref":  {bot + "{env: BOT_TOKEN}", `6: agents.bot.token: a reference is one word; …`},
		"no token":           {"agents:\n  bot:", `5: agents.bot.token: missing; …`},
		"unset variable":     {bot + "env:UNSET", `6: agents.bot.token: secret env:UNSET is not set or is empty; …`},
		"missing file":       {bot + "file:absent", `6: agents.bot.token: secret file:absent: open …; write the file…`},
		"short token":        {bot + "env:SHORT", `6: agents.bot.token: the token in env:SHORT is shorter than 16 characters; …`},
		"spaced token":       {bot + "env:SPACED", `6: agents.bot.token: the token in env:SPACED holds white space …`},
		"shared value":       {bot + "env:LIKE_DANA", `6: agents.bot.token: the same secret as people.dana.token (line 2); …`},
		"shared file":        {bot + "file:./dana.token", `6: agents.bot.token: the same secret as people.dana.token (line 2); …`},
		"agent's credential": {target + "      auth: {bearer: env:BOT_TOKEN}\n" + bot + "env:BOT_TOKEN", `8: targets.a.http.auth.bearer: the same secret as agents.bot.token (line 11); …`},
		"agent and person":   {"agents: {dana: {token: env:BOT_TOKEN}}", `4: agents.dana: a person has this name too; …`},
		"unknown owner":      {bot + "env:BOT_TOKEN\n    owner: Dana", `7: agents.bot.owner: "Dana" is not under people; did you mean "dana"?`},

		"public signing key":  {"signing_key: file:old.pub.pem", `4: signing_key: no PEM block …openssl genpkey…`},
		"private trusted key": {"trusted_keys: [{key: file:signing.pem, may: [approve]}]", `4: trusted_keys[0].key: no PEM block …-pubout…`},
		"no trust":            {"trusted_keys: [{key: file:old.pub.pem}]", `4: trusted_keys[0].may: missing; …`},
		"empty trust":         {"trusted_keys: [{key: file:old.pub.pem, may: []}]", `4: trusted_keys[0].may: is empty; …`},
		"unknown trust":       {"trusted_keys: [{key: file:old.pub.pem, may: [aprove]}]", `4: trusted_keys[0].may[0]: "aprove" is not a choice; did you mean "approve"?`},

		"port alone":       {"listen: 8470", `4: listen: "8470" is not an address; …`},
		"URL":              {"listen: http://127.0.0.1:8470", `4: listen: … is not an address; …`},
		"port too high":    {"admin: 127.0.0.1:70000", `4: admin: … is not an address; …`},
		"same as default":  {"listen: 127.0.0.1:8471", `4: listen: listen and admin are both on 127.0.0.1:8471; …`},
		"every interface":  {"admin: :8470", `4: admin: listen and admin are both on :8470; …`},
		"same unix socket": {"listen: unix:s\nadmin: unix:./s", `5: admin: listen and admin are both on unix:…`},

		"zero limit":      {"limits: {open_cards: 0}", `4: limits.open_cards: must be more than zero; …`},
		"negative size":   {"limits: {payload: -1MiB}", `4: limits.payload: must be more than zero; …`},
		"ambiguous unit":  {"limits: {payload: 10M}", `4: limits.payload: "10M" is not a size; …`},
		"huge size":       {"limits: {payload: 9999999999999GiB}", `4: limits.payload: … is not a size; …`},
		"fraction":        {"limits: {json_depth: 1.5}", `4: limits.json_depth: "1.5" is not a whole number; …`},
		"bare number":     {"times: {decide: 3600}", `4: times.decide: 3600 has no unit; write 3600s for seconds, or use m, h or d`},
		"zero time":       {"times: {run: 0}", `4: times.run: must be more than zero; …`},
		"negative days":   {"times: {keep: -1d}", `4: times.keep: must be more than zero; …`},
		"huge time":       {"times: {keep: 999999d}", `4: times.keep: "999999d" is not a duration; …`},
		"short keep":      {"times: {keep: 2h}", `4: times.keep: times.idempotency (24h0m0s) is longer than times.keep (2h0m0s); …`},
		"long wait":       {"times: {wait: 6m}", `4: times.wait: times.wait (6m0s) is longer than times.max_wait (5m0s); …`},
		"unknown level":   {"log: {level: verbose}", `4: log.level: "verbose" is not a choice; use one of: debug, error, info, warn`},
		"not a boolean":   {target + "      allow_plaintext: maybe", `8: targets.a.http.allow_plaintext: must be true or false`},
		"target's URL":    {"targets:\n  a.b:\n    http:\n      url: ftp://a.test", `7: targets.a.b.http.url: …; …`},
		"target's CA":     {target + "      ca: absent.pem", `8: targets.a.http.ca: …; …`},
		"target's no URL": {"targets:\n  a:\n    http: {allow_plaintext: true}", `6: targets.a.http.url: …; …`},
		"empty target":    {"targets:\n  a:", `5: targets.a…; …`},
	} {
		t.Run(name, func(t *testing.T) { refused(t, minimal+c.added, c.want) })
	}
}

func TestAFileWithoutSettings(t *testing.T) {
	for _, text := range []string{"", "\n# nothing yet\n", "---\n"} {
		refused(t, text, `1: the file is empty; …`)
	}
	refused(t, "\nhunter2\n", `2: the file must hold keys and values…`)
	refused(t, "{}", `1: groups.default: missing; …`, `1: name: missing; …`)
}

func TestTextPastedFromAPage(t *testing.T) {
	refused(t, "```yaml\n"+minimal+"```", `1: not valid YAML: …; remove the Markdown fence`)
	refused(t, "data:\u00a0x\n"+minimal, `2: not valid YAML: …; replace the no-break spaces with plain ones`)
}

func TestAllFaultsComeAtOnceInLineOrder(t *testing.T) {
	refused(t, `log: {format: xml}
groups:
  finance:
    members:
      - dana
      - dana
      - bot
  nobody: {members: []}
  unlisted:
people: {dana: {token: hunter2}}
name: a/b`,
		`1: log.format: "xml" is not a choice; …`,
		`2: groups.default: missing; …`,
		`6: groups.finance.members[1]: "dana" is listed twice; …`,
		`7: groups.finance.members[2]: "bot" is not under people; use one of: dana`,
		`8: groups.nobody.members: is empty; …`,
		`9: groups.unlisted.members: missing; …`,
		`10: people.dana.token: a secret is given by reference: …`,
		`11: name: "a/b" is not a valid name; …`,
	)
}
