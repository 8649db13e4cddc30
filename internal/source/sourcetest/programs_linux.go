package sourcetest

import "syscall"

// serverAttributes end a server with the test's process. A uid other than 0 is the user and group to run as.
func serverAttributes(uid int) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if uid != 0 {
		attributes.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}
	}
	return attributes
}
