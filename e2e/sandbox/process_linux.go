package sandbox

import "syscall"

// dieWithParent leaves nothing behind when a test panics or is killed. A process group of its
// own keeps Ctrl-C from the child, so that the parent decides the order of the shutdown.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
