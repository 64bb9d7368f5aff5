package api

import (
	"net/http"

	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func (a *API) propose(v *load.Visit, w http.ResponseWriter, r *http.Request, agent string) error {
	wait, err := a.readWait(r, a.Times.Wait)
	if err != nil {
		return err
	}
	if len(r.Header["Idempotency-Key"]) > 1 {
		return wire.Invalid("send one Idempotency-Key header, not several")
	}
	if err := v.Propose(); err != nil {
		return err
	}
	proposal, err := readJSON[wire.Proposal](w, r, v, door.LargestAction(a.Limits.Payload))
	if err != nil {
		return err
	}
	action, err := a.Gate.Propose(v, agent, proposal, r.Header.Get("Idempotency-Key"), wait)
	return a.writeAction(v, w, r, action, err)
}

func (a *API) read(v *load.Visit, w http.ResponseWriter, r *http.Request, agent string) error {
	// The mux sends HEAD here too, and its caller would never see the result that it was handed.
	if r.Method == http.MethodHead {
		return wire.Refuse(wire.MethodNotAllowed, "Use GET.", "an action cannot be read with HEAD")
	}
	wait, err := a.readWait(r, 0)
	if err != nil {
		return err
	}
	action, err := a.Gate.Read(v, agent, r.PathValue("id"), wait)
	return a.writeAction(v, w, r, action, err)
}

func (a *API) execute(v *load.Visit, w http.ResponseWriter, r *http.Request, agent string) error {
	wait, err := a.readWait(r, a.Times.Wait)
	if err != nil {
		return err
	}
	// The proposal's own body may be sent again; its reason and run change nothing.
	presented, err := readJSON[wire.Proposal](w, r, v, door.LargestAction(a.Limits.Payload))
	if err != nil {
		return err
	}
	action, err := a.Gate.Execute(v, agent, r.PathValue("id"), presented.Presentation(), wait)
	return a.writeAction(v, w, r, action, err)
}

func (a *API) withdraw(v *load.Visit, w http.ResponseWriter, r *http.Request, agent string) error {
	action, err := a.Gate.Withdraw(v, agent, r.PathValue("id"))
	return a.writeAction(v, w, r, action, err)
}

func (a *API) writeAction(v *load.Visit, w http.ResponseWriter, r *http.Request, action *wire.Action, err error) error {
	if err != nil {
		return err
	}
	v.DropBody()
	status := http.StatusOK
	if !action.State.Over() {
		status = http.StatusAccepted
		w.Header().Set("Location", "/v1/actions/"+action.ID)
	}
	// Asked before writing, since a caller may hang up as soon as it has its answer.
	left := r.Context().Err() != nil
	err = door.WriteJSON(w, status, action)
	if left || err != nil || http.NewResponseController(w).Flush() != nil {
		a.Gate.Missed(action)
	}
	return err
}
