// Package ci_test checks the example pipelines as far as that is possible without their services.
package ci_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/must"
)

const marker = "<!-- keelson diff addons -->"

func decode(t *testing.T, file string, into any) {
	t.Helper()
	if err := yaml.Unmarshal(must.Get(os.ReadFile(file)), into); err != nil {
		t.Fatal(err)
	}
}

func needPrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("needs %s", name)
		}
	}
}

// A workspace is the folder in which a job's scripts run. It is first on their PATH, for fake programs.
type workspace string

func (w workspace) write(t *testing.T, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(string(w), name), []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

func (w workspace) read(name string) string {
	return string(must.Get(os.ReadFile(filepath.Join(string(w), name))))
}

// run runs a script with the shell options of both services, and returns its exit code.
func (w workspace) run(t *testing.T, script string, env ...string) int {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Stdout, cmd.Stderr = string(w), t.Output(), t.Output()
	cmd.Env = append([]string{"FOLDER=addons", "PATH=" + string(w) + string(os.PathListSeparator) + os.Getenv("PATH")}, env...)
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode()
}
