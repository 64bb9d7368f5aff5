//go:build !linux

package testtools

import "syscall"

// DieWithParent does nothing here: only Linux can end a child with its parent.
func DieWithParent() *syscall.SysProcAttr { return nil }
