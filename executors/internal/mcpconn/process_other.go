//go:build !linux

package mcpconn

import "syscall"

// childAttributes cannot tie the server's life to ours here: it has to notice that its input ended.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
