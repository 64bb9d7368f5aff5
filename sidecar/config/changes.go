package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Changes are the keys that differ between two configs, such as "times" or "agents.support-bot".
type Changes []string

// Touch reports whether any of these keys changed, or anything below one.
func (c Changes) Touch(keys ...string) bool {
	return slices.ContainsFunc(c, func(changed string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return changed == key || strings.HasPrefix(changed, key+".") })
	})
}

// NeedRestart returns those that a running sidecar cannot take.
func (c Changes) NeedRestart() Changes {
	fixed := []string{"name", "listen", "admin", "tls", "data", "replica", "audit", "signing_key", "log.format"}
	return slices.DeleteFunc(slices.Clone(c), func(key string) bool {
		// What lies below these two is how to log in.
		return key != "policy" && key != "ledger" && !Changes{key}.Touch(fixed...)
	})
}

// ChangesTo compares values, so neither the file's layout nor a default that is
// written out is a change. It covers every field, under the name in its tag or else its own.
func (c *Config) ChangesTo(next *Config) Changes {
	var changes Changes
	before, after := reflect.ValueOf(c.comparable()), reflect.ValueOf(next.comparable())
	for field := range before.Type().Fields() {
		key := cmp.Or(field.Tag.Get("key"), strings.ToLower(field.Name))
		if !field.IsExported() || key == "-" {
			continue
		}
		a, b := before.FieldByIndex(field.Index), after.FieldByIndex(field.Index)
		if a.Kind() != reflect.Map {
			changes.note(key, a, b)
			continue
		}
		for _, name := range append(a.MapKeys(), b.MapKeys()...) {
			changes.note(key+"."+name.String(), a.MapIndex(name), b.MapIndex(name))
		}
	}
	differ := func(key string, a, b any) { changes.note(key, reflect.ValueOf(a), reflect.ValueOf(b)) }
	differ("tls", []KeyPair{c.Listen.TLS, c.Admin.TLS}, []KeyPair{next.Listen.TLS, next.Admin.TLS})
	differ("log.format", c.Log.JSON, next.Log.JSON)
	differ("log.level", c.Log.Level, next.Log.Level)
	if a, b := c.Redis, next.Redis; a != nil && b != nil {
		differ("ledger.username", a.Username, b.Username)
		differ("ledger.password", a.Password, b.Password)
		differ("ledger.sentinel.username", a.SentinelUsername, b.SentinelUsername)
		differ("ledger.sentinel.password", a.SentinelPassword, b.SentinelPassword)
	}
	if c.Bundle != nil && next.Bundle != nil {
		differ("policy.token", c.Bundle.token, next.Bundle.token)
		differ("policy.every", c.Bundle.Every, next.Bundle.Every)
	}
	for _, files := range []map[string]content{c.origin.readOnce, next.origin.readOnce} {
		for key := range files {
			if c.origin.readOnce[key] != next.origin.readOnce[key] {
				changes = append(changes, key)
			}
		}
	}
	slices.Sort(changes)
	return slices.Compact(changes)
}

func (c *Changes) note(key string, a, b reflect.Value) {
	if !a.IsValid() || !b.IsValid() || !reflect.DeepEqual(a.Interface(), b.Interface()) {
		*c = append(*c, key)
	}
}

// comparable leaves out what is compared under a key of its own, and pools of
// certificates, which never compare equal; their files stand for them.
func (c *Config) comparable() Config {
	plain := *c
	plain.Listen.TLS, plain.Admin.TLS, plain.Log = KeyPair{}, KeyPair{}, Log{}
	if c.Redis != nil {
		r := *c.Redis
		r.Username, r.Password, r.SentinelUsername, r.SentinelPassword = "", Secret{}, "", Secret{}
		if r.TLS = r.TLS.Clone(); r.TLS != nil {
			r.TLS.RootCAs, r.TLS.Certificates = nil, nil
		}
		plain.Redis = &r
	}
	if c.Bundle != nil {
		plain.Bundle = &Bundle{source: c.Bundle.source}
		plain.Bundle.source.Roots = nil
	}
	return plain
}
