package sshreq

import (
	"slices"
	"strings"
)

// shadowed are programs that zsh replaces with a builtin even after exec. Some
// of those builtins evaluate their arguments: printf %d 'path[$(id)]' runs id.
var shadowed = []string{"[", "echo", "false", "kill", "printf", "pwd", "test", "true", "which"}

// stopCsh ends csh, which alone drops this backslash.
const stopCsh = `test '\!' = \! && exec false` + "\n"

// misreadByCsh holds for a line break, after which csh runs the next line as a
// command, and for the characters at which some builds cut an argument short.
func misreadByCsh(r rune) bool { return r == '\n' || r > 0xFFFF }

// commandFor returns the text from which a login shell starts the program argv[0]
// with exactly these arguments, or starts nothing.
func commandFor(argv []string) string {
	command := start(argv)
	if strings.ContainsFunc(command, misreadByCsh) {
		return stopCsh + command
	}
	return command
}

// start uses exec to rule out aliases, functions, builtins, reserved words and
// assignments, and sshd's own "internal-sftp".
func start(argv []string) string {
	switch program := argv[0]; {
	case program[0] == '-':
		// exec would take it for an option, and dash has no "exec --". The
		// quotes keep the shell itself from doing so.
		return "''" + join(argv)
	case slices.Contains(shadowed, program):
		return "exec env " + join(argv)
	}
	return "exec " + join(argv)
}

func join(argv []string) string {
	var out strings.Builder
	for i, word := range argv {
		if i > 0 {
			out.WriteByte(' ')
		}
		quote(&out, word)
	}
	return out.String()
}

const plainBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@"

// isPlain leaves out a leading "=", which zsh expands to a program's path.
func isPlain(word string) bool {
	return word != "" && word[0] != '=' && strings.Trim(word, plainBytes) == ""
}

// quote uses single quotes, and leaves them for what is special inside them to
// some shell: "\" to fish, "!" to csh. So no backslash follows a byte above 127,
// which in Shift JIS, Big5 or GBK would swallow it.
func quote(out *strings.Builder, word string) {
	switch {
	case word == "":
		out.WriteString("''")
		return
	case isPlain(word):
		out.WriteString(word)
		return
	}
	quoted := false
	for _, b := range []byte(word) {
		escaped := b == '\'' || b == '\\' || b == '!'
		if quoted == escaped {
			out.WriteByte('\'')
			quoted = !quoted
		}
		if escaped {
			out.WriteByte('\\')
		}
		out.WriteByte(b)
	}
	if quoted {
		out.WriteByte('\'')
	}
}
