package api

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/internal/suggest"
	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func readJSON[T any](w http.ResponseWriter, r *http.Request, v *load.Visit, limit int) (*T, error) {
	body, err := door.ReadBody(w, r, v, limit)
	if err != nil {
		return nil, err
	}
	if len(body) == 0 {
		return nil, wire.Invalid("the body is empty; it must be a JSON object")
	}
	value := new(T)
	if err := strictjson.Unmarshal(body, value, ""); err != nil {
		return nil, wire.Invalid("%v", err)
	}
	return value, nil
}

// readQuery refuses parameters that are not known, so that a typing error is not silently a default.
func readQuery(r *http.Request, known ...string) (url.Values, error) {
	if r.URL.RawQuery == "" {
		return nil, nil
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, wire.Invalid("the query string: %v", err)
	}
	for name := range query {
		if !slices.Contains(known, name) {
			return nil, wire.Invalid("unknown query parameter %.64q; %s", name, suggest.Hint(name, known))
		}
	}
	return query, nil
}

func (a *API) readWait(r *http.Request, usual time.Duration) (time.Duration, error) {
	query, err := readQuery(r, "wait")
	if err != nil || !query.Has("wait") {
		return usual, err
	}
	wait, err := time.ParseDuration(query.Get("wait"))
	if err != nil || wait < 0 {
		return 0, wire.Invalid("wait must be a duration with its unit, such as 25s or 2m")
	}
	return min(wait, a.Times.MaxWait), nil
}

func readLimit(query url.Values, usual, most int) (int, error) {
	if !query.Has("limit") {
		return usual, nil
	}
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 1 || limit > most {
		return 0, wire.Invalid("limit must be a whole number from 1 to %d", most)
	}
	return limit, nil
}
