package rig

// MCP is a server to start, or one to reach.
type MCP struct {
	Command []string `yaml:"command,omitempty"`
	URL     string   `yaml:"url,omitempty"`
}
