package replay

// A Report says what a candidate would change. Each action is in exactly one of
// Unchanged, Loosened, Tightened, NeedPayload, NotCompared and Unreadable.
type Report struct {
	PolicyID  string `json:"policy_id"`
	Actions   int    `json:"actions"`
	Unchanged int    `json:"unchanged"`
	Loosened  int    `json:"loosened"`
	Tightened int    `json:"tightened"`
	// Changes has the loosenings first, and within a kind the commonest.
	Changes     []*Change `json:"changes"`
	NeedPayload Sample    `json:"need_payload"`
	Unreadable  Sample    `json:"unreadable"`
	// NotCompared have budgets, pins or a read-back that may have changed.
	NotCompared Sample `json:"not_compared"`
	// Stale are waiting when the records end, and a new pin would end them.
	Stale Sample `json:"stale"`
	// Cards has the rule that asks most often first.
	Cards []*Cards `json:"cards"`
}

// Undecided counts the actions of which it is not known whether they change.
func (r *Report) Undecided() int {
	return r.NeedPayload.Count + r.NotCompared.Count + r.Unreadable.Count
}

// A Sample counts actions, and shows the earliest.
type Sample struct {
	Count    int       `json:"count"`
	Examples []Example `json:"examples"`
}

// An Example is one action. Its text may be the agent's.
type Example struct {
	ID       string `json:"id"`
	Agent    string `json:"agent,omitempty"`
	Headline string `json:"headline,omitempty"`
	// OwnRead is set for a pin's or a read-back's read.
	OwnRead bool `json:"own_read,omitzero"`
	// Why is the reason of the new decision, or for there being none.
	Why string `json:"why,omitempty"`
}

// A Change is the actions on one target that change in the same way.
type Change struct {
	Kind    Kind   `json:"kind"`
	Loosens bool   `json:"loosens"`
	Target  string `json:"target"`
	Was     string `json:"was"`
	Now     string `json:"now"`
	Sample
}

// Cards counts the actions that one of the candidate's rules takes to people,
// and what people answered when those actions were recorded.
type Cards struct {
	// Place is "" for an ask that no rule made, as when none matches.
	Place string `json:"place"`
	// Reason is the first, in alphabetical order, that the rule gave.
	Reason   string `json:"reason"`
	Count    int    `json:"count"`
	Approved int    `json:"approved"`
	Denied   int    `json:"denied"`
	// AlwaysApproved is set if people approved enough of them to tell, and denied none.
	AlwaysApproved bool `json:"always_approved"`
}
