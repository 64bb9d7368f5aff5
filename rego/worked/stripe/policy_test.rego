package countersign_test

import data.countersign
import data.fixtures

get(address) := fixtures.request("stripe", "GET", address, {})

refund(form) := fixtures.request("stripe", "POST", "/v1/refunds", {
	"form": urlquery.decode_object(form),
	"headers": {"idempotency-key": ["k-1"]},
})

test_only_named_reads_are_allowed if {
	every address in ["/v1/balance", "/v1/charges/ch_1", "/v1/refunds?charge=ch_1"] {
		fixtures.verdict(get(address)) == "allow"
	}
	every address in ["/v1/customers", "/v1/events", "/v1/charges/ch_1?expand[]=payment_intent", "/v1/charges/a%2Fb"] {
		fixtures.verdict(get(address)) == "no rule"
	}
}

test_a_small_refund_is_allowed_and_charged if {
	action := refund("charge=ch_1&amount=5000&metadata[ticket]=7")
	fixtures.verdict(action) == "allow"
	some budget in countersign.budget with input as action
	budget.amount == 5000
}

test_any_other_refund_goes_to_people if {
	every rest in ["", "amount=", "amount=5001", "amount=0", "amount=-1", "amount=1e3", "amount=1&amount=9", "amount=1&reverse_transfer=true"] {
		fixtures.verdict(refund($"charge=ch_1&{rest}")) == "ask"
	}
	fixtures.verdict(fixtures.request("stripe", "POST", "/v1/refunds", {"json": {"amount": 1}})) == "ask"
	fixtures.verdict(fixtures.request("stripe", "POST", "/v1/refunds?amount=99999", {"form": {"amount": ["1"]}})) == "ask"
}

test_another_account_is_denied if {
	fixtures.verdict(object.union(refund("amount=1"), {"arguments": {"headers": {"stripe-account": ["acct_1"]}}})) == "deny"
}

test_a_full_refund_says_so_and_pins_its_charge if {
	contains(countersign.summary, "ALL") with input as refund("charge=ch_1")
	some pin in fixtures.pins(refund("charge=ch_1"))
	pin.read.path == "/v1/charges/ch_1"
	fixtures.pins(refund("charge=../customers")) == set()
}

test_a_refund_is_read_back_by_its_id if {
	made := {"status": 200, "json": {"id": "re_1", "status": "succeeded"}}
	check := fixtures.verification(fixtures.answered(refund("charge=ch_1&amount=7"), made))
	check.read.path == "/v1/refunds/re_1"
	check.expect == {"/json/id": "re_1", "/json/amount": 7, "/json/status": "succeeded"}

	slow := {"status": 200, "json": {"id": "re_1", "status": "pending"}}
	fixtures.verification(fixtures.answered(refund("charge=ch_1"), slow)).expect == {"/json/id": "re_1"}
}

test_without_an_id_it_is_found_by_its_key if {
	action := refund("charge=ch_1&amount=7")
	every unclear in [action, fixtures.answered(action, {"status": 500}), fixtures.answered(action, {"status": 200, "json": {"id": "../x"}})] {
		fixtures.verification(unclear).expect == {"/json/data/*": {
			"request": {"idempotency_key": "k-1"},
			"data": {"object": {"amount": 7, "charge": "ch_1"}},
		}}
	}
}

test_a_refusal_has_no_effect_to_look_for if {
	fixtures.unverified(fixtures.answered(refund("amount=7"), {"status": 402}))
}
