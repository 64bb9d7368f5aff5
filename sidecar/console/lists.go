package console

import (
	"strings"

	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const pageLength = 50

type listView struct {
	Actions []wire.Listed
	// Newest and Older lead to other pages, or are "".
	Newest, Older string
	Filter        gate.Filter
	State         record.State
}

func (*listView) States() []record.State { return record.States() }

func (c *Console) list(v *visit, p page, q gate.Query, view *listView) error {
	q.Before, q.Limit = v.query("before"), pageLength
	listing, err := c.Desk.Search(v.r.Context(), v.Person, q, view.Filter)
	if err != nil {
		return err
	}
	view.Actions = listing.Actions
	query := v.r.URL.Query()
	if query.Del("before"); q.Before != "" {
		view.Newest = v.r.URL.Path + "?" + query.Encode()
	}
	if query.Set("before", listing.Before); listing.Before != "" {
		view.Older = v.r.URL.Path + "?" + query.Encode()
	}
	p.Tab = p.Template
	c.render(v, p, view)
	return nil
}

func (c *Console) queue(v *visit) error {
	return c.list(v, page{Template: "queue", Title: "Queue"}, gate.Query{States: []record.State{record.Pending}}, &listView{})
}

func (c *Console) unknown(v *visit) error {
	return c.list(v, page{Template: "unknown", Title: "Unknown outcomes"}, gate.Query{Unresolved: true}, &listView{})
}

func (c *Console) search(v *visit) error {
	const idLength = 26
	field := func(name string) string { return strings.TrimSpace(v.query(name)) }
	view := &listView{Filter: gate.Filter{Text: field("q"), Agent: field("agent"), Target: field("target"), Task: field("task")}}
	// A whole id is found however old it is.
	if id := strings.ToUpper(view.Filter.Text); len(id) == idLength {
		if _, err := c.Desk.Review(v.r.Context(), v.Person, id); err == nil {
			return v.redirect(actionPath(id))
		}
	}
	var q gate.Query
	if name := field("state"); name != "" {
		state, err := record.ParseState(name)
		if err != nil {
			return wire.Invalid("%v", err)
		}
		view.State, q.States = state, []record.State{state}
	}
	return c.list(v, page{Template: "search", Title: "Search"}, q, view)
}
