package sandbox

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// exitGrace is how long a signalled command has to finish before it is killed.
const exitGrace = 10 * time.Second

// Command prepares a program to run against the cluster, with KUBECONFIG set and kubectl first on its PATH.
func (c *Cluster) Command(name string, args ...string) *exec.Cmd {
	if name == kubectl {
		name = c.Kubectl // The name is looked up on our PATH, not on the child's.
	}
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(),
		"KUBECONFIG="+c.Kubeconfig,
		"KUBECACHEDIR="+c.dir.path("kube-cache"), // Or each sandbox would leave a folder in ~/.kube/cache.
		"PATH="+filepath.Dir(c.Kubectl)+string(os.PathListSeparator)+os.Getenv("PATH"),
	)
	return cmd
}

// Run runs a command, passes signals on to it, and returns its exit code as a shell would.
// If the cluster ends first, the command is killed and the error says why.
func (c *Cluster) Run(cmd *exec.Cmd, signals <-chan os.Signal) (int, error) {
	// To use the terminal the command must stay in our process group, where Ctrl-C reaches it directly.
	// Passing that on would look like a second, impatient Ctrl-C.
	terminal := hasTerminal()
	p, err := startProcess(cmd, !terminal)
	if err != nil {
		return 0, err
	}
	defer p.kill()

	var overdue <-chan time.Time
	for {
		select {
		case sig := <-signals:
			if sig != os.Interrupt || !terminal {
				p.signal(sig)
			}
			if overdue == nil {
				overdue = time.After(exitGrace)
			}
		case <-overdue:
			p.kill()
		case <-c.alive.Done():
			return 0, context.Cause(c.alive)
		case <-p.done:
			return exitCode(p.err)
		}
	}
}

func exitCode(waitErr error) (int, error) {
	exit, ok := errors.AsType[*exec.ExitError](waitErr)
	if !ok {
		return 0, waitErr
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}
