# Whatever no rule matches goes to the group "default".
package countersign

allow contains "read the balance" if {
	input.target.name == "payments"
	input.arguments.method == "GET"
	input.arguments.path == "/v1/balance"
}
