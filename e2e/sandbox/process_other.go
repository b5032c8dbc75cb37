//go:build !linux

package sandbox

import "syscall"

// dieWithParent has no equivalent here, but Ctrl-C reaches the children in the shared process group.
func dieWithParent() *syscall.SysProcAttr { return nil }
