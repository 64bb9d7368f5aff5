package countersign_test

import data.countersign
import data.fixtures

web := "/apis/apps/v1/namespaces/staging/deployments/web"

get(path) := fixtures.request("kubernetes", "GET", path, {})

patch(path, body) := fixtures.request("kubernetes", "PATCH", path, {"json": body})

scale(replicas) := patch($"{web}/scale", {"spec": {"replicas": replicas}})

test_only_named_reads_are_allowed if {
	every path in ["/apis", web, "/api/v1/namespaces/staging/pods?limit=5"] {
		fixtures.verdict(get(path)) == "allow"
	}
	every rest in ["pods", "namespaces/prod/pods", "namespaces/staging/configmaps", "namespaces/staging/pods/web/log"] {
		fixtures.verdict(get($"/api/v1/{rest}")) == "no rule"
	}
}

test_secrets_shells_and_tunnels_are_denied if {
	every rest in ["secrets", "watch/secrets", "namespaces/staging/secrets/db", "namespaces/staging/pods/web/exec", "nodes/n/proxy/run"] {
		fixtures.verdict(get($"/api/v1/{rest}")) == "deny"
	}
	fixtures.verdict(fixtures.request("kubernetes", "GET", web, {"headers": {"impersonate-user": ["admin"]}})) == "deny"
}

test_modest_scaling_is_allowed_charged_and_read_back if {
	fixtures.verdict(scale(3)) == "allow"
	count(countersign.budget) == 1 with input as scale(3)
	check := fixtures.verification(scale(3))
	[check.read.path, check.expect] == [web, {"/json/spec/replicas": 3}]
}

test_other_changes_go_to_people_pinned if {
	smuggled := patch(web, {"spec": {"replicas": 3, "paused": true}})
	every action in [scale(0), scale(11), scale(null), scale("3"), smuggled, fixtures.request("kubernetes", "DELETE", web, {})] {
		fixtures.verdict(action) == "ask"
		count(fixtures.pins(action)) == 1
	}
}

test_a_change_must_reach_the_controller if {
	change := patch(web, {"spec": {"paused": true}})
	made := fixtures.answered(change, {"status": 200, "json": {"metadata": {"generation": 8}}})
	fixtures.verification(made).expect == {"/json/status/observedGeneration": 8}
	fixtures.unverified(change)
	fixtures.verification(fixtures.request("kubernetes", "DELETE", web, {})).expect == {"/status": 404}
}

test_a_dry_run_or_a_refusal_is_not_read_back if {
	fixtures.unverified(fixtures.request("kubernetes", "DELETE", $"{web}?dryRun=All", {}))
	fixtures.unverified(fixtures.answered(scale(3), {"status": 403}))
}

test_a_delete_with_a_body_is_a_dry_run_only_by_that_body if {
	real := fixtures.request("kubernetes", "DELETE", $"{web}?dryRun=All", {"body": {"length": 2}, "json": {}})
	fixtures.verdict(real) == "deny"
	dry := fixtures.request("kubernetes", "DELETE", web, {"body": {"length": 18}, "json": {"dryRun": ["All"]}})
	fixtures.verdict(dry) == "ask"
	fixtures.unverified(dry)
}
