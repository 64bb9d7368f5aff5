package sidecar

import (
	"net/http"

	"github.com/countersign-dev/countersign/sidecar/door"
	"github.com/countersign-dev/countersign/sidecar/mcp"
)

// routeMCP adds the MCP door to the agents' routes, and returns what a shutdown must call first.
func (s *Sidecar) routeMCP(mux *http.ServeMux, agents door.Tokens) (endStreams func()) {
	c := s.config
	if !runsActions(c) {
		return func() {}
	}
	tools := mcp.New(mcp.Options{Gate: s.gate, Targets: s.options.Runner.Boundary, Agents: agents, Limits: c.Limits, Times: c.Times, Log: s.log})
	tools.Route(mux)
	return tools.EndStreams
}
