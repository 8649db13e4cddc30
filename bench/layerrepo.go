package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/cgi" //nolint:gosec // On loopback.
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// layerSource names the GitRepository.
const layerSource = "platform"

const gitRepository = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: ` + layerSource + `, namespace: ` + namespace + `}
spec: {url: %q, ref: {branch: main}, interval: 1h}
`

const addonsLayer = `---
apiVersion: kraan.io/v1alpha1
kind: AddonsLayer
metadata: {name: %s}
spec:
  version: "1"
  timeout: 1h
  source: {name: ` + layerSource + `, namespace: ` + namespace + `, path: ./%[1]s}
  prereqs: {dependsOn: [%s]}
`

const helmRelease = `---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %s, namespace: ` + namespace + `}
spec:
  interval: 1h
  chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: ` + layerSource + `}}}
  values: {message: %s}
`

// layerRepository is a Git repository, served on loopback, with the chart and a folder for each layer.
type layerRepository struct {
	layers       int
	scratch, dir string
	server       *httptest.Server
}

func serveRepository(layers int) (*layerRepository, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, fmt.Errorf("layers need a Git server: %w", err)
	}
	scratch, err := os.MkdirTemp("", "keelson-bench-")
	if err != nil {
		return nil, err
	}
	r := &layerRepository{layers: layers, scratch: scratch, dir: filepath.Join(scratch, layerSource)}
	r.server = httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + scratch, "GIT_HTTP_EXPORT_ALL=1"}})
	if err := os.CopyFS(r.dir, chartFiles); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *layerRepository) close() {
	r.server.Close()
	os.RemoveAll(r.scratch)
}

func layerName(i int) string { return fmt.Sprintf("layer-%02d", i+1) }

// objects returns the source, and the layers, each of which depends on the one before.
func (r *layerRepository) objects() string {
	stream, previous := fmt.Sprintf(gitRepository, r.server.URL+"/"+layerSource), ""
	for i := range r.layers {
		stream += fmt.Sprintf(addonsLayer, layerName(i), previous)
		previous = layerName(i) + "@1"
	}
	return stream
}

// commit spreads the releases evenly over the layers, and returns the revision.
func (r *layerRepository) commit(ctx context.Context, releases []release) (revision string, err error) {
	texts := make([]string, r.layers)
	for i, release := range releases {
		texts[i*r.layers/len(releases)] += fmt.Sprintf(helmRelease, release.Name, release.Message)
	}
	for i, text := range texts {
		folder := filepath.Join(r.dir, layerName(i))
		if err := errors.Join(os.MkdirAll(folder, 0o755), os.WriteFile(filepath.Join(folder, "releases.yaml"), []byte(text), 0o644)); err != nil {
			return "", err
		}
	}
	var output []byte
	for _, args := range []string{"init --initial-branch main", "add .", "-c user.name=bench -c user.email=bench@example.com commit --message change", "rev-parse HEAD"} {
		cmd := exec.CommandContext(ctx, "git", strings.Fields(args)...)
		cmd.Dir, cmd.Env = r.dir, []string{"GIT_CONFIG_NOSYSTEM=1"} // The user's own settings stay out.
		if output, err = cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("git %s: %w: %s", args, err, output)
		}
	}
	return "main@sha1:" + strings.TrimSpace(string(output)), nil
}
