# Deny beats ask, and ask beats allow. An action that matches no rule goes to
# the group "default". Saved edits take effect within a second.
package countersign

import data.lib

# Name the target and the paths in every allow rule: a GET can read secrets too.
allow contains "read payments" if {
	input.target.name == "payments"
	input.arguments.method == "GET"
	input.arguments.path in {"/v1/balance", "/v1/charges", "/v1/refunds"}
}

allow contains "read payments" if {
	input.target.name == "payments"
	input.arguments.method == "GET"
	["v1", collection, id] = input.arguments.segments
	collection in {"charges", "refunds"}
	lib.is_id(id)
}

allow contains "small refund" if small_refund

# To ask once an agent's small refunds add up to 50000 in a day, write:
#   budget contains {"name": "refunds", "amount": refund_amount, "limit": 50000, "per": "24h"} if small_refund

# To require two people from the group "finance" within half an hour, write:
#   {"reason": "large or full refund", "group": "finance", "quorum": 2, "within": "30m"}
#
# "not small_refund" also catches an amount that is missing or odd, which
# "amount > 5000" would let pass.
ask contains {"reason": "large or full refund"} if {
	refund
	not small_refund
}

deny contains "no deletes in production" if {
	input.target.labels.env == "prod"
	input.arguments.method == "DELETE"
}

summary := sprintf("Refund %d cents", [refund_amount]) if {
	refund
} else := "Refund with a missing or unclear amount, possibly the whole charge" if {
	refund
}

refund if {
	input.target.name == "payments"
	input.arguments.method == "POST"
	input.arguments.path == "/v1/refunds"
}

small_refund if {
	refund
	amount := refund_amount
	amount >= 1
	amount <= 5000
}

# Some servers prefer the query to the body, so an amount there leaves it unclear.
refund_amount := lib.whole_number(input.arguments.json.amount) if not input.arguments.query.amount

refund_amount := lib.form_number(input.arguments.form.amount) if not input.arguments.query.amount
