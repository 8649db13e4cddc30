//go:build linux && e2e

package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/keelson-dev/keelson/internal/realnode"
	"github.com/keelson-dev/keelson/internal/version"
)

const releaseRegistry = realnode.RegistryHost + "/team"

// useRelease publishes a release to the test's registry, switches to the keelson from its archive, and returns its
// image. Without -trimpath the build reuses what make build has compiled, and only links.
func (w *world) useRelease() string {
	dir := w.t.TempDir()
	printed := w.run("go", "-C", "..", "run", "./packaging", "release", "-version", "v1.2.3", "-platforms", "linux/"+runtime.GOARCH,
		"-out", dir, "-registry", releaseRegistry, "-push", "-trimpath=false")
	w.run("tar", "-C", dir, "-xzf", filepath.Join(dir, "keelson_v1.2.3_linux_"+runtime.GOARCH+".tar.gz"))
	w.program = filepath.Join(dir, "keelson")

	var build version.Info
	w.must(json.Unmarshal([]byte(w.run(w.program, "version", "-o", "json")), &build))
	w.must(contains(build.Image, releaseRegistry+"/keelson:v1.2.3@sha256:"))
	w.must(contains(printed, build.Image+"\n"))
	return build.Image
}

// run runs a program that must succeed, with no login to any registry.
func (w *world) run(name string, args ...string) string {
	w.t.Helper()
	cmd, home := exec.CommandContext(w.t.Context(), name, args...), w.t.TempDir()
	cmd.Env = append(os.Environ(), "DOCKER_CONFIG="+home, "HELM_CONFIG_HOME="+home, "HELM_CACHE_HOME="+home)
	output, err := cmd.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func (w *world) expectOperatorImage(want string) {
	w.t.Helper()
	w.expect("the operator's image", w.pod(operatorPod).Spec.Containers[0].Image, want)
}

func (w *world) installWithHelm() {
	w.run("helm", "install", "keelson", "oci://"+releaseRegistry+"/charts/keelson", "--version", "1.2.3", "--plain-http",
		"--namespace", "keelson-system", "--set-string", "apiServer.nodeRole=", "--set", "args={--helm-executor=job}", "--wait")
	w.Await("the operator to lead", func() error { return contains(w.get("http://"+realnode.IP+":9780/readyz"), "leading") })
}

// expectImageChoices checks which image each command would install over the released chart. With no replicas no pod
// has to start.
func (w *world) expectImageChoices(released string) {
	const mirror = "mirror.example.test/keelson:1"
	w.must(contains(w.start("install", "--dry-run").end(0), "image: "+released))

	fromRelease := w.program
	w.program = program
	w.start("install", "--dry-run").end(1, "no image is set")
	w.start("install", "--image", mirror, "--replicas", "0", "--no-wait").end(0)

	w.program = fromRelease
	w.start("install", "--dry-run").end(0, "image: "+mirror, "keeping the image "+mirror, "--set image=")
	if output := w.start("install", "--dry-run", "--set", "image=").end(0, "image: "+released); strings.Contains(output, mirror) {
		w.t.Fatal("--set image= has kept the earlier image")
	}
}
