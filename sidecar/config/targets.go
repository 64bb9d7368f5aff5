package config

import (
	"errors"

	"github.com/countersign-dev/countersign/executors"
)

func readTargets(v value) (_ map[string]executors.TargetConfig, local map[string]bool) {
	targets := named(v, func(name string, v value) executors.TargetConfig {
		s := v.section()
		target := executors.TargetConfig{
			Labels:  readLabels(s.key("labels")),
			Timeout: s.key("timeout").duration(),
			HTTP:    optional(s.key("http"), readHTTP),
			SSH:     optional(s.key("ssh"), readSSH),
			MCP:     optional(s.key("mcp"), readMCP),
		}
		if given := s.key("local"); given.node != nil {
			if local == nil {
				local = map[string]bool{}
			}
			local[name] = given.boolean()
		}
		s.close()
		// The check reads the target's CA and credential.
		if v.p.follow && !v.faulty() {
			v.check(executors.CheckTarget(target))
		}
		return target
	})
	return targets, local
}

// check records a fault that package executors found in v, at its own line.
func (v value) check(err error) {
	if fault, ok := errors.AsType[*executors.ConfigError](err); ok {
		v.below(fault.Field).fault("%s; %s", fault.Problem, fault.Remedy)
	} else if err != nil {
		v.fault("%v", err)
	}
}

func readLabels(v value) map[string]string {
	if v.empty() {
		return nil
	}
	labels := map[string]string{}
	for _, e := range v.entries() {
		labels[e.key] = e.text()
	}
	return labels
}

// optional reads a section that is nil when it is absent or empty.
func optional[T any](v value, read func(*section) T) *T {
	if v.empty() {
		return nil
	}
	s := v.section()
	defer s.close()
	return new(read(s))
}
