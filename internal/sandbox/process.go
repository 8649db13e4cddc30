package sandbox

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
)

// process is a child that, on Linux, cannot outlive this program.
type process struct {
	cmd *exec.Cmd
	// grouped says that the child leads a process group, which the terminal's signals do not reach.
	grouped bool
	killed  atomic.Bool
	// done is closed once the child has exited and err is set.
	done chan struct{}
	err  error
}

func startProcess(cmd *exec.Cmd, grouped bool) (*process, error) {
	cmd.SysProcAttr = childAttributes(grouped)
	p := &process{cmd: cmd, grouped: grouped, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the starting thread ends, so keep that thread until the child is gone.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// runProcess runs a command to its end, or kills it and its children when the context ends.
func runProcess(ctx context.Context, cmd *exec.Cmd) error {
	p, err := startProcess(cmd, true)
	if err != nil {
		return err
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		p.kill()
		return context.Cause(ctx)
	}
}

// kill ends the process, unless it has ended, and waits for it.
func (p *process) kill() {
	select {
	case <-p.done:
	default:
		p.killed.Store(true)
		p.signal(os.Kill)
		<-p.done
	}
}

// lastLines is the end of a program's output, indented to follow an error message.
func lastLines(output string) string {
	const keep = 10
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return "\n    " + strings.Join(lines[max(0, len(lines)-keep):], "\n    ")
}
