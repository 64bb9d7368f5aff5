package main

// A row is one load, put on each of its sides. The first side is the baseline.
type row struct {
	name        string
	connections int
	bodySize    int
	unit        unit
	// secure gives the target TLS.
	secure bool
	sides  []starter
}

var (
	api        = sidecar{name: "API"}
	proxy      = sidecar{name: "proxy", proxy: true}
	redisAPI   = sidecar{name: "API", redis: true}
	redisProxy = sidecar{name: "proxy", proxy: true, redis: true}
	doors      = []starter{startProxy, api.start, proxy.start}
	redisDoors = []starter{startProxy, redisAPI.start, redisProxy.start}
	tools      = []starter{startMCPRelay, startMCPSidecar}
)

var rows = []row{
	{"Plain, 64 conn.", 64, 90, requests, false, append(doors, startOPA)},
	{"TLS, 64 conn.", 64, 90, requests, true, doors},
	{"Plain, 1 conn.", 1, 90, requests, false, append(doors, startOPA)},
	{"Redis, 64 conn.", 64, 90, requests, false, redisDoors},
	{"Redis and TLS, 64 conn.", 64, 90, requests, true, redisDoors},
	{"Redis, 1 conn.", 1, 90, requests, false, redisDoors},
	{"MCP, 64 conn.", 64, 90, requests, false, tools},
	{"MCP, 1 conn.", 1, 90, requests, false, tools},
	{"1 MiB sent, 4 conn.", 4, 1 << 20, megabytes, false, doors},
	{"10 MiB sent, 4 conn.", 4, 10 << 20, megabytes, false, doors},
	{"64 MiB download", 1, 90, downloads, false, []starter{startProxy, proxy.start}},
	{"Rules, 64 conn.", 64, 90, requests, false, []starter{withRules(10), withRules(1000)}},
	{"History, 64 conn.", 64, 90, requests, false, []starter{sidecar{name: "empty"}.start, startWithHistory}},
}
