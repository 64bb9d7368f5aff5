package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// document returns the mapping at the top of the file's only document.
func (p *parser) document(text []byte) (value, bool) {
	root := value{p: p, line: 1}
	documents, err := decode(text)
	switch {
	case err != nil:
		p.faults = append(p.faults, syntaxFault(text, err))
	case len(documents) == 0:
		root.fault(`the file is empty; "countersign init" writes one that works`)
	case len(documents) > 1:
		root.line = documents[1].Line
		root.fault(`a second YAML document starts here; remove the "---" line`)
	case documents[0].Content[0].Kind != yaml.MappingNode:
		root.line = documents[0].Content[0].Line
		root.fault(`the file must hold keys and values, such as "name: support-prod"`)
	default:
		root.node = documents[0].Content[0]
	}
	return root, root.node != nil
}

// decode returns the documents that are not empty.
func decode(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		document := new(yaml.Node)
		switch err := decoder.Decode(document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		case !isNull(document.Content[0]):
			documents = append(documents, document)
		}
	}
}

var (
	// The library's message, less its line and any quoted word: an unquoted
	// secret that starts with * comes back as an anchor's name.
	libraryNoise = regexp.MustCompile(`^yaml: (line \d+: )?| '[^']{2,}'`)

	syntaxRemedies = []struct {
		sign   *regexp.Regexp
		remedy string
	}{
		{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
		{regexp.MustCompile("^```"), "remove the Markdown fence"},
		{regexp.MustCompile(`[` + curlyQuotes + `]`), straightQuotes},
		{regexp.MustCompile(`\x{A0}`), "replace the no-break spaces with plain ones"},
		{regexp.MustCompile(`: +(env|file|unix): `), `remove the space after the second colon, as in "env:NAME"`},
		// A regular expression reads an invalid byte as U+FFFD.
		{regexp.MustCompile(`\x{FFFD}|\x00`), "save the file as UTF-8"},
		{regexp.MustCompile(`: +"[^"\n]*\\`), `inside double quotes a backslash starts an escape: use single quotes`},
		{regexp.MustCompile(`: +\*`), "define the anchor above its first use, or put the value in quotes"},
	}
)

// syntaxFault finds the line itself, since the library names none, or the
// start of the enclosing block. It is the first at which the text so far fails
// in the same way as the whole.
func syntaxFault(text []byte, err error) fault {
	var number, end int
	var above, line []byte
	for next := range bytes.Lines(text) {
		above, line = line, next
		number, end = number+1, end+len(line)
		if _, same := decode(text[:end]); same != nil && same.Error() == err.Error() {
			break
		}
	}
	return fault{line: number, message: "not valid YAML: " + libraryNoise.ReplaceAllString(err.Error(), "") + "; " + syntaxRemedy(line, above)}
}

// syntaxRemedy also looks above, since a line without a key runs on into the next.
func syntaxRemedy(line, above []byte) string {
	for _, text := range [][]byte{line, above} {
		for _, known := range syntaxRemedies {
			if known.sign.Match(text) {
				return known.remedy
			}
		}
	}
	return "check the indentation, brackets and quotes of this line and the one above"
}
