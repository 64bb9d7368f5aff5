package main

import (
	"fmt"
	"strings"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// ruleShapes are the ways in which the shipped policies write a rule. N is its number, and T its target.
var ruleShapes = []string{
	`allow contains "rule N" if {
		input.target.name == "T"
		input.arguments.method == "GET"
		input.arguments.path in {"/v1/things-N", "/v2/things-N"}
	}`,
	`deny contains "rule N" if {
		[input.target.name, input.arguments.method, input.arguments.path] == ["T", "POST", "/v1/purge-N"]
	}`,
	`ask contains {"reason": "rule N"} if {
		input.target.name == "T"
		input.arguments.method == "POST"
		["v1", "orders-N", id] = input.arguments.segments
		lib.is_id(id)
	}`,
	`transfer_N if {
		input.target.name == "T"
		input.arguments.method == "POST"
		input.arguments.path == "/v1/transfers-N"
	}
	allow contains "rule N" if {
		transfer_N
		lib.whole_between(input.arguments.json.amount, 1, 100)
	}`,
	`allow contains "rule N" if {
		input.target.name == "T"
		input.arguments.method == "POST"
		lib.path_params(input.arguments.segments, "/v1/accounts-N/{account}/notes")
	}`,
}

// withRules adds rules to the starter policy. One in eleven is for the target that the load goes to.
func withRules(count int) starter {
	var rules strings.Builder
	rules.WriteString("package countersign\n\nimport data.lib\n")
	for i := range count {
		target := "payments"
		if i%11 != 0 {
			target = fmt.Sprint("service-", i%11)
		}
		fmt.Fprintln(&rules, strings.NewReplacer("_N", fmt.Sprint("_", i), "-N", fmt.Sprint("-", i), " N", fmt.Sprint(" ", i), `"T"`, `"`+target+`"`).Replace(ruleShapes[i%len(ruleShapes)]))
	}
	return sidecar{name: fmt.Sprint(count, " rules"), adjust: func(config *rig.Config) {
		config.AddFile("policy/many.rego", []byte(rules.String()))
	}}.start
}
