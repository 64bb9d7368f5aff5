package testtools

import "syscall"

// DieWithParent ends a child with the test, which runs no clean-up if it panics or times out.
func DieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
