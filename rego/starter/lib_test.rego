package lib_test

import data.lib

test_whole_number if {
	lib.whole_number(0) == 0
	lib.whole_number(9007199254740993) == 9007199254740993
	every value in [-1, 1.5, "1", null, true, [1]] {
		not lib.whole_number(value)
	}
}

test_form_number if {
	lib.form_number(["0"]) == 0
	lib.form_number(["9007199254740993"]) == 9007199254740993
	every values in [[], ["1", "1"], ["01"], ["1e999999999"], ["1234567890123456789"], [1], "1", null] {
		not lib.form_number(values)
	}
}

test_only if {
	lib.only(["a"]) == "a"
	every values in [[], ["a", "b"], "a"] {
		not lib.only(values)
	}
}

test_is_id if {
	lib.is_id("ch_3Mml-x")
	every segment in ["", "..", "a/b", "a;b", "a\n", 1] {
		not lib.is_id(segment)
	}
}

kubectl_get := ["kubectl", "get"]

test_runs if {
	lib.runs({"argv": ["kubectl", "get"]}, kubectl_get)
	lib.runs({"argv": ["kubectl", "get", "pods", "-A"]}, kubectl_get)
	every arguments in [
		{"argv": ["sh", "-c", "kubectl get pods; touch x"]},
		{"argv": ["kubectl get pods; touch x"]},
		{"argv": ["kubectl", "get; touch x"]},
		{"argv": ["kubectl", "getx"]},
		{"argv": ["kubectl"]},
		{"argv": ["./kubectl", "get"]},
		{"argv": ["kubectl", "get", "-f", "-"], "stdin": {"length": 1}},
		{"method": "GET"},
	] {
		not lib.runs(arguments, kubectl_get)
	}
	every prefix in [[], "kubectl get", null] {
		not lib.runs({"argv": kubectl_get}, prefix)
	}
}

test_runs_with_names if {
	lib.runs_with_names({"argv": ["kubectl", "get"]}, kubectl_get)
	lib.runs_with_names({"argv": ["kubectl", "get", "pods", "pod/web-1.a"]}, kubectl_get)
	every word in ["--kubeconfig=x", "-A", "/etc/shadow", "a/../../b", "a b", "a\n", "a=b", ""] {
		not lib.runs_with_names({"argv": ["kubectl", "get", word]}, kubectl_get)
	}
	not lib.runs_with_names({"argv": ["kubectl", "delete", "pods"]}, kubectl_get)
}

test_words_after if {
	lib.words_after({"argv": ["kubectl", "get", "pods", ""]}, kubectl_get) == ["pods", ""]
	lib.words_after({"argv": kubectl_get}, kubectl_get) == []
}

test_whole_between if {
	lib.whole_between(1, 1, 5000)
	lib.whole_between(5000, 1, 5000)
	every value in [0, 5001, 1.5, "9", null, true] {
		not lib.whole_between(value, 1, 5000)
	}
}

test_decimal_between if {
	lib.decimal_between(49.99, 0.01, 50)
	lib.decimal_between(50, 0.01, 50)
	every value in [0, 50.01, -1, 1e1, 1.0000000000000001, "9", null, true] {
		not lib.decimal_between(value, 0.01, 50)
	}
}

test_path_params if {
	template := "/repos/{owner}/{repo}"
	lib.path_params(["repos", "acme", "web.js"], template) == {"owner": "acme", "repo": "web.js"}
	lib.path_params(["v1", "balance"], "/v1/balance") == {}
	every segments in [["repos", "acme"], ["repos", "acme", "web", "keys"], ["users", "acme", "web"], "/repos/a/b", null] {
		not lib.path_params(segments, template)
	}
	every repo in ["web/keys", "web%2Fkeys", `a\b`, "..", "", "web;x", "web:delete", "web\n", "{repo}", 1] {
		not lib.path_params(["repos", "acme", repo], template)
	}
	lib.path_params(["a", "a"], "/{x}/{x}") == {"x": "a"}
	not lib.path_params(["a", "b"], "/{x}/{x}")
}

test_argv_matches if {
	pattern := ["systemctl", {"status", "restart"}, "*"]
	lib.argv_matches({"argv": ["systemctl", "restart", "web"]}, pattern)
	every argv in [
		["systemctl", "stop", "web"],
		["systemctl", "restart"],
		["systemctl", "restart", "web", "db"],
		["systemctl", "restart", "--all"],
		["systemctl", "restart", "*"],
		["systemctl restart web"],
	] {
		not lib.argv_matches({"argv": argv}, pattern)
	}
	not lib.argv_matches({"argv": ["systemctl", "status", "web"], "stdin": {"length": 1}}, pattern)
}

test_graphql_only if {
	lib.graphql_only({"type": "query", "fields": ["viewer"]}, "query", {"viewer", "repository"})
	every operation in [
		{"type": "mutation", "name": "query", "fields": ["viewer"]},
		{"type": "query", "fields": ["viewer", "secrets"]},
		{"type": "query", "fields": []},
		null,
	] {
		not lib.graphql_only(operation, "query", {"viewer", "repository"})
	}
}
