# Deployments through Kubernetes' API. Modest scaling runs within a budget; other
# changes go to people, pinned to the version that they saw. Each is read back.
# What matches no rule goes to the group "default".
package countersign

import data.lib

namespaces := {"staging"}

most_replicas := 10

kubernetes if input.target.name == "kubernetes"

# This also stops an object that has one of these names.
deny contains "no Secrets, tokens, shells or tunnels" if {
	kubernetes
	some segment in input.arguments.segments
	some word in split(lower(segment), "/")
	word in {"secrets", "token", "exec", "attach", "portforward", "proxy", "ephemeralcontainers"}
}

deny contains "no impersonation" if {
	kubernetes
	some name, _ in input.arguments.headers
	startswith(name, "impersonate-")
}

# resource is the path below a listed namespace.
resource := rest if {
	kubernetes
	[[_, namespace, rest]] = regex.find_all_string_submatch_n(`^/(?:api|apis/apps)/v1/namespaces/([^/]+)(/.+)$`, input.arguments.path, 1)
	namespace in namespaces
}

allow contains "discovery" if {
	kubernetes
	input.arguments.method == "GET"
	input.arguments.path in {"/version", "/api", "/api/v1", "/apis", "/apis/apps/v1"}
}

# Logs and ConfigMaps are left out, since they often hold secrets. So can a pod's literal environment.
allow contains "read workloads" if {
	input.arguments.method == "GET"
	regex.match(`^/(pods|services|events|deployments|replicasets)(/[a-z0-9][a-z0-9.-]*(/scale|/status)?)?$`, resource)
}

# deployment is the path of the one that is changed.
deployment := concat("/", array.flatten(["", array.slice(input.arguments.segments, 0, 7)])) if {
	input.arguments.method in {"PATCH", "PUT", "DELETE"}
	regex.match(`^/deployments/[a-z0-9][a-z0-9.-]*(/scale)?$`, resource)
}

read := {"method": "GET", "path": deployment}

# replicas is defined if the change sets that number and nothing else.
replicas := number if {
	deployment
	input.arguments.method == "PATCH"
	number := lib.whole_number(input.arguments.json.spec.replicas)
	input.arguments.json == {"spec": {"replicas": number}}
}

modest if {
	replicas >= 1
	replicas <= most_replicas
}

allow contains "modest scaling" if modest

budget contains {"name": "scaling", "amount": 1, "limit": 10, "per": "1h"} if modest

ask contains {"reason": "change to a deployment"} if {
	deployment
	not modest
}

summary := $"Scale {input.arguments.segments[4]}/{input.arguments.segments[6]} to {replicas}" if replicas

# The generation counts changes to the spec. The resourceVersion would move with every change of status.
pin contains {"name": "the deployment", "read": read, "fields": ["/json/metadata/uid", "/json/metadata/generation"]} if {
	deployment
	not modest
}

verify := {"read": read, "expect": expected, "within": "1m"} if {
	not dry_run
	not refused
}

dry_run if "All" in options.dryRun

options := input.arguments.json if options_in_body

options := input.arguments.query if not options_in_body

# Kubernetes ignores the query of a DELETE that has a body.
options_in_body if {
	input.arguments.method == "DELETE"
	input.arguments.body
}

deny contains "a DELETE with a body takes dryRun only from that body, so this one would really delete" if {
	kubernetes
	options_in_body
	input.arguments.query.dryRun
	not dry_run
}

expected := {"/status": 404} if {
	input.arguments.method == "DELETE"
} else := {"/json/spec/replicas": replicas} if {
	replicas
} else := {"/json/status/observedGeneration": lib.whole_number(input.result.json.metadata.generation)}

refused if input.result.status in numbers.range(400, 499)
