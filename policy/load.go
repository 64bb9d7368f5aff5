package policy

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/util"
	"go.yaml.in/yaml/v3"
)

const mostProblems = 10

// Load compiles the Rego and data under dir. Its error has one line for each
// problem, with file, line and remedy.
func Load(dir string) (*Policy, error) {
	entries, err := list(dir)
	if err != nil {
		return nil, err
	}
	sources, err := read(dir, entries)
	if err != nil {
		return nil, err
	}
	return compile(dir, sources)
}

// A loader gathers a folder's content and what is wrong with it. Modules carry
// relative names, so that a reason shown to an agent holds no path of the host.
type loader struct {
	dir      string
	modules  map[string]*ast.Module
	data     ast.Object
	problems []string
}

func compile(dir string, sources []source) (*Policy, error) {
	l := &loader{dir: dir, modules: map[string]*ast.Module{}, data: ast.NewObject()}
	capabilities := deterministicCapabilities()
	for _, s := range sources {
		if isModule(s.name) {
			l.addModule(s, capabilities)
		} else if err := l.addData(s); err != nil {
			l.report(&ast.Location{File: s.name}, "%v", err)
		}
	}
	if err := l.err(); err != nil {
		return nil, err
	}
	l.checkContract()
	if err := l.err(); err != nil {
		return nil, err
	}

	ctx := context.Background()
	store := inmem.NewFromASTObject(l.data)
	txn, err := store.NewTransaction(ctx)
	if err != nil {
		return nil, err
	}
	compiler := withHints(ast.NewCompiler()).
		WithCapabilities(capabilities).
		WithPathConflictsCheck(storage.NonEmpty(ctx, store, txn))
	if compiler.Compile(l.modules); compiler.Failed() {
		l.reportOPA("", compiler.Errors)
		return nil, l.err()
	}
	used := usageOf(compiler, contractRules)
	l.checkUsage(compiler, used)
	if err := l.err(); err != nil {
		return nil, err
	}

	boundToNumber(used)
	p := &Policy{id: idOf(sources), compiler: compiler, store: store, txn: txn, sources: sources, groups: l.namedGroups(), timeout: evaluationTimeout}
	if p.decision, err = questionOf(compiler, decisionRules); err != nil {
		return nil, err
	}
	if defines(compiler, ruleVerify) {
		p.verification, err = questionOf(compiler, []string{ruleVerify})
	}
	return p, err
}

// A question is a compiled query, and the part of the input that it can read.
type question struct {
	query ast.Body
	reads *selection
}

func questionOf(compiler *ast.Compiler, rules []string) (*question, error) {
	query, err := compiler.QueryCompiler().Compile(queryOf(compiler, rules))
	return &question{query, selectionOf(usageOf(compiler, rules).inputRefs)}, err
}

func defines(compiler *ast.Compiler, rule string) bool {
	return len(compiler.GetRulesExact(packagePath.Append(ast.StringTerm(rule)))) > 0
}

// queryOf binds each of the rules that is defined to the set of its values.
func queryOf(compiler *ast.Compiler, rules []string) ast.Body {
	var query ast.Body
	for _, name := range rules {
		if !defines(compiler, name) {
			continue
		}
		values := ast.NewTerm(packagePath.Append(ast.StringTerm(name)))
		if !slices.Contains(setRules, name) {
			// A rule without a value would leave the whole query without a result.
			value := ast.VarTerm("value")
			values = ast.SetComprehensionTerm(value, ast.NewBody(ast.Equality.Expr(value, values)))
		}
		query.Append(ast.Equality.Expr(ast.VarTerm(name), values))
	}
	if len(query) == 0 {
		query.Append(ast.NewExpr(ast.BooleanTerm(true)))
	}
	return query
}

// nondeterministic reports whether a builtin reads more than its operands.
func nondeterministic(b *ast.Builtin) bool {
	// OPA leaves certificate checks unmarked, though they read the clock.
	return b.Nondeterministic || strings.HasPrefix(b.Name, ast.CryptoX509ParseAndVerifyCertificates.Name)
}

