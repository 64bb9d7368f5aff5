package api

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/gate"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func (a *API) list(w http.ResponseWriter, r *http.Request, person string) error {
	query, err := readQuery(r, "state", "unresolved", "before", "limit")
	if err != nil {
		return err
	}
	q := gate.Query{Before: query.Get("before")}
	if q.Unresolved, err = strconv.ParseBool(cmp.Or(query.Get("unresolved"), "false")); err != nil {
		return wire.Invalid("unresolved must be true or false")
	}
	if q.Limit, err = readLimit(query, 50, 500); err != nil {
		return err
	}
	for name := range strings.FieldsFuncSeq(strings.Join(query["state"], ","), func(r rune) bool { return r == ',' }) {
		state, err := record.ParseState(name)
		if err != nil {
			return wire.Invalid("%v", err)
		}
		q.States = append(q.States, state)
	}
	listing, err := a.Desk.List(r.Context(), person, q)
	if err != nil {
		return err
	}
	return door.WriteJSON(w, http.StatusOK, listing)
}

func (a *API) review(w http.ResponseWriter, r *http.Request, person string) error {
	review, err := a.Desk.Review(r.Context(), person, r.PathValue("id"))
	if err != nil {
		return err
	}
	return door.WriteJSON(w, http.StatusOK, review)
}

func (a *API) vote(w http.ResponseWriter, r *http.Request, person string) error {
	ballot, err := readJSON[wire.Ballot](w, r, nil, door.SmallRequest)
	if err != nil {
		return err
	}
	review, err := a.Desk.Cast(r.Context(), approvers.Voter{Person: person, Via: "token"}, r.PathValue("id"), ballot)
	if err != nil {
		return err
	}
	return door.WriteJSON(w, http.StatusOK, review)
}

func (a *API) resolve(w http.ResponseWriter, r *http.Request, person string) error {
	resolution, err := readJSON[wire.Resolution](w, r, nil, door.SmallRequest)
	if err != nil {
		return err
	}
	review, err := a.Desk.Resolve(r.Context(), person, r.PathValue("id"), resolution)
	if err != nil {
		return err
	}
	return door.WriteJSON(w, http.StatusOK, review)
}

func (a *API) claims(w http.ResponseWriter, r *http.Request, person string) error {
	query, err := readQuery(r, "deployment", "after", "limit")
	if err != nil {
		return err
	}
	limit, err := readLimit(query, 1000, 10000)
	if err != nil {
		return err
	}
	page, err := a.Desk.Audit(r.Context(), person, query.Get("deployment"), query.Get("after"), limit)
	if err != nil {
		return err
	}
	return door.WriteJSON(w, http.StatusOK, page)
}
