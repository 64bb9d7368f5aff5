// Package features times what people wait for, other than the automatic tier,
// through the built binary and on small and large inputs:
//
//	go test ./e2e/features -run '^$' -bench . -timeout 20m
//
// Every figure of a command includes the start of its process.
package features
