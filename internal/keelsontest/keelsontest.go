// Package keelsontest runs the keelson command against a real cluster, as a user would.
//
// The test binary stands in for keelson, so nothing is built twice:
//
//	func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }
package keelsontest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/dynamic"

	"github.com/keelson-dev/keelson/internal/cli"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// actAsKeelson in the environment makes the test binary run the command line.
const actAsKeelson = "KEELSON_TEST_ACT_AS_COMMAND"

// Main runs a package's tests, or the command when a test has started this binary as keelson.
func Main(m *testing.M) int {
	if os.Getenv(actAsKeelson) != "" {
		return cli.Main()
	}
	return sandboxtest.Main(m)
}

// Env is one test's view of a cluster: a namespace, a folder and a cache of its own.
//
// A cluster has one lease. So tests on a shared cluster either run one at a time, each command doing
// its own work, or run in parallel under one Operator.
type Env struct {
	T testing.TB
	// Cluster is nil for an Offline one.
	Cluster *sandboxtest.Cluster
	Dynamic dynamic.Interface
	// Namespace exists. The word NAMESPACE in written files is replaced with it.
	Namespace string
	// Dir is where files are written and commands run. Its base name, and so the name of the set that
	// `apply -f .` makes, is the namespace's.
	Dir string
	// Vars are added to the environment of commands.
	Vars []string
	// Program, if set, is the path of another keelson to run, such as an earlier release.
	Program string
}

// Offline returns an Env without a cluster.
func Offline(t testing.TB) *Env {
	t.Helper()
	return newEnv(t, "default", "KUBECONFIG="+filepath.Join(t.TempDir(), "absent"))
}

// New returns an Env on the package's shared cluster.
func New(t testing.TB) *Env {
	t.Helper()
	return On(t, sandboxtest.Shared(t))
}

// On returns an Env on the given cluster.
func On(t testing.TB, cluster *sandboxtest.Cluster) *Env {
	t.Helper()
	e := newEnv(t, cluster.Namespace(t), "KUBECONFIG="+cluster.Kubeconfig)
	e.Cluster, e.Dynamic = cluster, dynamic.NewForConfigOrDie(asTest(cluster))
	return e
}

func newEnv(t testing.TB, namespace, kubeconfig string) *Env {
	root := t.TempDir()
	e := &Env{T: t, Namespace: namespace, Dir: filepath.Join(root, namespace)}
	// The race detector would otherwise add a second to each exit.
	e.Vars = []string{actAsKeelson + "=1", "GORACE=atexit_sleep_ms=0", kubeconfig, "KEELSON_CACHE_DIR=" + filepath.Join(root, "cache")}
	e.must(os.Mkdir(e.Dir, 0o755))
	return e
}

func (e *Env) must(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

// Expand replaces the word NAMESPACE.
func (e *Env) Expand(text string) string { return strings.ReplaceAll(text, "NAMESPACE", e.Namespace) }

// Write writes a file under Dir.
func (e *Env) Write(path, text string) {
	e.T.Helper()
	path = filepath.Join(e.Dir, path)
	e.must(os.MkdirAll(filepath.Dir(path), 0o755))
	e.must(os.WriteFile(path, []byte(e.Expand(text)), 0o644))
}

// Read returns the text of a file under Dir.
func (e *Env) Read(path string) string {
	e.T.Helper()
	data, err := os.ReadFile(filepath.Join(e.Dir, path))
	e.must(err)
	return string(data)
}

// WriteChart writes the chart charts/NAME in version 1.0.0, in place of any earlier one. Files are
// named as in the chart, such as "templates/web.yaml".
func (e *Env) WriteChart(name string, files map[string]string) {
	e.T.Helper()
	dir := filepath.Join("charts", name)
	e.Remove(dir)
	e.Write(filepath.Join(dir, "Chart.yaml"), fmt.Sprintf("apiVersion: v2\nname: %s\nversion: 1.0.0\n", name))
	for path, text := range files {
		e.Write(filepath.Join(dir, path), text)
	}
}

// Remove deletes a file or a folder under Dir.
func (e *Env) Remove(path string) {
	e.T.Helper()
	e.must(os.RemoveAll(filepath.Join(e.Dir, path)))
}

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("exit %d\n--- stdout\n%s--- stderr\n%s", r.Code, r.Stdout, r.Stderr)
}

