// Package deploy tests the files in deploy/ with the binary as it ships.
package deploy
