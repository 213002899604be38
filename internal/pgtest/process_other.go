//go:build !linux

package pgtest

import "syscall"

// quitWithParent does nothing, since only Linux signals a parent's death.
func quitWithParent(*syscall.SysProcAttr) {}
