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
		regex.match(`^[A-Za-z0-9][A-Za-z0-9_.:@/-]*$`, word)
		not contains(word, "..")
	}
}

# words_after is the rest of a command for which runs holds.
words_after(arguments, prefix) := array.slice(arguments.argv, count(prefix), count(arguments.argv)) if {
	is_array(prefix)
	count(prefix) > 0
	not arguments.stdin
	array.slice(arguments.argv, 0, count(prefix)) == prefix
}
