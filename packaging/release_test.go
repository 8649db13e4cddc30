//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const platformName = "linux_" + runtime.GOARCH

// build runs this program from the repository's root on the stand-in for keelson, and returns what it printed.
func build(t *testing.T, command, out string, flags ...string) (string, error) {
	var report strings.Builder
	err := run(t.Context(), append([]string{
		command, "-package", "./packaging/testdata/program", "-trimpath=false", "-platforms", "linux/" + runtime.GOARCH,
		"-version", "v1.2.3", "-commit", "abc", "-out", out,
	}, flags...), &report)
	return report.String(), err
}

func expectFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	for _, entry := range must.Get(os.ReadDir(dir)) {
		got = append(got, entry.Name())
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}

func TestRelease(t *testing.T) {
	p := sourcetest.NewPrograms(t, "docker-registry", "helm", "helm3", "oras", "sha256sum", "tar")
	host, _ := p.DockerRegistry("user", "password")
	t.Setenv("SSL_CERT_FILE", filepath.Join(p.Dir, "registry/tls.crt"))
	t.Setenv("DOCKER_CONFIG", filepath.Join(p.Dir, ".docker"))
	t.Chdir("..")
	registry := host + "/team"
	tag, chart := registry+"/keelson:v1.2.3", "oci://"+registry+"/charts/keelson"
	const archive, document, layout = "keelson_v1.2.3_" + platformName + ".tar.gz", "keelson_v1.2.3_" + platformName + ".cdx.json", "keelson-image_v1.2.3.oci.tar"

	t.Log("without a login, the push fails")
	_, err := build(t, "release", t.TempDir(), "-registry", registry, "-push")
	says(t, fmt.Sprint(err), "push the image")
	p.Run("oras", "login", host, "--username", "user", "--password", "password")

	t.Log("without -push it only writes files")
	dist := filepath.Join(p.Dir, "dist")
	must.Get(build(t, "release", dist, "-registry", registry))
	expectFiles(t, dist, "checksums.txt", "keelson-1.2.3.tgz", layout, document, archive)
	if checked := p.Run("sh", "-c", "cd dist && sha256sum --check --strict checksums.txt"); bytes.Count(checked, []byte(": OK\n")) != 4 {
		t.Errorf("checksums.txt covers only:\n%s", checked)
	}
	if repositories := p.Run("oras", "repo", "ls", host); len(repositories) > 0 {
		t.Fatalf("the registry has %s", repositories)
	}

	t.Log("a push gives the same bytes, and can be repeated")
	var report string
	for range 2 {
		again := t.TempDir()
		report = must.Get(build(t, "release", again, "-registry", registry, "-push"))
		if diff := cmp.Diff(string(p.Read("dist/checksums.txt")), string(must.Get(os.ReadFile(again+"/checksums.txt")))); diff != "" {
			t.Fatal(diff)
		}
	}

	t.Log("the program, the chart and the layout have the digest that the registry has")
	digest := strings.TrimSpace(string(p.Run("oras", "resolve", tag)))
	image := tag + "@" + digest
	says(t, report, image+"\n", chart+":1.2.3@sha256:")
	says(t, string(p.Run("oras", "resolve", "--oci-layout", "dist/"+layout+":v1.2.3")), digest)
	p.Run("tar", "-xzf", "dist/"+archive)
	says(t, string(p.Run(filepath.Join(p.Dir, "keelson"))), "v1.2.3 abc "+image+"\n")
	for _, helm := range []string{"helm", "helm3"} {
		says(t, string(p.Run(helm, "template", "keelson", chart, "--version", "1.2.3")), fmt.Sprintf("image: %q", image))
	}
	p.Run("helm", "pull", chart)
	if !bytes.Equal(p.Read("keelson-1.2.3.tgz"), p.Read("dist/keelson-1.2.3.tgz")) {
		t.Error("helm has pulled another chart than the one in dist")
	}
	p.Run("helm", "lint", "--strict", "keelson-1.2.3.tgz")

	t.Log("oras finds the SBOM from the image")
	var found struct{ Manifests, Referrers []struct{ Reference string } } // oras 1.3 has renamed the list.
	must.Succeed(t, json.Unmarshal(p.Run("oras", "discover", tag, "--platform", "linux/"+runtime.GOARCH, "--artifact-type", sbomType, "--format", "json"), &found))
	attached := slices.Concat(found.Manifests, found.Referrers)
	if len(attached) != 1 {
		t.Fatalf("the image has the SBOMs %v", attached)
	}
	p.Run("oras", "pull", attached[0].Reference)
	if !bytes.Equal(p.Read(document), p.Read("dist/"+document)) {
		t.Error("oras has pulled another SBOM than the one in dist")
	}
	validateSBOM(t, p.Read(document))
	module := must.Get(exec.Command("go", "list", "-m", "-f", "{{.Path}}@{{.Version}}", "github.com/spf13/pflag").Output())
	says(t, string(p.Read(document)), `"pkg:golang/`+strings.TrimSpace(string(module))+`"`)

	t.Log("a published version is not replaced")
	_, err = build(t, "release", t.TempDir(), "-registry", registry, "-push", "-commit", "other")
	says(t, fmt.Sprint(err), tag+" is already published", "charts/keelson:1.2.3 is already published")
	says(t, string(p.Run("oras", "resolve", tag)), digest)
}

func TestWithoutARegistry(t *testing.T) {
	p := sourcetest.NewPrograms(t, "tar")
	t.Chdir("..")
	const archive = "keelson_v1.2.3_" + platformName + ".tar.gz"
	for command, want := range map[string]string{"dist": "v1.2.3 abc \n", "release": "v1.2.3 abc localhost/keelson:v1.2.3@sha256:"} {
		must.Get(build(t, command, filepath.Join(p.Dir, command)))
		p.Run("tar", "-xzf", command+"/"+archive)
		says(t, string(p.Run(filepath.Join(p.Dir, "keelson"))), want)
	}
	must.Get(build(t, "image", filepath.Join(p.Dir, "image"), "-tag", "keelson:v1.2.3"))
	expectFiles(t, filepath.Join(p.Dir, "image"), "keelson-image_v1.2.3_"+platformName+".tar")
}

func TestBadRequestsWriteNothing(t *testing.T) {
	for want, flags := range map[string][]string{
		"to push, name the registry":  {"-push"},
		"needs a Linux one":           {"-platforms", "darwin/arm64"},
		"no version is known":         {"-version", ""},
		"takes no scheme":             {"-registry", "https://example.test"},
		"registry to be explicitly":   {"-registry", "team"},
		"do not make an image's name": {"-version", "v1 -X other"},
	} {
		dir := t.TempDir()
		_, err := build(t, "release", dir, flags...)
		says(t, fmt.Sprint(err), want)
		expectFiles(t, dir)
	}
}
