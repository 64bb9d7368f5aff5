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
