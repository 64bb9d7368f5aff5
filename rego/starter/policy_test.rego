# Run with: opa test .
package countersign_test

import data.countersign

request(target, method, path, more) := {
	"target": {"name": target, "labels": {"env": "prod"}},
	"arguments": object.union(
		{"method": method, "path": path, "segments": split(trim_prefix(path, "/"), "/"), "query": {}},
		more,
	),
}

refund(more) := request("payments", "POST", "/v1/refunds", more)

rules(action) := [allow, ask, deny] if {
	allow := countersign.allow with input as action
	ask := countersign.ask with input as action
	deny := countersign.deny with input as action
}

allowed(action, reason) if rules(action) == [{reason}, set(), set()]

held(action) if {
	rules(action) == [set(), {{"reason": "large or full refund"}}, set()]
	startswith(countersign.summary, "Refund ") with input as action
}

unmatched(action) if rules(action) == [set(), set(), set()]

test_named_reads_are_allowed if {
	every path in ["/v1/balance", "/v1/charges", "/v1/charges/ch_1", "/v1/refunds", "/v1/refunds/re_1"] {
		allowed(request("payments", "GET", path, {}), "read payments")
	}
}

test_other_reads_match_nothing if {
	every path in ["/", "/v1/api_keys", "/v1/balance/x", "/v1/charges/", "/v1/charges/ch_1/card"] {
		unmatched(request("payments", "GET", path, {}))
	}
	unmatched(request("payments", "GET", "/v1/charges/a%2Fb", {"segments": ["v1", "charges", "a/b"]}))
}

test_other_targets_match_nothing if {
	unmatched(request("cluster", "GET", "/api/v1/namespaces/default/secrets", {}))
	unmatched(request("other", "GET", "/v1/balance", {}))
	unmatched(request("other", "GET", "/v1/charges/ch_1", {}))
	unmatched(request("other", "POST", "/v1/refunds", {"json": {"amount": 1}}))
}

test_other_writes_match_nothing if {
	unmatched(request("payments", "POST", "/v1/charges", {"json": {"amount": 1}}))
	unmatched(request("payments", "POST", "/v1/refunds/re_1", {"json": {"amount": 1}}))
}

test_small_refunds_are_allowed if {
	every amount in [1, 5000] {
		allowed(refund({"json": {"amount": amount}}), "small refund")
		allowed(refund({"form": {"amount": [$"{amount}"]}}), "small refund")
	}
}

test_large_or_odd_json_amounts_are_held if {
	every amount in [5001, 0, -1, 12.5, null, true, false, "12", [12], {"value": 12}] {
		held(refund({"json": {"amount": amount}}))
	}
}

test_large_or_odd_form_amounts_are_held if {
	every amount in ["5001", "0", "-1", "+1", "012", "1e3", "12.5", " 12", "12\n", "", "many"] {
		held(refund({"form": {"amount": [amount]}}))
	}
	held(refund({"form": {"amount": ["12", "90000"]}}))
}

test_full_refunds_are_held if {
	every more in [{}, {"json": {"charge": "ch_1"}}, {"json": null}, {"form": {"charge": ["ch_1"]}}] {
		held(refund(more))
	}
}

test_an_amount_in_the_query_is_held if {
	held(refund({"json": {"amount": 12}, "query": {"amount": ["90000"]}}))
	held(refund({"form": {"amount": ["12"]}, "query": {"amount": ["90000"]}}))
}

test_summary_gives_the_amount if {
	countersign.summary == "Refund 21000000 cents" with input as refund({"json": {"amount": 21000000}})
	not countersign.summary with input as request("payments", "GET", "/v1/balance", {})
}

test_deletes_are_denied_in_production if {
	action := request("any", "DELETE", "/things/1", {})
	rules(action) == [set(), set(), {"no deletes in production"}]
	unmatched(object.union(action, {"target": {"labels": {"env": "test"}}}))
}
