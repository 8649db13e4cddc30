package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
)

// diffSize is the number of releases in a repository that is compared, and rehearsalSize in one that is rehearsed.
const diffSize, rehearsalSize = 70, 10

// repository is a checkout with a folder for each release. Its templates are by file name, in which %s is the release's.
type repository struct {
	entry string
	files map[string]string
}

func diffScenarios() []scenario {
	plain := repository{"apps", map[string]string{"apps/%s/release.yaml": `apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: {{ .Name }}, namespace: ` + namespace + `}
spec: {chart: ../../chart, valuesContent: "message: {{ .Message }}"}
`}}
	flux := repository{"cluster", map[string]string{"cluster/%s.yaml": `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: {{ .Name }}, namespace: flux-system}
spec: {interval: 1h, prune: true, path: apps/{{ .Name }}, targetNamespace: ` + namespace + `, sourceRef: {kind: GitRepository, name: flux-system}}
`, "apps/%s/release.yaml": `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: {{ .Name }}}
spec:
  interval: 1h
  chart: {spec: {chart: chart, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}
  values: {message: {{ .Message }}}
`}}
	of := func(name string, r repository, size int, flags ...string) scenario {
		return scenario{name: name, after: independent(size, "first"), own: func(ctx context.Context, s scenario, keelson string) ([]result, error) {
			return r.measure(ctx, s, keelson, flags)
		}}
	}
	return []scenario{of("diff", plain, diffSize), of("diff-flux", flux, diffSize), of("rehearsal", plain, rehearsalSize, "--rehearse")}
}

// measure commits the releases, changes one, and compares twice. The first run fills the caches.
func (r repository) measure(ctx context.Context, s scenario, keelson string, flags []string) (_ []result, err error) {
	dir, err := os.MkdirTemp("", "keelson-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	checkout := filepath.Join(dir, "checkout")
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Env = checkout, append(os.Environ(), "KEELSON_CACHE_DIR="+filepath.Join(dir, "cache"))
		return cmd
	}
	err = os.CopyFS(checkout, chartFiles)
	for _, each := range s.after {
		err = errors.Join(err, r.write(checkout, each))
	}
	for _, args := range []string{"init", "add .", "-c user.name=bench -c user.email=bench@example.com -c commit.gpgsign=false commit -m base"} {
		if err == nil {
			_, _, err = timed(ctx, command("git", strings.Fields(args)...))
		}
	}
	if err := errors.Join(err, r.write(checkout, release{Name: s.after[0].Name, Message: "second"})); err != nil {
		return nil, err
	}
	args := append([]string{"diff", "-f", r.entry, "-o", "json"}, flags...)
	if _, _, err := timed(ctx, command(keelson, args...)); err != nil {
		return nil, err
	}
	used, output, err := timed(ctx, command(keelson, args...))
	if err != nil {
		return nil, err
	}
	var diff struct {
		Summary   struct{ Upgrade int }
		Rehearsal struct{ Kubernetes string }
	}
	if err := json.Unmarshal(output, &diff); err != nil || diff.Summary.Upgrade != 1 || !strings.Contains(string(output), `"after": "second"`) {
		return nil, fmt.Errorf("the diff does not show the one upgrade:\n%s", output)
	}
	return []result{{scenario: s, tool: "keelson", kubernetes: diff.Rehearsal.Kubernetes, usage: used}}, nil
}

func (r repository) write(checkout string, each release) error {
	for name, content := range r.files {
		var text strings.Builder
		path := filepath.Join(checkout, fmt.Sprintf(name, each.Name))
		err := errors.Join(template.Must(template.New(name).Parse(content)).Execute(&text, each), os.MkdirAll(filepath.Dir(path), 0o755))
		if err := errors.Join(err, os.WriteFile(path, []byte(text.String()), 0o644)); err != nil {
			return err
		}
	}
	return nil
}
