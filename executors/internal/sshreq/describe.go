package sshreq

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

const longestHeadline = 100

// Describe shows all that an action sends. It applies no rule, so an action
// stays readable whatever today's config says.
func Describe(a *envelope.Action, payload []byte) (protocol.Description, error) {
	var d digested
	if err := protocol.Decode(a.Arguments, &d, example); err != nil {
		return protocol.Description{}, err
	}
	if protocol.Bind(payload) != d.Stdin {
		return protocol.Description{}, protocol.ErrOtherPayload
	}
	fields := []protocol.Field{{Name: "Command", Value: d.Command}}
	// Escapes make it hard to see where an argument ends.
	if slices.ContainsFunc(d.Argv, func(word string) bool { return strings.ContainsAny(word, "'\\!\n") }) {
		fields = append(fields, protocol.Field{Name: "Arguments, unquoted", Value: numbered(d.Argv), Derived: true})
	}
	switch {
	case !utf8.Valid(payload):
		fields = append(fields,
			protocol.Field{Name: "Stdin (binary)", Value: fmt.Sprintf("%d bytes, sha256:%s", d.Stdin.Length, d.Stdin.SHA256)},
			protocol.Field{Name: "Stdin, as far as it is text", Value: protocol.Legible(payload)})
	case len(payload) > 0:
		fields = append(fields, protocol.Field{Name: "Stdin", Value: string(payload)})
	}
	return protocol.Description{Headline: d.headline(), Fields: fields}, nil
}

// numbered indents an argument's further lines, so that none passes for another argument.
func numbered(argv []string) string {
	lines := make([]string, len(argv))
	for i, word := range argv {
		number := strconv.Itoa(i)
		if word == "" {
			lines[i] = number + " is empty"
			continue
		}
		lines[i] = number + ": " + strings.ReplaceAll(word, "\n", "\n"+strings.Repeat(" ", len(number))+"| ")
	}
	return strings.Join(lines, "\n")
}

// Headline is that of [Describe], which needs no payload.
func Headline(a *envelope.Action) string {
	var d digested
	if protocol.Decode(a.Arguments, &d, example) != nil {
		return a.Operation
	}
	return d.headline()
}

func (d *digested) headline() string {
	whole := join(d.Argv)
	line, _, _ := strings.Cut(whole, "\n")
	if line = fmt.Sprintf("%.*s", longestHeadline, line); line != whole {
		return line + "…"
	}
	return line
}
