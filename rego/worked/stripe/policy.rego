# Refunds at Stripe. Small ones run within a daily budget, the rest go to people,
# and each is read back. What matches no rule goes to the group "default".
package countersign

import data.lib

# In the currency's smallest unit, whichever currency the charge has.
small_limit := 5000

daily_limit := 50000

stripe if input.target.name == "stripe"

# The reads below would look in the wrong account.
deny contains "other accounts are not covered by this policy" if {
	stripe
	some header in {"stripe-account", "stripe-context"}
	input.arguments.headers[header]
}

# "expand" is left out: it reaches customers, and a payment's client secret.
allow contains "read charges and refunds" if {
	stripe
	input.arguments.method == "GET"
	regex.match(`^/v1/(balance|(charges|refunds)(/\w+)?)$`, input.arguments.path)
	object.keys(input.arguments.query) - {"charge", "payment_intent", "limit", "starting_after", "ending_before"} == set()
}

allow contains "read refund events" if {
	stripe
	input.arguments.method == "GET"
	input.arguments.path == "/v1/events"
	input.arguments.query == {"type": ["refund.created"], "limit": ["100"]}
}

refund if {
	stripe
	input.arguments.method == "POST"
	input.arguments.path == "/v1/refunds"
}

# Stripe also takes parameters from the query, which would leave the amount unclear.
amount := lib.form_number(input.arguments.form.amount) if count(input.arguments.query) == 0

small_refund if {
	refund
	amount >= 1
	amount <= small_limit

	# Others, such as reverse_transfer, move more money than the amount says.
	every name, _ in input.arguments.form {
		regex.match(`^(amount|charge|payment_intent|reason|metadata\[[\w-]+\])$`, name)
	}
}

allow contains "small refund" if small_refund

budget contains {"name": "refunds", "amount": amount, "limit": daily_limit, "per": "24h"} if small_refund

# A refund with no amount is a full one.
ask contains {"reason": "large, full or unusual refund"} if {
	refund
	not small_refund
}

summary := $"Refund {amount} in the charge's smallest currency unit" if {
	refund
	amount
} else := "Refund with no clear amount: possibly ALL that is left of the charge" if {
	refund
}

# Shows approvers how much is at stake, and stops a refund if another got in first.
pin contains {
	"name": "the charge",
	"read": {"method": "GET", "path": $"/v1/charges/{charge}"},
	"fields": ["/json/amount", "/json/amount_refunded", "/json/currency"],
} if {
	refund
	not small_refund
	charge := lib.only(input.arguments.form.charge)
	regex.match(`^\w+$`, charge)
}

# Without the refund's id, only its idempotency key tells it from an earlier
# refund of the same amount. Stripe puts that key into the event. An agent can
# reuse a key, so the event must also be of this refund.
verify := {
	"read": {"method": "GET", "path": $"/v1/refunds/{refund_id}"},
	"expect": object.union_n([{"/json/id": refund_id}, expected_amount, expected_status]),
} if {
	refund
} else := {
	"read": {"method": "GET", "path": "/v1/events?type=refund.created&limit=100"},
	"expect": {"/json/data/*": {
		"request": {"idempotency_key": lib.only(input.arguments.headers["idempotency-key"])},
		"data": {"object": asked_for},
	}},
	"within": "1m",
} if {
	refund
	not refused
}

refund_id := id if {
	id := input.result.json.id
	is_string(id)
	regex.match(`^\w+$`, id)
}

asked_for := object.union(
	{"amount": number | number := amount},
	{name: lib.only(input.arguments.form[name]) | some name in {"charge", "payment_intent"}},
)

default expected_amount := {}

expected_amount := {"/json/amount": amount}

# Some payment methods take days, so then it is enough that the refund exists.
default expected_status := {"/json/status": "succeeded"}

expected_status := {} if input.result.json.status in {"pending", "requires_action"}

refused if input.result.status in numbers.range(400, 499)
