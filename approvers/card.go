package approvers

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/envelope"
)

// A Card is what a person reads before deciding. Its text is as the agent wrote
// it: pass each value through [Visible] before showing it.
type Card struct {
	ID     string          `json:"id"`
	Digest envelope.Digest `json:"digest"`
	// Headline says what will happen: policy's summary, else the executor's.
	Headline string `json:"headline"`
	// State and Effect are the record's. Open is set while it takes votes.
	State  string `json:"state"`
	Effect string `json:"effect"`
	Open   bool   `json:"open,omitzero"`
	// Checking is set while the effect is being read back.
	Checking bool `json:"checking,omitzero"`
	// Alert, if set, is news that the groups in Tell must be given, though there is nothing to decide.
	Alert string   `json:"alert,omitempty"`
	Tell  []string `json:"tell,omitempty"`
	// Status says in one sentence where the action stands.
	Status   string          `json:"status"`
	Warnings []string        `json:"warnings,omitempty"`
	Agent    string          `json:"agent"`
	Task     string          `json:"task"`
	Surface  string          `json:"surface"`
	Target   envelope.Target `json:"target"`
	// Home is the replica that will run it, where the target is local to one.
	Home string `json:"home,omitempty"`
	// Reason is the agent's own claim. Nothing has checked it.
	Reason string `json:"reason,omitempty"`
	Needs  Tally  `json:"needs,omitempty"`
	Votes  []Vote `json:"votes,omitempty"`
	// Deadline is for deciding while the card is open, then for starting.
	Deadline envelope.Timestamp `json:"deadline,omitzero"`
	// Unreadable is set if Fields cannot show the action. It must not be approved.
	Unreadable bool `json:"unreadable,omitzero"`
	// Fields hold everything that will be sent.
	Fields []Field `json:"fields"`
}

// A Field is one labelled value on a card.
type Field struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Derived marks an aid to reading, which repeats another field in another form.
	Derived bool `json:"derived,omitzero"`
}

// WhoMayApprove names the one fact, besides votes, that follows the config and not the digest.
const WhoMayApprove = "Who may approve"

// Facts returns who proposes what, where, and who decides, in reading order.
func (c *Card) Facts() []Field {
	facts := []Field{{Name: "Agent", Value: c.Agent + " on " + c.Surface}, {Name: "Task", Value: c.Task}}
	add := func(name, value string) {
		if value != "" {
			facts = append(facts, Field{Name: name, Value: value})
		}
	}
	add("Target", c.target())
	add("Connects to", c.Target.ConnectTo)
	add("Local to", c.Home)
	add("Credential", c.Target.Credential)
	add("Pinned to", c.Target.Trust)
	add("Accepted doubts", c.Target.AcceptDoubts)
	for _, need := range c.Needs {
		add("Asked because", strings.Join(need.Reasons, "; "))
		eligible := need.Eligible
		if need.External != "" {
			eligible = append(slices.Clip(eligible), "members of "+need.External)
		}
		add(WhoMayApprove, fmt.Sprintf("%d of %s: %s%s", need.Quorum, need.Group, strings.Join(eligible, ", "), need.exclusion()))
	}
	for _, vote := range c.Votes {
		add("Vote", vote.String())
	}
	add("Agent's reason (unverified)", c.Reason)
	return facts
}

func (c *Card) target() string {
	address := c.Target.Address
	if c.Target.User != "" {
		address = c.Target.User + "@" + address
	}
	text := c.Target.Name + " at " + address
	var labels []string
	for _, name := range slices.Sorted(maps.Keys(c.Target.Labels)) {
		labels = append(labels, name+"="+c.Target.Labels[name])
	}
	if len(labels) > 0 {
		text += " (" + strings.Join(labels, ", ") + ")"
	}
	return text
}

func (v Vote) String() string {
	text := v.Person + " approved"
	if v.Choice == Deny {
		text = v.Person + " denied"
	}
	if v.Comment != "" {
		text += ": " + v.Comment
	}
	return text
}

// Text draws the whole card for a terminal, with times in zone. The lines of a
// value stand behind a bar, so that no value can pass for a line of the card.
func (c *Card) Text(zone *time.Location) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n%s\n", VisibleLine(c.Headline), VisibleLine(c.Status))
	for _, warning := range c.Warnings {
		fmt.Fprintf(&out, "Warning: %s\n", VisibleLine(warning))
	}
	facts := c.Facts()
	if c.Deadline != 0 {
		facts = append(facts, Field{Name: "Deadline", Value: c.Deadline.Time().In(zone).Format("Mon 2 Jan 15:04:05 MST")})
	}
	facts = append(facts, Field{Name: "Id", Value: c.ID}, Field{Name: "Digest", Value: string(c.Digest)})
	out.WriteString("\n")
	width := 0
	for _, fact := range facts {
		width = max(width, len(fact.Name)+1)
	}
	for _, fact := range facts {
		fmt.Fprintf(&out, "%-*s %s\n", width, fact.Name+":", VisibleLine(fact.Value))
	}
	for _, field := range c.Fields {
		fmt.Fprintf(&out, "\n%s:\n", VisibleLine(field.Name))
		for line := range strings.SplitSeq(Visible(field.Value), "\n") {
			fmt.Fprintf(&out, "  │ %s\n", line)
		}
	}
	return out.String()
}
