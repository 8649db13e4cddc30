// Packaging builds what is published. Run it from the root of the repository, through `make release`, or
// `make image` and `make dist` for the image or the archives alone.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	linuxPlatforms = "linux/amd64,linux/arm64"
	allPlatforms   = linuxPlatforms + ",darwin/amd64,darwin/arm64,windows/amd64"
)

// job is one run of this program.
type job struct {
	// source is the package to build, and out the folder to write to.
	source, out     string
	version, commit string
	platforms       []string
	// tag is the image's name for image, and registry the place of the image and the chart for release.
	tag, registry  string
	push, trimPath bool
	// report gets a line for each result.
	report io.Writer
	// checksums has a line for each file written, as sha256sum reads them.
	checksums []byte
}

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, report io.Writer) error {
	j := &job{report: report}
	var work func(context.Context) error
	platforms := allPlatforms
	switch {
	case len(args) > 0 && args[0] == "image":
		work, platforms = j.image, linuxPlatforms
	case len(args) > 0 && args[0] == "dist":
		work = j.dist
	case len(args) > 0 && args[0] == "release":
		work = j.release
	default:
		return errors.New("usage: packaging (release | image | dist) [FLAGS]")
	}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.StringVar(&j.source, "package", "./cmd/keelson", "Go package to build")
	flags.StringVar(&j.out, "out", "dist", "folder to write to")
	flags.StringVar(&j.version, "version", "", "version to build in")
	flags.StringVar(&j.commit, "commit", "", "commit to build in")
	flags.StringVar(&platforms, "platforms", platforms, "list of OS/ARCH")
	flags.StringVar(&j.tag, "tag", "", "for image: its name")
	flags.StringVar(&j.registry, "registry", "", "for release: registry and path under which the image and the chart are published")
	flags.BoolVar(&j.push, "push", false, "send the results to the registry")
	flags.BoolVar(&j.trimPath, "trimpath", true, "leave this machine's paths out; false reuses what go build has cached, but is not reproducible elsewhere")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if j.version == "" {
		return errors.New("no version is known; outside a Git checkout, set VERSION")
	}
	j.platforms = strings.Split(platforms, ",")
	return work(ctx)
}

// withProgram builds for one platform, and calls use with a path that lasts until it returns. The program's install
// command defaults to image, if that is set. Neither this machine's paths nor its Git state or GOFLAGS end up in
// the program, so the same source and toolchain give the same bytes.
func (j *job) withProgram(ctx context.Context, platform, image string, use func(path string) error) error {
	goos, goarch, ok := strings.Cut(platform, "/")
	if !ok {
		return fmt.Errorf("platform %q is not of the form OS/ARCH", platform)
	}
	dir, err := os.MkdirTemp("", "keelson-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "keelson")
	const set = " -X github.com/keelson-dev/keelson/internal/version."
	cmd := exec.CommandContext(ctx, "go", "build", fmt.Sprint("-trimpath=", j.trimPath), "-o", path,
		"-ldflags", "-s -w"+set+"release="+j.version+set+"commit="+j.commit+set+"image="+image, j.source)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch,
		"GOFLAGS=-buildvcs=false", "GOWORK=off", "GOAMD64=v1", "GOARM64=v8.0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build for %s: %w\n%s", platform, err, output)
	}
	return use(path)
}

// fileName is that of a platform's result, without its extension.
func (j *job) fileName(product, platform string) string {
	return product + "_" + j.version + "_" + strings.ReplaceAll(platform, "/", "_")
}

func (j *job) write(name string, content []byte) error {
	path := filepath.Join(j.out, name)
	if err := errors.Join(os.MkdirAll(j.out, 0o755), os.WriteFile(path, content, 0o644)); err != nil {
		return err
	}
	j.checksums = fmt.Appendf(j.checksums, "%x  %s\n", sha256.Sum256(content), name)
	_, err := fmt.Fprintln(j.report, path)
	return err
}

func (j *job) writeChecksums() error { return j.write("checksums.txt", j.checksums) }
