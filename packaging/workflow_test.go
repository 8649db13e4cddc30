package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const workflowFile = "../.github/workflows/release.yaml"

type workflow struct {
	Permissions map[string]string
	Jobs        map[string]struct {
		Permissions map[string]string
		Steps       []struct{ Name, Run string }
	}
}

func readWorkflow(t *testing.T) (w workflow) {
	must.Succeed(t, yaml.Unmarshal(must.Get(os.ReadFile(workflowFile)), &w))
	return w
}

func TestActionlint(t *testing.T) {
	p := sourcetest.NewPrograms(t, "actionlint")
	if output, err := p.Try("actionlint", must.Get(filepath.Abs(workflowFile))); err != nil {
		t.Errorf("%v%s", err, output)
	}
}

func TestWorkflowPrivileges(t *testing.T) {
	w := readWorkflow(t)
	got := map[string]map[string]string{"default": w.Permissions}
	for name, job := range w.Jobs {
		got[name] = job.Permissions
		for _, step := range job.Steps {
			if strings.Contains(step.Run, "${{") {
				t.Errorf("%s: pass the expression in env, where its value cannot become code", step.Name)
			}
		}
	}
	want := map[string]map[string]string{"default": {}, "build": {"contents": "read", "packages": "write"}, "publish": {"contents": "write"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// TestWorkflowCommand runs the workflow's script and the Makefile, with a go that only prints its arguments.
func TestWorkflowCommand(t *testing.T) {
	p := sourcetest.NewPrograms(t, "bash", "make")
	p.Write(map[string]string{"Makefile": string(must.Get(os.ReadFile("../Makefile"))), "go": "#!/bin/sh\necho \"go got: $*\"\n"})
	must.Succeed(t, os.Chmod(filepath.Join(p.Dir, "go"), 0o700))
	p.Env = append(p.Env, "PATH="+p.Dir+":"+os.Getenv("PATH"), "COMMIT=abc", "GITHUB_REF_NAME=v1.2.3", "GITHUB_REPOSITORY_OWNER=Some-Team")
	scripts := map[string]string{}
	for _, step := range readWorkflow(t).Jobs["build"].Steps {
		scripts[step.Name] = step.Run
	}
	for script, want := range map[string]string{
		scripts["Build and push"]:                                  "-registry ghcr.io/some-team -push",
		"make release VERSION=v1.2.3 REGISTRY=example.test":        "-registry example.test",
		"make release VERSION=v1.2.3 REGISTRY=example.test PUSH=0": "-registry example.test",
	} {
		says(t, string(p.Run("bash", "-c", script)), "go got: run ./packaging release -version v1.2.3 -commit abc "+want+"\n")
	}
}
