# Pull requests at GitHub. A merge goes to people, runs only while the pull
# request is as they saw it, and is read back. What matches no rule goes to the
# group "default", unpinned: protect the branch against pushes at GitHub.
package countersign

repositories := {"acme/app"}

github if input.target.name == "github"

repository := name if {
	["repos", owner, project] = array.slice(input.arguments.segments, 0, 3)
	name := $"{owner}/{project}"
	name in repositories
}

# The rest of the path, as it is sent.
resource := trim_prefix(input.arguments.path, $"/repos/{repository}") if repository

allow contains "read pull requests" if {
	github
	input.arguments.method == "GET"
	regex.match(`^/(pulls(/\d+(/(files|commits|reviews|comments))?)?|commits/[0-9a-f]{40}/(status|check-runs))$`, resource)
}

# pull is the path of the pull request that is to be merged.
pull := trim_suffix(input.arguments.path, "/merge") if {
	github
	input.arguments.method == "PUT"
	regex.match(`^/pulls/[1-9]\d*/merge$`, resource)
	count(input.arguments.query) == 0
}

# GitHub refuses the merge unless this is still the head, which covers the moment after the pin is last read.
commit := sha if {
	sha := input.arguments.json.sha
	is_string(sha)
	regex.match(`^[0-9a-f]{40}$`, sha)
}

merge if {
	pull
	commit
}

deny contains "merge with PUT /repos/OWNER/NAME/pulls/NUMBER/merge in a listed repository, with the reviewed commit as sha" if {
	github
	input.arguments.method != "GET"
	some segment in input.arguments.segments
	lower(segment) in {"merge", "merges"}
	not merge
}

# "gh pr merge" sends one of these, which nothing here could pin or read back.
deny contains "merge with PUT /repos/OWNER/NAME/pulls/NUMBER/merge and the reviewed commit as sha, not through GraphQL" if {
	github
	some field in input.arguments.graphql.fields
	field in {"mergePullRequest", "enablePullRequestAutoMerge", "enqueuePullRequest", "mergeBranch"}
}

ask contains {"reason": "merge"} if merge

summary := $"Merge commit {commit} of {repository}#{input.arguments.segments[4]}" if merge

pin contains {
	"name": "the pull request",
	"read": {"method": "GET", "path": pull},
	"fields": ["/json/head/sha", "/json/base/ref", "/json/state"],
} if {
	merge
}

verify := {
	"read": {"method": "GET", "path": pull},
	"expect": {"/json/merged": true, "/json/head/sha": commit},
	"within": "30s",
} if {
	merge
	not refused
}

refused if input.result.status in numbers.range(400, 499)
