//go:build !linux

package interop

import (
	"errors"
	"syscall"
)

func ownNetwork() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }

func raiseLoopback() error { return errors.New("only Linux has network namespaces") }
