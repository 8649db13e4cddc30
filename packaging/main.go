// Packaging builds what is published: the image, and the command line for each platform. Run it from the root of
// the repository, through `make image` and `make dist`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// job is one run of this program.
type job struct {
	// source is the package to build, and out the folder to write to.
	source, out string
	version     string
	platforms   []string
	tag         string
	push        bool
	// report gets a line for each result.
	report io.Writer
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
	platforms := "linux/amd64,linux/arm64"
	switch {
	case len(args) > 0 && args[0] == "image":
		work = j.image
	case len(args) > 0 && args[0] == "dist":
		work, platforms = j.dist, platforms+",darwin/amd64,darwin/arm64,windows/amd64"
	default:
		return errors.New("usage: packaging (image | dist) [FLAGS]")
	}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.StringVar(&j.source, "package", "./cmd/keelson", "Go package to build")
	flags.StringVar(&j.out, "out", "dist", "folder to write to")
	flags.StringVar(&j.version, "version", "", "version to build in")
	flags.StringVar(&platforms, "platforms", platforms, "list of OS/ARCH")
	flags.StringVar(&j.tag, "tag", "", "name of the image")
	flags.BoolVar(&j.push, "push", false, "send the image to its registry, and write no archive")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if j.version == "" {
		return errors.New("no version is known; outside a Git checkout, set VERSION")
	}
	j.platforms = strings.Split(platforms, ",")
	if err := os.MkdirAll(j.out, 0o755); err != nil {
		return err
	}
	return work(ctx)
}

// withProgram builds for one platform, and calls use with a path that lasts until it returns. No path of this
// machine ends up in the program, so the same source and toolchain give the same bytes.
func (j *job) withProgram(ctx context.Context, platform string, use func(path string) error) error {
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
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-o", path,
		"-ldflags", "-s -w -X github.com/keelson-dev/keelson/internal/version.release="+j.version, j.source)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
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
	if err := os.WriteFile(path, content, 0o644); err != nil {
		return err
	}
	_, err := fmt.Fprintln(j.report, path)
	return err
}
