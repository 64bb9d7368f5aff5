# Helpers for reading what an agent sent. Each is undefined, and never an
# error, for a value that is not what it expects.
package lib

# whole_number is a JSON number written in plain digits. Check before comparing:
# in Rego, null <= 5000 and "9" > 5000 are both true.
whole_number(value) := value if {
	is_number(value)

	# "%d" prints digits only for a number with no fraction and no exponent.
	trim_left(sprintf("%d", [value]), "0123456789") == ""
}

# form_number is the value of a form or query field that was given once, in up
# to 18 plain digits. A leading zero could be read as octal.
form_number(values) := to_number(text) if {
	text := only(values)
	is_string(text)
	regex.match(`^(0|[1-9][0-9]{0,17})$`, text)
}

# only is the value of a header, form or query field that was given once.
# Servers disagree on which of several counts.
only(values) := value if [value] = values

# is_id holds for a path segment of letters, digits, "_" and "-". Segments are
# decoded, so an unchecked one can hold a slash.
is_id(segment) if {
	is_string(segment)
	regex.match(`^[A-Za-z0-9_-]+$`, segment)
}

# runs holds for a command that starts with these whole words and has no stdin,
# which policy cannot read. Any further argument is allowed, options too.
runs(arguments, prefix) if words_after(arguments, prefix)

# runs_with_names is runs for a command whose further arguments are plain names:
# no option, and no path that starts at the root or goes up.
runs_with_names(arguments, prefix) if {
	words := words_after(arguments, prefix)
	every word in words {
		_is_name(word)
	}
}

# words_after is the rest of a command for which runs holds.
words_after(arguments, prefix) := array.slice(arguments.argv, count(prefix), count(arguments.argv)) if {
	is_array(prefix)
	count(prefix) > 0
	not arguments.stdin
	array.slice(arguments.argv, 0, count(prefix)) == prefix
}

# whole_between holds for a whole_number from low to high.
whole_between(value, low, high) if {
	number := whole_number(value)
	number >= low
	number <= high
}

# decimal_between holds for a JSON number from low to high, with no sign, no
# exponent and at most 15 digits, which every target reads alike.
decimal_between(value, low, high) if {
	is_number(value)
	text := json.marshal(value)
	regex.match(`^[0-9]+(\.[0-9]+)?$`, text)
	count(replace(text, ".", "")) <= 15
	value >= low
	value <= high
}

# path_params maps each {name} of a template such as "/repos/{owner}/{repo}" to
# its segment of input.arguments.segments. A name stands for one plain segment,
# so "a%2Fb", which a target may take for two, matches none.
path_params(segments, template) := params if {
	is_array(segments)
	is_string(template)

	# First, since most templates fail here.
	strings.count(template, "/") == count(segments)
	startswith(template, "/")
	parts := split(trim_prefix(template, "/"), "/")
	every i, part in parts {
		_segment_fits(segments[i], part)
	}
	pairs := {[trim(part, "{}"), segments[i]] | some i, part in parts; _is_placeholder(part)}

	# A name that is used twice must have one value.
	count(pairs) == count({name | some [name, _] in pairs})
	params := {name: value | some [name, value] in pairs}
}

_is_placeholder(part) if regex.match(`^\{\w+\}$`, part)

_segment_fits(segment, part) if {
	not _is_placeholder(part)
	segment == part
}

_segment_fits(segment, part) if {
	_is_placeholder(part)
	is_string(segment)
	regex.match(`^[A-Za-z0-9_.@~+-]+$`, segment)
	trim(segment, ".") != ""
}

# argv_matches holds for a command with no stdin and one word for each item of
# the pattern: that word, one of a set of words, or for "*" a plain name.
argv_matches(arguments, pattern) if {
	is_array(pattern)
	not arguments.stdin
	is_array(arguments.argv)
	count(arguments.argv) == count(pattern)
	every i, item in pattern {
		_word_fits(arguments.argv[i], item)
	}
}

_word_fits(word, item) if {
	item == "*"
	_is_name(word)
}

_word_fits(word, item) if {
	item != "*"
	word == item
}

_word_fits(word, item) if {
	is_set(item)
	word in item
}

_is_name(word) if {
	is_string(word)
	regex.match(`^[A-Za-z0-9][A-Za-z0-9_.:@/-]*$`, word)
	not contains(word, "..")
}

# graphql_only holds if input.arguments.graphql is an operation of this type
# with none but these top-level fields. Its name proves nothing: the agent picks it.
graphql_only(operation, type, fields) if {
	operation.type == type
	is_array(operation.fields)
	operation.fields != []
	every field in operation.fields {
		field in fields
	}
}
