package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// TestMain lets the test binary stand in for keelson, so that signals meet a real process.
func TestMain(m *testing.M) {
	if os.Getenv("KEELSON_TEST_MAIN") != "" {
		main()
	}
	os.Exit(m.Run())
}

// sandboxRun is a `keelson sandbox` process with no terminal.
type sandboxRun struct {
	*exec.Cmd
	tempDir string
	// firstLine is that of its standard output.
	firstLine string
	stderr    bytes.Buffer
}

// shortTempDir leaves room for the sandbox's socket, which t.TempDir may not.
func shortTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "*-test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func startSandbox(t *testing.T, tempDir string, args ...string) *sandboxRun {
	t.Helper()
	sandboxtest.SkipIfShort(t)
	run := &sandboxRun{Cmd: exec.CommandContext(t.Context(), os.Args[0], append([]string{"sandbox"}, args...)...), tempDir: tempDir}
	run.Env = append(os.Environ(), "KEELSON_TEST_MAIN=1", "TMPDIR="+tempDir)
	run.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	run.Stderr = &run.stderr
	stdout, err := run.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := run.Start(); err != nil {
		t.Fatal(err)
	}
	if run.firstLine, err = bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatalf("keelson printed nothing (%v):\n%s", run.Wait(), &run.stderr)
	}
	return run
}

// processes returns the living processes of this run by name. They all inherit its TMPDIR, or one inside it.
func (r *sandboxRun) processes() map[string]int {
	found := map[string]int{}
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		if environ, _ := os.ReadFile(folder + "/environ"); bytes.Contains(environ, []byte("TMPDIR="+r.tempDir)) {
			program, _ := os.Readlink(folder + "/exe")
			found[filepath.Base(program)], _ = strconv.Atoi(filepath.Base(folder))
		}
	}
	return found
}

// signal first makes sure that there are processes to be left behind.
func (r *sandboxRun) signal(t *testing.T, sig syscall.Signal) {
	t.Helper()
	if running := r.processes(); running["etcd"] == 0 || running["kwok"] == 0 {
		t.Fatalf("the sandbox's processes are %v", running)
	}
	if err := r.Process.Signal(sig); err != nil {
		t.Fatal(err)
	}
}

func (r *sandboxRun) wantExit(t *testing.T, code int) {
	t.Helper()
	err := r.Wait()
	if r.ProcessState.ExitCode() != code {
		t.Errorf("got %v, want exit code %d:\n%s", err, code, &r.stderr)
	}
	sandboxtest.Eventually(t, func() error {
		if left := r.processes(); len(left) > 0 {
			return fmt.Errorf("processes left behind: %v", left)
		}
		return nil
	})
}

func (r *sandboxRun) wantNoFiles(t *testing.T) {
	t.Helper()
	if left, err := os.ReadDir(r.tempDir); err != nil || len(left) > 0 {
		t.Errorf("files left behind: %v, %v", left, err)
	}
}

func TestSandboxRunsCommand(t *testing.T) {
	t.Parallel()
	auditLog := filepath.Join(t.TempDir(), "audit.log")
	run := startSandbox(t, shortTempDir(t), "--nodes=1", "--audit-log", auditLog, "--", "sh", "-c", "kubectl get nodes -o name; exit 7")
	if run.firstLine != "node/node-1\n" {
		t.Errorf("got %q, want the node", run.firstLine)
	}
	run.wantExit(t, 7)
	run.wantNoFiles(t)

	requests, _, err := sandbox.ReadAuditLog(auditLog, 0)
	if err != nil || len(requests) == 0 || requests[len(requests)-1].Resource != "nodes" {
		t.Errorf("want the audit log to end with the list of nodes; got %v, %v", requests, err)
	}
}

func TestSandboxStopsOnInterrupt(t *testing.T) {
	t.Parallel()
	run := startSandbox(t, shortTempDir(t))
	if !strings.HasPrefix(run.firstLine, "export KUBECONFIG="+run.tempDir) {
		t.Errorf("got %q, want an export of KUBECONFIG", run.firstLine)
	}
	run.signal(t, syscall.SIGINT)
	run.wantExit(t, 0)
	run.wantNoFiles(t)
}

func TestSandboxOutlivesSignalledCommand(t *testing.T) {
	t.Parallel()
	run := startSandbox(t, shortTempDir(t), "sh", "-c", `trap 'kubectl get nodes >&2 && exit 5' TERM; (echo started; exec sleep 600) & wait`)
	run.signal(t, syscall.SIGTERM)
	run.wantExit(t, 5)
	run.wantNoFiles(t)
}

func TestSandboxKilled(t *testing.T) {
	t.Parallel()
	killed := startSandbox(t, shortTempDir(t), "sh", "-c", "echo started; exec sleep 600")
	killed.signal(t, syscall.SIGKILL)
	killed.wantExit(t, -1)

	// The next sandbox removes the folder that the killed one could not.
	next := startSandbox(t, killed.tempDir, "sh", "-c", "echo started; kill $$")
	next.wantExit(t, 128+int(syscall.SIGTERM))
	next.wantNoFiles(t)
}

func TestSandboxReportsDeadProgram(t *testing.T) {
	t.Parallel()
	run := startSandbox(t, shortTempDir(t))
	pid := run.processes()["kube-scheduler"]
	if pid == 0 {
		t.Fatal("the scheduler is not running")
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	run.wantExit(t, 1)
	run.wantNoFiles(t)
	if !strings.Contains(run.stderr.String(), "error: the sandbox's kube-scheduler ended (signal: killed)") {
		t.Errorf("got %s", &run.stderr)
	}
}
