package main

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/oklog/ulid/v2"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/internal/suggest"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar/audit"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/replay"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

type policyExplainCmd struct {
	Subject string `arg:"" help:"A target's name, @FILE with a proposal as JSON, or a recorded action's id."`
	Method  string `arg:"" optional:"" help:"The HTTP method."`
	Path    string `arg:"" optional:"" help:"The path, with its query."`
	requestFlags
	Agent  string `placeholder:"NAME" help:"Who proposes it, where the config has several agents."`
	Task   string `env:"COUNTERSIGN_TASK" placeholder:"ID" help:"The task that the action is part of; by default cli."`
	Policy string `placeholder:"DIR" help:"The policy's folder; by default the config's."`
	recordFlags
}

func (*policyExplainCmd) Help() string {
	return `Nothing is sent. A proposal needs no secret and no running sidecar. For example:

	countersign policy explain payments POST /v1/refunds -d '{"amount":90000}'
	countersign policy explain @proposal.json
	countersign policy explain 01ARZ3NDEKTSV4RRFFQ69G5FAV --from export.jsonl`
}

func (c *policyExplainCmd) Run(ctx context.Context, u *ui) error {
	folder, err := c.policyFolder(c.Policy)
	if err != nil {
		return err
	}
	candidate, err := folder.candidate()
	if err != nil {
		return err
	}
	var k *replay.Case
	if id, notID := ulid.ParseStrict(c.Subject); notID == nil && c.Method == "" && c.Arguments == "" {
		k, err = c.recorded(ctx, u, candidate, id.String())
	} else {
		k, err = c.proposed(ctx, folder.config, candidate.Targets)
	}
	var e *explanation
	if err == nil {
		e, err = explainCase(ctx, candidate, k)
	}
	if errors.Is(err, replay.ErrNeedsPayload) {
		return fail(exitError, codePolicy, "give --from an export that has payloads, or explain the request as a proposal", "%v", err)
	} else if err != nil {
		return err
	}
	return u.print(e, e.text())
}

// recorded takes the last decision, since an action can be reissued.
func (c *policyExplainCmd) recorded(ctx context.Context, u *ui, candidate replay.Candidate, id string) (*replay.Case, error) {
	source, done, err := c.records(ctx, u, io.Discard)
	if err != nil {
		return nil, err
	}
	defer done()
	var found *audit.Action
	for action, err := range source.Actions() {
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return nil, unreadRecords(err)
		}
		if action.Decision.ID == id {
			found = action
		}
	}
	if found == nil {
		return nil, fail(exitRefused, wire.NotFound, "check the id; for an older action, give --from the archive folder", "these records hold no decision on %s", id)
	}
	return candidate.Restore(found)
}

func (c *policyExplainCmd) proposed(ctx context.Context, conf *config.Config, targets *executors.Rehearser) (*replay.Case, error) {
	if conf == nil {
		return nil, misuse(noConfigHint(), "there is no config at %s to find the target in", c.path())
	}
	p, err := c.proposal(ctx)
	if err != nil {
		return nil, err
	}
	actor, agents := c.Agent, slices.Sorted(maps.Keys(conf.Agents))
	switch {
	case actor == "" && len(agents) == 1:
		actor = agents[0]
	case actor == "":
		return nil, misuse("say who proposes it with --agent NAME", "%s lists %d agents", c.path(), len(agents))
	case !slices.Contains(agents, actor):
		return nil, misuse(suggest.Hint(actor, agents), "%s does not list %q under agents", c.path(), actor)
	}
	request, err := targets.Prepare(p.Target, p.Arguments)
	if err != nil {
		return nil, misuse("correct this; the sidecar would refuse it before asking policy", "%v", err)
	}
	k := &replay.Case{Action: envelope.Action{Actor: actor, TaskID: cmp.Or(p.TaskID, c.Task, defaultTask)}, Request: request, Whole: true}
	request.Bind(&k.Action)
	return k, nil
}

func (c *policyExplainCmd) proposal(ctx context.Context) (*wire.Proposal, error) {
	if !strings.HasPrefix(c.Subject, "@") {
		arguments, err := c.arguments(ctx, c.Method, c.Path, c.configFlag.command("policy", "explain", c.Subject, "GET", "/v1/balance"))
		return &wire.Proposal{Target: c.Subject, Arguments: arguments}, err
	}
	if c.Method != "" || c.Arguments != "" || c.Data != "" || len(c.Header) > 0 {
		return nil, misuse("put them into the file", "%s takes the place of METHOD, PATH, -H, -d and --arguments", c.Subject)
	}
	text, err := readValue(ctx, c.Subject)
	if err != nil {
		return nil, err
	}
	p := new(wire.Proposal)
	if err := json.Unmarshal(text, p, json.RejectUnknownMembers(true)); err != nil {
		return nil, misuse(`give an object such as {"target":"payments","arguments":{"method":"GET","path":"/"}}`, "%s: %v", c.Subject, strictjson.Explain(err, ""))
	}
	return p, nil
}

