//go:build unix

package sandbox

import (
	"os"
	"syscall"
)

// signal reaches the process, and the rest of its group if it leads one. It fails only when they are gone.
func (p *process) signal(sig os.Signal) {
	if number, ok := sig.(syscall.Signal); ok && p.grouped {
		_ = syscall.Kill(-p.cmd.Process.Pid, number)
		return
	}
	_ = p.cmd.Process.Signal(sig)
}

func hasTerminal() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	return true
}
