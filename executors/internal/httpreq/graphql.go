package httpreq

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// mostTokens bounds the parser's time and the depth of its recursion.
const mostTokens = 15_000

var errUnparsedDocument = errors.New("the document does not parse, or is too long")

// storedDocumentIDs name a document that the server holds, and may prefer to the one sent.
var storedDocumentIDs = []string{"id", "documentId", "doc_id", "queryId"}

func mattersToGraphQL(member string) bool {
	is := func(name string) bool { return strings.EqualFold(name, member) }
	return is("query") || is("operationName") || is("extensions") || slices.ContainsFunc(storedDocumentIDs, is)
}

// An operation is the one that a GraphQL server would run.
type operation struct {
	kind, name string
	// fields are the root fields by their real names, not their aliases.
	fields []string
}

func (r *Request) readGraphQL(c content) {
	var err error
	if r.graphql, err = r.findOperation(c); err == nil {
		return
	}
	kind := unclearGraphQL
	if c.declaresGraphQL && errors.Is(err, errUnparsedDocument) {
		kind = unparsedBody
	}
	r.doubt(kind, "Policy cannot tell which GraphQL operation would run: %v.", err)
}

// findOperation returns nil and no error for a request that is not GraphQL.
func (r *Request) findOperation(c content) (*operation, error) {
	atEndpoint := c.declaresGraphQL || isGraphQLPath(r.segments)
	if !atEndpoint && len(r.query)+len(c.members)+len(c.batch) == 0 {
		return nil, nil
	}
	find := func(name string) []string { return append(r.query.find(name), c.members.find(name)...) }
	suspect := func(document string) bool { return atEndpoint || looksLikeGraphQL(document) }
	documents, names := find("query"), find("operationName")
	isGraphQL := slices.ContainsFunc(documents, suspect)
	stored := slices.ContainsFunc(find("extensions"), func(text string) bool { return strings.Contains(text, "persistedQuery") }) ||
		(isGraphQL || atEndpoint) && slices.ContainsFunc(storedDocumentIDs, func(id string) bool { return find(id) != nil })
	switch {
	case slices.ContainsFunc(c.batch, suspect):
		return nil, errors.New("the body is a batch")
	case stored:
		return nil, errors.New("the request names a document that the server holds")
	case !isGraphQL && atEndpoint && r.method == http.MethodPost:
		return nil, errors.New("the request has no query")
	case !isGraphQL:
		return nil, nil
	case len(documents) > 1 || len(names) > 1:
		return nil, errors.New("there is more than one query or operationName")
	case len(r.body) > 0 && (r.query.find("query") != nil || r.query.find("operationName") != nil):
		return nil, errors.New("both the URL and the body could choose it")
	}
	return resolve(documents[0], strings.Join(names, ""))
}

func isGraphQLPath(segments []string) bool {
	return len(segments) > 0 && strings.EqualFold(strings.TrimSuffix(segments[len(segments)-1], ".json"), "graphql")
}

// looksLikeGraphQL tells a document, even one that does not parse here, from a
// search string, SQL, PromQL or JSON.
func looksLikeGraphQL(document string) bool {
	beforeLastBrace, _, found := strings.CutLast(document, "{")
	if !found {
		return false
	}
	start := skipIgnored(document)
	selection, braced := strings.CutPrefix(start, "{")
	if !braced {
		// A document may also open with a description in quotes.
		return hasAnyPrefix(start, "query", "subscription", "fragment") || strings.Contains(beforeLastBrace, "mutation") ||
			strings.HasPrefix(start, `"`) && containsAny(beforeLastBrace, "query", "subscription")
	}
	selection = skipIgnored(selection)
	afterName := strings.TrimLeftFunc(selection, func(c rune) bool { return c == '_' || unicode.IsLetter(c) || unicode.IsDigit(c) })
	if afterName == selection {
		return strings.HasPrefix(selection, "...")
	}
	afterName = skipIgnored(afterName)
	return strings.HasPrefix(afterName, "...") || !hasAnyPrefix(afterName, "=", "!", "~", "<", ">", ".")
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// skipIgnored skips comments, commas and anything that a lexer may take for white space.
func skipIgnored(s string) string {
	for {
		s = strings.TrimLeftFunc(s, func(c rune) bool { return c == ',' || c == ' ' || !unicode.IsPrint(c) })
		end := strings.IndexAny(s, "\r\n")
		if !strings.HasPrefix(s, "#") || end < 0 {
			return s
		}
		s = s[end:]
	}
}

func resolve(text, name string) (*operation, error) {
	if strings.Contains(text, "#") && containsAny(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\u0085", "\u2028", "\u2029") {
		return nil, errors.New("servers disagree about where its comments end")
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: text}, mostTokens)
	if err != nil {
		return nil, errUnparsedDocument
	}
	candidates := slices.DeleteFunc(document.Operations, func(op *ast.OperationDefinition) bool { return name != "" && op.Name != name })
	if len(candidates) != 1 {
		return nil, errors.New("operationName does not pick exactly one")
	}
	roots := rootFields{unvisited: map[string]ast.SelectionSet{}}
	for _, fragment := range document.Fragments {
		if _, twice := roots.unvisited[fragment.Name]; twice {
			return nil, errors.New("two fragments have one name")
		}
		roots.unvisited[fragment.Name] = fragment.SelectionSet
	}
	chosen := candidates[0]
	if !roots.collect(chosen.SelectionSet) {
		return nil, errors.New("a fragment is not defined")
	}
	slices.Sort(roots.names)
	return &operation{kind: string(chosen.Operation), name: chosen.Name, fields: slices.Compact(roots.names)}, nil
}

type rootFields struct {
	names []string
	// unvisited holds each fragment's selections, emptied on the first visit so that cycles end.
	unvisited map[string]ast.SelectionSet
}

// collect reports whether every fragment that it met is defined.
func (f *rootFields) collect(selections ast.SelectionSet) bool {
	for _, selection := range selections {
		var inner ast.SelectionSet
		defined := true
		switch s := selection.(type) {
		case *ast.Field:
			f.names = append(f.names, s.Name)
		case *ast.InlineFragment:
			inner = s.SelectionSet
		case *ast.FragmentSpread:
			inner, defined = f.unvisited[s.Name]
			f.unvisited[s.Name] = nil
		}
		if !defined || !f.collect(inner) {
			return false
		}
	}
	return true
}
