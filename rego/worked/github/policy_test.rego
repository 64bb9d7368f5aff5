package countersign_test

import data.fixtures

sha := "6dcb09b5b57875f334f61aebed695e2e4193db5e"

put(path, body) := fixtures.request("github", "PUT", path, {"json": body})

merge := put("/repos/acme/app/pulls/7/merge", {"sha": sha})

test_only_named_reads_are_allowed if {
	every rest in ["app/pulls?state=open", "app/pulls/7/files", $"app/commits/{sha}/check-runs"] {
		fixtures.verdict(fixtures.request("github", "GET", $"/repos/acme/{rest}", {})) == "allow"
	}
	every rest in ["app/contents/.env", "app/actions/variables", "other/pulls/7"] {
		fixtures.verdict(fixtures.request("github", "GET", $"/repos/acme/{rest}", {})) == "no rule"
	}
}

test_a_merge_goes_to_people_with_its_head_pinned if {
	fixtures.verdict(merge) == "ask"
	some pin in fixtures.pins(merge)
	pin.read.path == "/repos/acme/app/pulls/7"
	"/json/head/sha" in pin.fields
}

test_a_merge_must_name_its_commit if {
	every body in [{}, {"sha": null}, {"sha": "main"}] {
		fixtures.verdict(put("/repos/acme/app/pulls/7/merge", body)) == "deny"
	}
}

test_no_other_spelling_escapes_the_pin if {
	every rest in ["APP/pulls/7/merge", "app/pulls/07/merge", "app/pulls/7/merge/", "app/pulls/7/merge?sha=x", "app/merges"] {
		fixtures.verdict(put($"/repos/acme/{rest}", {"sha": sha})) == "deny"
	}
}

test_a_merge_is_read_back_unless_it_was_refused if {
	every action in [merge, fixtures.answered(merge, {"status": 200}), fixtures.answered(merge, {"status": 502})] {
		fixtures.verification(action).expect == {"/json/merged": true, "/json/head/sha": sha}
	}
	fixtures.unverified(fixtures.answered(merge, {"status": 409}))
}

test_graphql_does_not_escape_the_pin if {
	every field, verdict in {"mergePullRequest": "deny", "enablePullRequestAutoMerge": "deny", "addComment": "no rule"} {
		fixtures.verdict(fixtures.request("github", "POST", "/graphql", {"graphql": {"type": "mutation", "fields": [field]}})) == verdict
	}
}
