# Services on a host with systemd. Restarts run within a budget, a stop goes to
# people, and both are read back. Any other command goes to the group "default".
package countersign

import data.lib

services := {"app", "nginx"}

host if input.target.name == "web-1"

# Whole commands are listed, because an added option can run code.
reads contains argv if some argv in {["uptime"], ["df", "-h"], ["free", "-m"]}

reads contains argv if {
	some service in services
	some argv in {state_of(service), run_of(service), ["journalctl", "--no-pager", "-n", "100", "-u", service]}
}

state_of(service) := ["systemctl", "is-active", service]

# The id is new each time that the service starts.
run_of(service) := ["systemctl", "show", "--property=InvocationID", service]

looks if {
	host
	not input.arguments.stdin
	input.arguments.argv in reads
}

allow contains "look at the host" if looks

repeatable if looks

# Only a courtesy: "env reboot" matches no rule, and goes to people.
deny contains "no reboots" if {
	host
	some word in input.arguments.argv
	word in {"reboot", "poweroff", "halt", "shutdown"}
}

order := {"verb": verb, "service": service} if {
	host
	[verb, service] = lib.words_after(input.arguments, ["sudo", "-n", "systemctl"])
	service in services
}

# This also starts a service that someone has stopped.
allow contains "restart a service" if order.verb == "restart"

# A service that keeps needing a restart needs a person.
budget contains {"name": $"restarts of {order.service}", "amount": 1, "limit": 3, "per": "1h"} if order.verb == "restart"

ask contains {"reason": "stop a service"} if order.verb == "stop"

summary := $"{order.verb} {order.service} on {input.target.name}" if order

pin contains {"name": "the service", "read": {"argv": run_of(order.service)}, "fields": ["/stdout"]} if order.verb == "stop"

verify := {"read": {"argv": state_of(order.service)}, "expect": {"/stdout": expected}, "within": "30s"}

expected := "inactive\n" if {
	order.verb == "stop"
	not failed
}

# The service may have been active before, so without an answer finding it active would prove nothing.
expected := "active\n" if {
	order.verb == "restart"
	input.result.exit_code == 0
}

failed if input.result.exit_code != 0
