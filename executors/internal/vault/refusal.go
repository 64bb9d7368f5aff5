package vault

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/vault/api"

	"github.com/countersign-dev/countersign/executors/internal/scrub"
)

// A refusal is an answer with a status other than success.
type refusal struct {
	status int
	// said is Vault's own reason on one line, or "".
	said string
}

func newRefusal(status int, failure error, token string) *refusal {
	r := &refusal{status: status}
	// A 500 passes on whatever an engine's back end said, which may hold a password.
	if reason, ok := errors.AsType[*api.ResponseError](failure); ok && !reason.RawError && status != http.StatusInternalServerError {
		r.said = strings.Join(strings.Fields(strings.Join(reason.Errors, "; ")), " ")
		if _, list, ok := strings.Cut(r.said, " occurred: * "); ok {
			r.said = strings.ReplaceAll(list, " * ", "; ")
		}
	}
	r.hide(token)
	return r
}

func (r *refusal) hide(secret string) {
	if secret != "" {
		r.said = strings.ReplaceAll(r.said, secret, scrub.Marker)
	}
}

func (r *refusal) Error() string {
	switch {
	case r.status < http.StatusBadRequest:
		return "Vault redirects to another address, which is not followed; set vault.address to the active node or its load balancer"
	case r.said == "":
		return fmt.Sprintf("Vault answered %d; its log says why", r.status)
	}
	return fmt.Sprintf("Vault answered %d: %.300s", r.status, r.said)
}

// refusalIn returns the zero refusal for an error that holds none.
func refusalIn(err error) refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return *r
	}
	return refusal{}
}

func (r refusal) forbidden() bool { return r.status == http.StatusForbidden }

func (r refusal) deadToken() bool { return r.forbidden() && strings.Contains(r.said, "invalid token") }

// final reports whether asking again would get the same answer.
func (r refusal) final() bool {
	return r.status == http.StatusBadRequest || r.forbidden() || r.status == http.StatusNotFound
}

func errForbidden(capability, path string) error {
	return fmt.Errorf(`Vault's policy does not allow %q on %s, or nothing is mounted there; "countersign doctor" prints the policy to add`, capability, path) //nolint:staticcheck // a name
}
