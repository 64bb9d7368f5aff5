package api

import (
	"net/http"

	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func (a *API) sealed(w http.ResponseWriter, r *http.Request, person string) error {
	query, err := readQuery(r, "deployment", "from", "after", "payloads")
	if err != nil {
		return err
	}
	q := wire.SealedQuery{Deployment: query.Get("deployment"), From: query.Get("from"), After: query.Get("after"), Payloads: query.Get("payloads") == "true"}
	if query.Has("payloads") && !q.Payloads && query.Get("payloads") != "false" {
		return wire.Invalid("payloads must be true or false")
	}
	page, err := a.Desk.Sealed(r.Context(), person, a.Notary, q)
	if err != nil {
		return err
	}
	return door.WriteJSON(w, http.StatusOK, page)
}
