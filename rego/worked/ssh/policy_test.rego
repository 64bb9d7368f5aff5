package countersign_test

import data.countersign
import data.fixtures

run(line) := {"target": {"name": "web-1"}, "arguments": {"argv": split(line, " ")}}

restart := run("sudo -n systemctl restart nginx")

stop := run("sudo -n systemctl stop nginx")

test_only_whole_listed_commands_are_allowed if {
	every line in ["uptime", "systemctl is-active app", "journalctl --no-pager -n 100 -u nginx"] {
		fixtures.verdict(run(line)) == "allow"
	}
	every line in ["df -h /root", "systemctl is-active app -H other", "sudo -n systemctl restart sshd", "sudo -n systemctl restart app sshd"] {
		fixtures.verdict(run(line)) == "no rule"
	}
	fixtures.verdict(object.union(restart, {"arguments": {"stdin": {"length": 1}}})) == "no rule"
	fixtures.verdict(run("sudo reboot")) == "deny"
}

test_a_restart_is_allowed_and_counted if {
	fixtures.verdict(restart) == "allow"
	count(countersign.budget) == 1 with input as restart
}

test_only_an_answered_restart_is_read_back if {
	fixtures.verification(fixtures.answered(restart, {"exit_code": 0})).expect == {"/stdout": "active\n"}
	fixtures.unverified(restart)
}

test_a_stop_goes_to_people_pinned_and_is_read_back if {
	fixtures.verdict(stop) == "ask"
	count(fixtures.pins(stop)) == 1
	fixtures.verification(stop).expect == {"/stdout": "inactive\n"}
	fixtures.unverified(fixtures.answered(stop, {"exit_code": 1}))
}
