// Package e2e tests the built binary as agents, approvers and operators use it,
// and asserts on what the target received.
package e2e
