package wire

import "github.com/countersign-dev/countersign/envelope"

// A Pause stops one agent, one target, one agent on one target, or with neither named everything.
type Pause struct {
	Agent  string `json:"agent,omitempty"`
	Target string `json:"target,omitempty"`
	// Deployment is "" in a request for every deployment that the instance serves.
	Deployment string `json:"deployment,omitempty"`
	Reason     string `json:"reason,omitempty"`
	// By and At are set by the sidecar.
	By string             `json:"by,omitempty"`
	At envelope.Timestamp `json:"at,omitzero"`
}

// Covers reports whether the pause stops this agent on this target.
func (p Pause) Covers(agent, target string) bool {
	return (p.Agent == "" || p.Agent == agent) && (p.Target == "" || p.Target == target)
}

// Scope says what is paused, as in "agent support-bot".
func (p Pause) Scope() string {
	switch {
	case p.Agent != "" && p.Target != "":
		return "agent " + p.Agent + " on target " + p.Target
	case p.Agent != "":
		return "agent " + p.Agent
	case p.Target != "":
		return "target " + p.Target
	}
	return "everything"
}

// Pauses are the pauses in force.
type Pauses struct {
	Pauses []Pause `json:"pauses"`
}
