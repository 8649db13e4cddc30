package keelsontest

import (
	"os"
	"os/exec"
	"strings"
)

// Git runs git in Dir, without the machine's settings, and returns its output. The test is skipped without git.
func (e *Env) Git(args ...string) string {
	e.T.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		e.T.Skip("needs git")
	}
	cmd := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = e.Dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	output, err := cmd.CombinedOutput()
	if err != nil {
		e.T.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

// Commit commits all of Dir to the branch main, in a repository that it makes if need be.
func (e *Env) Commit() {
	e.T.Helper()
	e.Git("init", "--initial-branch", "main")
	e.Git("add", "--all")
	e.Git("commit", "--allow-empty", "--message", "revision")
}

// Edit replaces a text that a file has once.
func (e *Env) Edit(path, old, replacement string) {
	e.T.Helper()
	text := e.Read(path)
	if n := strings.Count(text, old); n != 1 {
		e.T.Fatalf("%s has %q %d times", path, old, n)
	}
	e.Write(path, strings.Replace(text, old, replacement, 1))
}
