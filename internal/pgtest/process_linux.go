package pgtest

import "syscall"

// quitWithParent ends a process even when the test dies before its clean-up.
func quitWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGQUIT }
