package sandbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed" // For the module files.
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// Each set of programs has a module of its own, which keeps its dependencies and replace directives out of Keelson's.
var (
	//go:embed modules/kubernetes.mod
	kubernetesMod string
	//go:embed modules/kubernetes.sum
	kubernetesSum string
	//go:embed modules/kwok.mod
	kwokMod string
	//go:embed modules/kwok.sum
	kwokSum string
)

// These repeat the version in kubernetes.mod.
const builtMajor, builtMinor, builtPatch = "1", "37", "2"

// goModule supplies programs by compiling them.
type goModule struct {
	name, mod, sum string
	// packages holds the main package of each program.
	packages map[string]string
	ldflags  string
	// duration is how long a first build takes on two cores.
	duration string
}

func kubernetesModule() goModule {
	// Without these flags the servers report v0.0.0, which charts refuse.
	var ldflags string
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		ldflags += fmt.Sprintf(" -X %[1]s.gitVersion=v%[2]s.%[3]s.%[4]s -X %[1]s.gitMajor=%[2]s -X %[1]s.gitMinor=%[3]s -X %[1]s.gitCommit=",
			pkg, builtMajor, builtMinor, builtPatch)
	}
	packages := map[string]string{etcd: "go.etcd.io/etcd/server/v3"}
	for _, name := range []string{apiServer, controllerManager, scheduler, kubectl} {
		packages[name] = "k8s.io/kubernetes/cmd/" + name
	}
	return goModule{name: "kubernetes", mod: kubernetesMod, sum: kubernetesSum, packages: packages, ldflags: ldflags, duration: "8 minutes"}
}

func kwokModule() goModule {
	packages := map[string]string{kwok: "sigs.k8s.io/kwok/cmd/kwok"}
	return goModule{name: kwok, mod: kwokMod, sum: kwokSum, packages: packages, duration: "2 minutes"}
}

func (m goModule) folder() string {
	digest := sha256.Sum256([]byte(m.mod + m.ldflags))
	return fmt.Sprintf("%s-%x", m.name, digest[:4])
}

func (goModule) command() string { return "go" }

func (m goModule) supply(ctx context.Context, scratch string, names []string, progress io.Writer) error {
	fmt.Fprintf(progress, "Building %s from source, once. That takes about %s on two cores.\n", strings.Join(names, ", "), m.duration)
	if err := errors.Join(
		os.WriteFile(filepath.Join(scratch, "go.mod"), []byte(m.mod), 0o644),
		os.WriteFile(filepath.Join(scratch, "go.sum"), []byte(m.sum), 0o644),
	); err != nil {
		return err
	}

	// Listing downloads the modules, and counts the packages that the build will name as it compiles them.
	list := []string{"-deps", "-f={{if .Stale}}{{.ImportPath}}{{end}}"}
	for _, name := range names {
		list = append(list, m.packages[name])
	}
	var stale bytes.Buffer
	if err := m.run(ctx, scratch, &stale, "list", list...); err != nil {
		return err
	}
	meter := &buildMeter{out: progress, total: bytes.Count(stale.Bytes(), []byte("\n"))}
	for _, name := range names {
		output := programPath(filepath.Join(scratch, "bin"), name)
		if err := m.run(ctx, scratch, meter, "build", "-v", "-ldflags=-s -w"+m.ldflags, "-o="+output, m.packages[name]); err != nil {
			return err
		}
	}
	return nil
}

// run runs the go command for this machine, whatever the user's environment targets. The packages that it names,
// on standard output for list and on standard error for build, go to named.
func (m goModule) run(ctx context.Context, scratch string, named io.Writer, verb string, args ...string) error {
	var stderr strings.Builder
	cmd := exec.Command(m.command(), append([]string{verb, "-mod=readonly", "-buildvcs=false"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = scratch, named, &stderr
	if verb == "build" {
		cmd.Stdout, cmd.Stderr = nil, io.MultiWriter(named, &stderr)
	}
	cmd.Env = append(cmd.Environ(), "GOWORK=off", "CGO_ENABLED=0", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH, "GOTMPDIR="+scratch)
	if err := runProcess(ctx, cmd); err != nil {
		return fmt.Errorf("go %s: %w%s", verb, err, lastLines(stderr.String()))
	}
	return nil
}

// buildMeter counts the lines of `go build -v`, one for each package, and reports every tenth of the way.
type buildMeter struct {
	out         io.Writer
	total, done int
}

func (m *buildMeter) Write(lines []byte) (int, error) {
	before := m.done
	m.done = min(m.total, m.done+bytes.Count(lines, []byte("\n")))
	if m.done > before && m.done*10/m.total > before*10/m.total {
		fmt.Fprintf(m.out, "  compiled %d of %d packages\n", m.done, m.total)
	}
	return len(lines), nil
}
