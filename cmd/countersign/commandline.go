package main

import (
	"os"
	"regexp"
	"strings"
)

const programName = "countersign"

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+:,./-]+$`)

// commandLine returns a command of this program as it can be typed into a shell.
func commandLine(args ...string) string {
	var words []string
	for _, word := range append(invocation(), args...) {
		if !plainWord.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// invocation returns the words that started this program, which need not be on the PATH.
func invocation() []string {
	if !strings.Contains(os.Args[0], "/go-build") {
		return []string{os.Args[0]}
	}
	// "go run" starts a binary that does not last.
	const source = "./cmd/" + programName
	if _, err := os.Stat(source); err == nil {
		return []string{"go", "run", source}
	}
	return []string{programName}
}