func deterministicCapabilities() *ast.Capabilities {
	capabilities := ast.CapabilitiesForThisVersion()
	capabilities.Builtins = slices.DeleteFunc(capabilities.Builtins, nondeterministic)
	capabilities.AllowNet = []string{} // nil would allow every host
	return capabilities
}

func (l *loader) addModule(s source, capabilities *ast.Capabilities) {
	module, err := ast.ParseModuleWithOpts(s.name, string(s.text), ast.ParserOptions{Capabilities: capabilities, ProcessAnnotation: true})
	if err != nil {
		l.reportOPA(s.name, err)
		return
	}
	l.modules[s.name] = module
}

// addData mounts a data file at its folder's path, as an OPA bundle does.
func (l *loader) addData(s source) error {
	value, err := parseData(s)
	if err != nil {
		return err
	}
	for folder := path.Dir(s.name); folder != "."; folder = path.Dir(folder) {
		value = ast.NewObject(ast.Item(ast.StringTerm(path.Base(folder)), ast.NewTerm(value)))
	}
	object, ok := value.(ast.Object)
	if !ok {
		return errors.New("data at the top of the policy folder must be an object")
	}
	for _, rule := range contractRules {
		if _, err := object.Find(packagePath[1:].Append(ast.StringTerm(rule))); err == nil {
			return fmt.Errorf("data cannot define %s.%s; write it as a rule", packageName, rule)
		}
	}
	merged, ok := l.data.Merge(object)
	if !ok {
		return errors.New("it sets a key that another data file sets too")
	}
	l.data = merged
	return nil
}

func parseData(s source) (ast.Value, error) {
	if path.Ext(s.name) == ".json" {
		return parseJSON(s.text)
	}
	// OPA's own reader lets a repeated key replace the first.
	var strict, document any
	if err := yaml.Unmarshal(s.text, &strict); err != nil {
		return nil, err
	}
	if strict == nil {
		return nil, errors.New("the file is empty")
	}
	if err := util.Unmarshal(s.text, &document); err != nil {
		return nil, err
	}
	return ast.InterfaceToValue(document)
}

func (l *loader) place(at *ast.Location) string {
	switch {
	case at == nil:
		return l.dir
	case at.Row == 0:
		return filepath.Join(l.dir, at.File)
	}
	return fmt.Sprintf("%s:%d", filepath.Join(l.dir, at.File), at.Row)
}

func (l *loader) report(at *ast.Location, format string, args ...any) {
	if problem := l.place(at) + ": " + fmt.Sprintf(format, args...); !slices.Contains(l.problems, problem) {
		l.problems = append(l.problems, problem)
	}
}

// reportOPA reports the errors of OPA's parser or compiler.
func (l *loader) reportOPA(file string, err error) {
	all, ok := errors.AsType[ast.Errors](err)
	if !ok {
		one, ok := errors.AsType[*ast.Error](err)
		if !ok {
			l.report(&ast.Location{File: file}, "%v", err)
			return
		}
		all = ast.Errors{one}
	}
	for _, e := range all {
		message := e.Message
		name, undefined := strings.CutPrefix(message, "undefined function ")
		if builtin := ast.BuiltinMap[name]; undefined && builtin != nil && nondeterministic(builtin) {
			message = name + " is not available: a decision may depend only on the action and the policy, not on the network, the clock or chance"
		}
		if undefined {
			message += libHint(name)
		}
		if strings.Contains(message, "keyword is required") {
			message += `; policies are Rego v1, as in: deny contains "the reason" if { ... }`
		}
		if e.Code == ast.TypeErr && e.Details != nil {
			message += " (" + strings.Join(strings.Fields(strings.Join(e.Details.Lines(), " ")), " ") + ")"
		}
		l.report(e.Location, "%s", message)
	}
}

func (l *loader) err() error {
	if len(l.problems) == 0 {
		return nil
	}
	lines := l.problems
	if more := len(lines) - mostProblems; more > 0 {
		lines = append(lines[:mostProblems:mostProblems], fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(lines, "\n"))
}
