package sshreq

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// The kinds of doubt. Policies spell these names, so they never change.
const (
	shellBuiltin = "shell_builtin"
	stdinScript  = "stdin_script"
)

// A doubt is a kind, and a sentence for the card.
type doubt struct{ kind, sentence string }

// builtins can run their arguments as code. Most shells look for a program of
// that name after exec, but zsh does not, and some systems ship one that calls the shell.
var builtins = strings.Fields(`- . alias autoload bg break builtin bye command compgen continue declare emulate eval exec exit
	export fc fg float functions getopts integer jobs let local logout mapfile nocorrect noglob print private r read readarray
	readonly return sched set shift source trap typeset unset vared wait zcompile zformat zmodload zparseopts zregexparse zstyle`)

// interpreters take commands from stdin, or start a shell that does. Versions are left off.
var interpreters = strings.Fields(`ash bash busybox csh dash fish ksh mksh nu pwsh rbash sh tcsh yash zsh
	at batch chroot crontab doas newgrp nsenter parallel runuser script sftp ssh su unshare xargs
	bun deno ed ex expect gdb irb jshell lua luajit make node nodejs perl php pypy python R Rscript ruby tclsh vi vim
	mariadb mongo mongosh mysql psql redis-cli sqlite valkey-cli`)

// stdinNames make a program read a file of its own, such as a script, from stdin.
var stdinNames = []string{"/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"}

func doubtsAbout(argv []string, hasStdin bool) []doubt {
	var doubts []doubt
	if slices.Contains(builtins, argv[0]) {
		doubts = append(doubts, doubt{shellBuiltin, fmt.Sprintf("%q is a shell builtin, which can run its arguments as code", argv[0])})
	}
	if !hasStdin {
		return doubts
	}
	if reader := scriptReader(argv); reader != "" {
		doubts = append(doubts, doubt{stdinScript, fmt.Sprintf("%.60q can make commands of stdin, which policy does not read", reader)})
	}
	return doubts
}

// scriptReader looks at every word, since a wrapper such as env or "kubectl exec" passes stdin on.
func scriptReader(argv []string) string {
	for i, word := range argv {
		name := strings.TrimRight(path.Base(word), "0123456789.")
		startsShell := name == "sudo" && i+1 < len(argv) && asksForShell(argv[i+1:])
		if startsShell || slices.Contains(interpreters, name) || slices.ContainsFunc(stdinNames, func(file string) bool { return strings.HasSuffix(word, file) }) {
			return word
		}
	}
	return ""
}

// asksForShell errs toward yes: it does not know where sudo's options end.
func asksForShell(words []string) bool {
	return words[0] != "--" && strings.HasPrefix(words[0], "-") && slices.ContainsFunc(words, func(word string) bool {
		return strings.HasPrefix(word, "-") && strings.ContainsAny(word, "is")
	})
}

// Doubts says why what runs could differ from what policy sees.
func (r *Request) Doubts() []string {
	var sentences []string
	for _, d := range r.doubts {
		sentences = append(sentences, d.sentence)
	}
	return sentences
}
