package mcpconn

import "syscall"

// childAttributes give the server its own group, so that Ctrl-C lets its calls drain.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
