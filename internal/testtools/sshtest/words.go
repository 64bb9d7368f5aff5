package sshtest

import (
	"math/rand/v2"
	"strings"
)

var fragments = []string{
	"'", `"`, `\`, `\\`, "\n", "\r", "\t", " ", "!", "!!", "$HOME", "$(id)", "`id`", "${x}", "~", "~root", "*", "?", "[a]", "{a,b}", "#", ";", "&", "|",
	">", "<", "(", ")", "^", "%self", "=", "=ls", "a=b", "-", "--", "-n", "a", "if", "\x01", "\x7f", "\x1b", "é", "表", "😀", "\u202e", "\u00a0",
}

// Words returns up to five arguments, rich in what a shell could misread. None holds a NUL.
func Words(random *rand.Rand) []string {
	words := make([]string, random.IntN(6))
	for i := range words {
		var word strings.Builder
		for range random.IntN(5) {
			if random.IntN(5) == 0 {
				word.WriteRune(1 + random.Int32N(0x250))
			} else {
				word.WriteString(fragments[random.IntN(len(fragments))])
			}
		}
		words[i] = word.String()
	}
	return words
}