// Run runs keelson to its end.
func (e *Env) Run(args ...string) Result {
	e.T.Helper()
	return e.Start(args...).Wait()
}

// OK runs keelson, and fails the test unless it succeeds.
func (e *Env) OK(args ...string) Result {
	e.T.Helper()
	result := e.Run(args...)
	if result.Code != 0 {
		e.T.Fatalf("keelson %s: %s", strings.Join(args, " "), result)
	}
	return result
}

// Apply applies Dir, and fails the test unless all gets ready within a minute.
func (e *Env) Apply(flags ...string) Result {
	e.T.Helper()
	return e.OK(append([]string{"apply", "-f", ".", "--timeout", "1m"}, flags...)...)
}

// Fails runs keelson, and fails the test unless it exits with 1 and says each of the given things.
func (e *Env) Fails(args []string, says ...string) Result {
	e.T.Helper()
	result := e.Run(args...)
	if result.Code != 1 {
		e.T.Fatalf("keelson %s should have failed: %s", strings.Join(args, " "), result)
	}
	for _, text := range says {
		if !strings.Contains(result.Stderr, e.Expand(text)) {
			e.T.Fatalf("keelson %s does not say %q: %s", strings.Join(args, " "), e.Expand(text), result)
		}
	}
	return result
}

// Process is a running keelson. It is killed when its test ends.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr buffer
	ended          chan struct{}
}

// Start starts keelson.
func (e *Env) Start(args ...string) *Process {
	e.T.Helper()
	return e.start(nil, args)
}

// start gives keelson a terminal as its standard input and error, if that is not nil.
func (e *Env) start(terminal *os.File, args []string) *Process {
	e.T.Helper()
	self, err := os.Executable()
	e.must(err)
	p := &Process{cmd: exec.Command(cmp.Or(e.Program, self)), ended: make(chan struct{})}
	for _, arg := range args {
		p.cmd.Args = append(p.cmd.Args, e.Expand(arg))
	}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = e.Dir, append(os.Environ(), e.Vars...), &p.stdout, &p.stderr
	if terminal != nil {
		p.cmd.Stdin, p.cmd.Stderr = terminal, terminal
	}
	e.must(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // Wait reports the exit code.
		close(p.ended)
	}()
	e.T.Cleanup(func() {
		p.Kill()
		// A killed process has no exit code by which the race detector could fail the test.
		if _, report, raced := strings.Cut(p.Stderr(), "WARNING: DATA RACE"); raced {
			e.T.Errorf("a data race in keelson %s:%s", strings.Join(args, " "), report)
		}
	})
	return p
}

// Operator starts `keelson run`, and returns once it serves. Its log is shown if the test fails.
func (e *Env) Operator(flags ...string) *Process {
	e.T.Helper()
	p := e.Start(append([]string{"run"}, flags...)...)
	e.T.Cleanup(func() {
		if e.T.Failed() {
			e.T.Logf("the operator's log:\n%s", p.Stderr())
		}
	})
	p.AwaitOutput(e.T, "serving")
	return p
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written there so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written there so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// AwaitOutput waits until the process has written text to its standard error.
func (p *Process) AwaitOutput(t testing.TB, text string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		select {
		case <-p.ended:
			if !strings.Contains(p.Stderr(), text) {
				t.Fatalf("keelson ended without saying %q: %s", text, p.Wait())
			}
		default:
		}
		if !strings.Contains(p.Stderr(), text) {
			return errors.New("keelson has not said " + text + ":\n" + p.Stderr())
		}
		return nil
	})
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	<-p.ended
	return Result{Code: p.cmd.ProcessState.ExitCode(), Stdout: p.stdout.String(), Stderr: p.stderr.String()}
}

// Kill ends the process with no chance to tidy up.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended.
	<-p.ended
}

// Signal sends the process a signal, unless it has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Interrupt does what Ctrl-C does, and waits for the process to end.
func (p *Process) Interrupt() Result {
	p.Signal(os.Interrupt)
	return p.Wait()
}

type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(data)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}
