package config_test

import (
	"reflect"
	"testing"

	"github.com/countersign-dev/countersign/sidecar/config"
)

const signed = "signing_key: file:signing.pem\n"

func TestLedgerForms(t *testing.T) {
	server := []string{"redis.internal:6379"}
	for text, want := range map[string]config.Redis{
		`redis://redis.internal`:                                   {Addresses: server},
		`redis://gate@redis.internal:6379/2`:                       {Addresses: server, Username: "gate", DB: 2},
		`{url: "redis://redis.internal", replicas: 2}`:             {Addresses: server, Replicas: 2},
		`unix:///run/redis.sock`:                                   {Addresses: []string{"unix:/run/redis.sock"}},
		`{cluster: ["a:1", "b:2"]}`:                                {Addresses: []string{"a:1", "b:2"}, Cluster: true},
		`{sentinel: {master: m, addresses: ["a:1"]}}`:              {Addresses: []string{"a:1"}, SentinelMaster: "m", Replicas: 1},
		`{sentinel: {master: m, addresses: ["a:1"]}, replicas: 0}`: {Addresses: []string{"a:1"}, SentinelMaster: "m"},
	} {
		save(t, minimal+signed+"ledger: "+text)
		c := must(config.Load("c.yaml"))
		c.Redis.Password, c.Redis.SentinelPassword = config.Secret{}, config.Secret{}
		if !reflect.DeepEqual(*c.Redis, want) || c.Audit.Backlog == 0 {
			t.Errorf("%s: got %+v with %+v", text, *c.Redis, c.Audit)
		}
	}
}

func TestASidecarOfAFleetNeedsNoApprovers(t *testing.T) {
	save(t, "name: test\nledger: rediss://redis.internal\n"+signed)
	if c := must(config.Load("c.yaml")); c.Redis.TLS == nil || len(c.Groups) != 0 {
		t.Errorf("got %+v", c)
	}
}

func TestLedgerFaults(t *testing.T) {
	refused(t, minimal+"ledger: redis://a", `1: signing_key: missing; replicas must share a key…`)
	for text, want := range map[string]string{
		`redis://:hunter2@a`:                    `5: ledger: holds a password; …`,
		`a:6379`:                                `5: ledger: must be redis://HOST:PORT/DB…`,
		`redis://a/main`:                        `5: ledger: the path must be a database's number…`,
		`{url: "redis://a", cluster: ["a:1"]}`:  `5: ledger: needs exactly one of url, sentinel and cluster`,
		`{cluster: [a]}`:                        `5: ledger.cluster[0]: must be HOST:PORT`,
		`{url: "rediss://a", tls: false}`:       `5: ledger.tls: is false, but …`,
		`{url: "redis://a", ca: dana.token}`:    `5: ledger.ca: holds no certificate; …`,
		`{url: "redis://a", password: hunter2}`: `5: ledger.password: a secret is given by reference…`,
	} {
		refused(t, minimal+signed+"ledger: "+text, want)
	}
}

func TestSlackFaults(t *testing.T) {
	t.Setenv("BOT", "xoxb-"+secret)
	t.Setenv("APP", "xapp-"+secret)
	const head = "name: test\nslack: {bot_token: env:BOT, app_token: env:APP}\n"
	const dana, group = "people: {dana: {slack: U0123}}\n", "groups: {default: {members: [dana], channel: C0123}}\n"
	save(t, head+dana+group)
	if c := must(config.Load("c.yaml")); c.People["dana"].Slack != "U0123" || c.Slack.BotToken.Reveal() != "xoxb-"+secret {
		t.Errorf("got %+v", c)
	}

	refused(t, "name: test\nslack: {bot_token: env:APP, app_token: env:BOT}\n"+dana+group,
		`2: slack.bot_token: env:APP holds a token that starts with "xapp-"; …`, `2: slack.app_token: env:BOT holds …`)
	refused(t, "name: test\nslack: {bot_token: env:BOT}\n"+dana+group, `2: slack.app_token: missing; …`)
	refused(t, "name: test\nslack: {bot_token: env:BOT, app_token: env:APP, api_url: \"http://slack.test\"}\n"+dana+group, `2: slack.api_url: must be an https:// URL…`)
	refused(t, head+dana+"groups: {default: {members: [dana]}}", `4: groups.default.channel: missing; …`)
	refused(t, head+dana+`groups: {default: {members: [dana], channel: "#ops"}}`, `4: groups.default.channel: "#ops" is not a Slack id …`)
	refused(t, head+"people: {dana: {slack: U0123}, lee: {slack: U0123}}\n"+group, `3: people.lee.slack: dana has this id too; …`)
	refused(t, head+"people: {dana: {token: env:LEE_TOKEN}}\ngroups: {default: {slack_group: S0123, channel: C0123}}", `3: people.dana.slack: missing; …`)
}
