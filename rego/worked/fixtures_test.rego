# What the policy's tests share. Run them with: opa test .
package fixtures

import data.countersign

# request is the input for an HTTP request. more adds to its arguments.
request(target, method, address, more) := action if {
	[path, query] := array.slice(split($"{address}?", "?"), 0, 2)
	arguments := {
		"method": method, "path": path, "segments": split(trim_prefix(path, "/"), "/"),
		"query": urlquery.decode_object(query), "headers": {},
	}
	action := {"target": {"name": target}, "arguments": object.union(arguments, more)}
}

answered(action, result) := object.union(action, {"result": result})

verdict(action) := "deny" if {
	count(countersign.deny) > 0 with input as action
} else := "ask" if {
	count(countersign.ask) > 0 with input as action
} else := "allow" if {
	count(countersign.allow) > 0 with input as action
} else := "no rule"

# pins and verification fail unless the policy allows the reads that they name.
pins(action) := found if {
	found := countersign.pin with input as action
	every pin in found { may_read(action, pin.read) }
}

verification(action) := found if {
	found := countersign.verify with input as action
	may_read(action, found.read)
}

unverified(action) if not countersign.verify with input as action

may_read(action, read) if verdict(request(action.target.name, read.method, read.path, {})) == "allow"

may_read(action, read) if verdict({"target": action.target, "arguments": {"argv": read.argv}}) == "allow"