type explanation struct {
	PolicyID string `json:"policy_id"`
	// Evaluations has a second one for a doubtful request.
	Evaluations []evaluation `json:"evaluations"`
	Doubts      []string     `json:"doubts,omitempty"`
	// WithoutPayload is set if the input lacks a payload that no rule read.
	WithoutPayload bool            `json:"without_payload,omitzero"`
	Decision       replay.Outcome  `json:"decision"`
	Summary        string          `json:"summary,omitempty"`
	Recorded       *replay.Outcome `json:"recorded,omitzero"`
	RecordedUnder  string          `json:"recorded_policy_id,omitempty"`
	// WhileRoom are the budgets that an allow depends on.
	WhileRoom []room `json:"while_room,omitempty"`
	// ReadBack is how verify is evaluated before sending, and ReadBackFault why no read would follow.
	ReadBack      []policy.RuleResult `json:"read_back,omitempty"`
	ReadBackFault string              `json:"read_back_fault,omitempty"`
	GoesStale     bool                `json:"goes_stale,omitzero"`
}

type room struct {
	Budget string `json:"budget"`
	Else   string `json:"else"`
}

type evaluation struct {
	Input jsontext.Value      `json:"input,omitzero"`
	Rules []policy.RuleResult `json:"rules"`
}

func explainCase(ctx context.Context, candidate replay.Candidate, k *replay.Case) (*explanation, error) {
	decision, trace, err := candidate.Explain(ctx, k)
	if err != nil {
		return nil, err
	}
	e := &explanation{
		PolicyID: candidate.Policy.ID(), Doubts: k.Request.Doubts(), WithoutPayload: !k.Whole,
		Decision: replay.OutcomeOf(decision), Summary: decision.Summary, RecordedUnder: k.Action.PolicyID,
	}
	if k.Recorded.Verdict != "" {
		e.Recorded, e.GoesStale = &k.Recorded, k.GoesStale(decision)
	}
	for _, b := range decision.Budgets {
		if decision.Verdict == policy.Allow {
			e.WhileRoom = append(e.WhileRoom, room{b.Name, replay.Outcome{Verdict: policy.Ask, Asks: []envelope.Ask{b.Beyond}}.Who()})
		}
	}
	if decision.Verdict != policy.Deny {
		evaluated, fault := candidate.ExplainReadBack(ctx, k)
		if evaluated != nil {
			e.ReadBack = evaluated.Rules()
		}
		if fault != nil {
			e.ReadBackFault = fault.Error()
		}
	}
	for _, evaluated := range trace.Evaluations {
		// A part that no rule reads may be too large to build, and the decision is good without it.
		input, _ := evaluated.Input()
		e.Evaluations = append(e.Evaluations, evaluation{input, evaluated.Rules()})
	}
	return e, nil
}

func (e *explanation) text() string {
	var out lines
	for i, evaluated := range e.Evaluations {
		if i > 0 {
			out.add("The request is doubtful, so it is evaluated again with no parsed body and an empty query.")
		} else {
			e.addInput(&out, evaluated.Input.Clone())
		}
		addRules(&out, "Fired:", evaluated.Rules, func(r policy.RuleResult) bool { return !r.Helper && r.Values != nil })
		addRules(&out, "Did not fire:", evaluated.Rules, func(r policy.RuleResult) bool { return !r.Helper && r.Values == nil })
		addRules(&out, "Rules that these read:", evaluated.Rules, func(r policy.RuleResult) bool { return r.Helper })
	}
	addRules(&out, "Read-back, as planned before the target answers:", e.ReadBack, func(r policy.RuleResult) bool { return !r.Helper })
	if e.ReadBackFault != "" {
		out.add("Read-back: %s", e.ReadBackFault)
	}
	for _, doubt := range e.Doubts {
		out.add("Doubt: %s", doubt)
	}
	if e.Recorded != nil {
		under := "this policy"
		if e.RecordedUnder != e.PolicyID {
			under = "another policy, " + e.RecordedUnder
		}
		out.add("Recorded: %s: %s (under %s)", e.Recorded.Who(), e.Recorded.Why(), under)
	}
	out.add("Decision: %s: %s", e.Decision.Who(), e.Decision.Why())
	for _, r := range e.WhileRoom {
		out.add("  while budget \"%s\" has room, else %s", r.Budget, r.Else)
	}
	if e.GoesStale {
		out.add("If it is still waiting it goes stale: this policy pins state that was not read for it.")
	}
	return out.String()
}

func (e *explanation) addInput(out *lines, input jsontext.Value) {
	if input.Indent(jsontext.WithIndent("  ")) != nil {
		out.add("The input is too large to show.")
		return
	}
	if e.WithoutPayload {
		out.add("The payload was not kept, and no rule reads it.")
	}
	out.add("Input:")
	for line := range strings.SplitSeq(string(input), "\n") {
		text := strings.TrimLeft(line, " ")
		out.add("  │ %*s%s", len(line)-len(text), "", text)
	}
	out.add("")
}

func addRules(out *lines, heading string, rules []policy.RuleResult, wanted func(policy.RuleResult) bool) {
	if !slices.ContainsFunc(rules, wanted) {
		return
	}
	out.add("%s", heading)
	for _, rule := range rules {
		switch {
		case !wanted(rule):
		case rule.Failed != nil:
			out.add("  %-16s %s stops at %s: %.200s", rule.Place, rule.Name, rule.Failed.Place, rule.Failed.Text)
		default:
			out.add("  %-16s %s gives %.500s", rule.Place, rule.Name, strings.Join(rule.Values, ", "))
		}
	}
	out.add("")
}
