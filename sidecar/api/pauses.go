package api

import (
	"context"
	"net/http"

	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func (a *API) pauses(w http.ResponseWriter, r *http.Request, person string) error {
	pauses, err := a.Desk.Pauses(r.Context(), person)
	if err != nil {
		return err
	}
	return door.WriteJSON(w, http.StatusOK, &wire.Pauses{Pauses: pauses})
}

// changePauses answers with the pauses that are in force afterwards.
func (a *API) changePauses(change func(context.Context, string, wire.Pause) error) call {
	return func(w http.ResponseWriter, r *http.Request, person string) error {
		pause, err := readJSON[wire.Pause](w, r, nil, door.SmallRequest)
		if err == nil {
			err = change(r.Context(), person, *pause)
		}
		if err != nil {
			return err
		}
		return a.pauses(w, r, person)
	}
}
