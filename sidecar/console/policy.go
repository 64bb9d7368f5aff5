package console

import (
	"strings"

	"github.com/countersign-dev/countersign/approvers"
)

type policyView struct {
	// ID is "" on an instance that runs nothing.
	ID string
	// Fault is why the newest policy is not in force.
	Fault string
	Files []block
}

func (c *Console) policy(v *visit) error {
	inForce, err := c.Desk.Policy(v.Person)
	if err != nil {
		return err
	}
	var view policyView
	if err := c.PolicyError(); err != nil {
		view.Fault = approvers.Visible(strings.TrimSpace(err.Error()))
	}
	if inForce != nil {
		view.ID = inForce.ID()
		for _, source := range inForce.Sources() {
			lines := strings.ReplaceAll(strings.TrimSpace(string(source.Text)), "\r\n", "\n")
			text, rest := cut(approvers.Visible(lines), sheetSize)
			view.Files = append(view.Files, block{Name: source.Name, Text: text, RunsOff: rest != ""})
		}
	}
	c.render(v, page{Template: "policy", Title: "Policy", Tab: "policy"}, view)
	return nil
}
