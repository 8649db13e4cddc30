package guides

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keelson-dev/keelson/internal/must"
)

// scriptTimeout is long enough for a rehearsal on a busy machine.
const scriptTimeout = 5 * time.Minute

// The ERR trap is errexit for a sourced script: it ends the script, and not the shell.
const shellPrelude = `set -u -o pipefail
trap 'status_=$?; [[ -z ${BASH_SOURCE[0]-} ]] || return $status_' ERR
trap 'kill -KILL 0' EXIT
`

// A shell is one bash that runs scripts in turn. It leads a process group, which ends with the test.
type shell struct {
	t       *testing.T
	input   io.Writer
	replies *bufio.Scanner
	kill    func()
	scratch string
	scripts int
	// dir is the working directory after the last script.
	dir string
}

func startShell(t *testing.T, dir string, env []string) *shell {
	cmd := exec.Command("setsid", "bash", "--noprofile", "--norc")
	cmd.Dir, cmd.Env = dir, env
	s := &shell{t: t, input: must.Get(cmd.StdinPipe()), replies: bufio.NewScanner(must.Get(cmd.StdoutPipe())), scratch: t.TempDir(), dir: dir}
	must.Succeed(t, cmd.Start())
	s.kill = func() {
		_ = exec.Command("bash", "-c", fmt.Sprint("kill -KILL -- -", cmd.Process.Pid)).Run() // It may have ended.
	}
	t.Cleanup(func() {
		s.kill()
		_ = cmd.Wait() // It was killed.
	})
	must.Get(io.WriteString(s.input, shellPrelude))
	return s
}

// run returns a script's exit code, and a function that reads its output so far. In the background, the code is 0.
func (s *shell) run(script string, background bool) (code int, output func() string) {
	s.t.Helper()
	s.scripts++
	path := filepath.Join(s.scratch, strconv.Itoa(s.scripts))
	must.Succeed(s.t, os.WriteFile(path, []byte(script), 0o600))
	must.Succeed(s.t, os.WriteFile(path+".out", nil, 0o600))
	output = func() string { return string(must.Get(os.ReadFile(path + ".out"))) }
	end := ";"
	if background {
		end = "&"
	}
	defer time.AfterFunc(scriptTimeout, s.kill).Stop()
	_, err := fmt.Fprintf(s.input, "source %[1]q </dev/null >>%[1]q.out 2>&1 %[2]s echo \"$? $PWD\"\n", path, end)
	if err != nil || !s.replies.Scan() {
		s.t.Fatalf("the shell exited, or was killed after %s, in:\n%s\n%s", scriptTimeout, script, output())
	}
	status, dir, _ := strings.Cut(s.replies.Text(), " ")
	s.dir = dir
	return must.Get(strconv.Atoi(status)), output
}

func TestTheShellKeepsItsStateAndStopsAtAFailure(t *testing.T) {
	needPrograms(t, "bash", "setsid")
	s := startShell(t, t.TempDir(), os.Environ())
	for _, step := range []struct {
		script, output string
		code           int
	}{
		{"mkdir a\ncd a\nname=web", "", 0},
		{"echo $name ${PWD##*/} >&2", "web a\n", 0},
		{"echo one\n(exit 3) | cat\necho two", "one\n", 3},
		{"for i in 1 2; do echo $i; false; done", "1\n", 1},
		{"if false; then echo no; fi\necho $name", "web\n", 0},
	} {
		if code, output := s.run(step.script, false); code != step.code || output() != step.output {
			t.Errorf("%q: exit %d with %q, want %d with %q", step.script, code, output(), step.code, step.output)
		}
	}
}
