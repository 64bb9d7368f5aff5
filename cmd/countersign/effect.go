package main

import (
	"fmt"

	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// settled reports whether waiting would tell nothing more.
func settled(a *wire.Action) bool { return a.State.Over() && !a.Checking }

func tookEffect(a *wire.Action) bool {
	return a.Effect == record.Confirmed || a.Resolution.Finding == record.Ran
}

func lacksEffect(a *wire.Action) bool {
	return a.Effect == record.Contradicted || a.Resolution.Finding == record.DidNotRun
}

func stateAndEffect(a *wire.Action) string {
	switch {
	case a.Checking:
		return fmt.Sprintf("%s, checking its effect", a.State)
	case a.Observation.Effect != "":
		return fmt.Sprintf("%s, effect %s", a.State, a.Effect)
	}
	return string(a.State)
}

// noteEffect warns where a target's answer is not the whole truth.
func noteEffect(u *ui, a *wire.Action) {
	if a.Checking || a.Unresolved || lacksEffect(a) {
		u.note("warning: %s", a.Next)
	}
}
