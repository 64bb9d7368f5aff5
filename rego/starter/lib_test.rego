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
