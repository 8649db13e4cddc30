//go:build unix && !linux

package sandbox

import "syscall"

func childAttributes(grouped bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: grouped}
}
