package console

import (
	"errors"

	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func (c *Console) resolve(v *visit) error {
	id := v.r.PathValue("id")
	_, err := c.Desk.Resolve(v.r.Context(), v.Person, id, &wire.Resolution{Finding: record.Finding(v.posted("finding")), Comment: v.posted("comment")})
	return c.backToAction(v, id, err)
}

// backToAction ends a form's post on the action's page, with the refusal if there is one.
func (c *Console) backToAction(v *visit, id string, err error) error {
	if problem, refused := errors.AsType[*wire.Problem](err); refused {
		return c.showAction(v, problem)
	} else if err != nil {
		return err
	}
	return v.redirect(actionPath(id))
}
