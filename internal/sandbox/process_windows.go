package sandbox

import (
	"os"
	"syscall"
)

func childAttributes(grouped bool) *syscall.SysProcAttr {
	if grouped {
		return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	}
	return nil
}

// signal kills the process, which is all that Windows can send it.
func (p *process) signal(os.Signal) { _ = p.cmd.Process.Kill() }

// hasTerminal is true because Ctrl-C reaches a Windows process only through a console that it shares.
func hasTerminal() bool { return true }
