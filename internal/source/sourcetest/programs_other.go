//go:build !linux

package sourcetest

import "syscall"

func serverAttributes(int) *syscall.SysProcAttr { return nil }
