package payments

import (
	"encoding/json/v2"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Amounts are in cents.
type (
	charge struct {
		ID       string `json:"id"`
		Amount   int64  `json:"amount"`
		Refunded int64  `json:"refunded"`
	}
	refund struct {
		ID     string `json:"id"`
		Charge string `json:"charge"`
		Amount int64  `json:"amount"`
		Note   string `json:"note,omitempty"`
	}
)

func (c charge) id() string { return c.ID }
func (r refund) id() string { return r.ID }

type entry interface{ id() string }

type books struct {
	charges []charge
	refunds []refund
}

func openingBooks() books {
	return books{charges: []charge{{ID: "ch_1", Amount: 2_500_000}, {ID: "ch_2", Amount: 4_200}}}
}

func (b *books) handle(r *http.Request, body []byte) reply {
	collection, id, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1/"), "/")
	switch route := r.Method + " " + collection; {
	case route == "GET balance" && id == "":
		return respond(http.StatusOK, map[string]int64{"available": b.balance()})
	case route == "GET charges":
		return read(b.charges, id)
	case route == "GET refunds":
		return read(b.refunds, id)
	case route == "POST refunds" && id == "":
		asked, err := parseRefund(r.Header.Get("Content-Type"), body)
		if err != nil {
			return refuse(http.StatusBadRequest, `send JSON or a form with "charge" and a whole "amount" in cents`)
		}
		return b.refund(asked)
	}
	return refuse(http.StatusNotFound, "this API has GET /v1/balance, /v1/charges and /v1/refunds, and POST /v1/refunds")
}

func (b *books) balance() (cents int64) {
	for _, c := range b.charges {
		cents += c.Amount - c.Refunded
	}
	return cents
}

func find[T entry](entries []T, id string) int {
	return slices.IndexFunc(entries, func(e T) bool { return e.id() == id })
}

// read answers with one entry, or with all of them if id is "".
func read[T entry](entries []T, id string) reply {
	if id == "" {
		return respond(http.StatusOK, entries)
	}
	if i := find(entries, id); i >= 0 {
		return respond(http.StatusOK, entries[i])
	}
	return refuse(http.StatusNotFound, "no such id")
}

func parseRefund(contentType string, body []byte) (r refund, err error) {
	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != "application/x-www-form-urlencoded" {
		err = json.Unmarshal(body, &r)
		return r, err
	}
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return r, err
	}
	r.Charge, r.Note = form.Get("charge"), strings.ToValidUTF8(form.Get("note"), "\uFFFD")
	r.Amount, err = strconv.ParseInt(form.Get("amount"), 10, 64)
	return r, err
}

func (b *books) refund(r refund) reply {
	i := find(b.charges, r.Charge)
	if i < 0 {
		return refuse(http.StatusNotFound, "no such charge; GET /v1/charges lists them")
	}
	c := &b.charges[i]
	if left := c.Amount - c.Refunded; r.Amount < 1 || r.Amount > left {
		return refuse(http.StatusBadRequest, fmt.Sprintf("the amount must be positive, and %d cents of this charge are left", left))
	}
	c.Refunded += r.Amount
	r.ID = fmt.Sprintf("re_%d", len(b.refunds)+1)
	b.refunds = append(b.refunds, r)
	return respond(http.StatusCreated, r)
}
