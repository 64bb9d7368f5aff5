package console

import (
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func readPause(field func(name string) string) wire.Pause {
	return wire.Pause{
		Agent: strings.TrimSpace(field("agent")), Target: strings.TrimSpace(field("target")),
		Deployment: field("deployment"), Reason: field("reason"),
	}
}

func (c *Console) pauses(v *visit) error {
	c.render(v, page{Template: "pauses", Title: "Emergency stop", Tab: "pauses"}, nil)
	return nil
}

func (c *Console) confirmPause(v *visit) error {
	if !c.Directory.Operates(v.Person) {
		return wire.Refuse(wire.Forbidden, "Ask a member of the group "+approvers.Operators+".", "%s may not pause", v.Person)
	}
	c.render(v, page{Template: "confirm", Title: "Confirm the stop", Tab: "pauses"}, readPause(v.query))
	return nil
}

func (c *Console) pause(v *visit) error {
	if err := c.Desk.Pause(v.r.Context(), v.Person, readPause(v.posted)); err != nil {
		return err
	}
	return v.redirect(root + "pauses")
}

func (c *Console) resume(v *visit) error {
	if err := c.Desk.Resume(v.r.Context(), v.Person, readPause(v.posted)); err != nil {
		return err
	}
	return v.redirect(root + "pauses")
}
