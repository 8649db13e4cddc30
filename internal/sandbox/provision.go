package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
	kubectl           = "kubectl"
	kwok              = "kwok"
)

// programs holds the path of each program, by name.
type programs map[string]string

// A supplier makes programs.
type supplier interface {
	// folder names its place in the cache. It changes whenever the programs would.
	folder() string
	// command is the tool that it needs on PATH.
	command() string
	// supply writes the named programs into the folder bin of an empty scratch folder.
	supply(ctx context.Context, scratch string, names []string, progress io.Writer) error
}

// provisioned is what a sandbox is started from.
type provisioned struct {
	paths programs
	// unavailable says why the programs are not those of the minor version that was asked for.
	unavailable error
}

// provision finds the programs in KUBEBUILDER_ASSETS or in the user's cache, and adds to the cache what is missing.
// It prefers those of a minor version, if one is given.
func provision(ctx context.Context, minor string, progress io.Writer) (provisioned, error) {
	found, missing, err := fromAssets(os.Getenv("KUBEBUILDER_ASSETS"), etcd, apiServer, controllerManager, scheduler, kubectl)
	if err != nil {
		return provisioned{}, err
	}
	userCache, err := os.UserCacheDir()
	if err != nil {
		return provisioned{}, fmt.Errorf("find a folder for the sandbox's programs: %w", err)
	}
	c := cache{root: filepath.Join(userCache, "keelson", "sandbox"), progress: progress}
	result := provisioned{paths: found}
	defaults := []supplier{condaForge{defaultMinor}, kubernetesModule()}
	if minor != "" && found[apiServer] == "" {
		suppliers, err := suppliersOf(minor)
		if err == nil {
			err = c.provideVersion(ctx, found, missing, suppliers)
		}
		result.unavailable = err
		switch {
		case ctx.Err() != nil:
			return provisioned{}, context.Cause(ctx)
		case err == nil:
			missing = nil
		case minor == defaultMinor:
			slices.Reverse(defaults) // conda-forge has just failed.
		}
	}
	if err := c.provide(ctx, found, missing, defaults...); err != nil {
		return provisioned{}, err
	}
	return result, c.provide(ctx, found, []string{kwok}, kwokModule())
}

// fromAssets splits programs into those that a folder has and those that it lacks.
func fromAssets(dir string, names ...string) (found programs, missing []string, err error) {
	found = programs{}
	if dir == "" {
		return found, names, nil
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, nil, err
	}
	missing = absent(dir, names)
	if len(missing) == len(names) {
		return nil, nil, fmt.Errorf("KUBEBUILDER_ASSETS is %s, which holds none of %s; correct or unset it", dir, strings.Join(names, ", "))
	}
	for _, name := range names {
		if !slices.Contains(missing, name) {
			found[name] = programPath(dir, name)
		}
	}
	return found, missing, nil
}

// cache keeps programs in one folder for each supplier. A program is moved in only once it is whole.
type cache struct {
	root     string
	progress io.Writer
}

// provide records in found where the named programs are. They all come from one supplier, so that their versions
// agree: the first whose programs are cached, or else the first that succeeds.
func (c cache) provide(ctx context.Context, found programs, names []string, suppliers ...supplier) error {
	dir, ok := c.lookup(names, suppliers)
	if !ok {
		var err error
		if dir, err = c.fill(ctx, names, suppliers); err != nil {
			return fmt.Errorf("provision %s: %w", strings.Join(names, ", "), err)
		}
	}
	for _, name := range names {
		found[name] = programPath(dir, name)
	}
	return nil
}

func (c cache) lookup(names []string, suppliers []supplier) (dir string, ok bool) {
	for _, s := range suppliers {
		if dir := filepath.Join(c.root, s.folder()); len(absent(dir, names)) == 0 {
			return dir, true
		}
	}
	return "", false
}

func (c cache) fill(ctx context.Context, names []string, suppliers []supplier) (string, error) {
	lock, err := c.lock(ctx)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if dir, ok := c.lookup(names, suppliers); ok {
		return dir, nil
	}

	var failure error
	var commands []string
	for _, s := range suppliers {
		commands = append(commands, s.command())
		if _, err := exec.LookPath(s.command()); err != nil {
			continue
		}
		if failure != nil {
			fmt.Fprintf(c.progress, "%v\nTrying %s instead.\n", failure, s.command())
		}
		dir := filepath.Join(c.root, s.folder())
		if failure = c.install(ctx, s, dir, absent(dir, names)); failure == nil || ctx.Err() != nil {
			return dir, failure
		}
	}
	if failure == nil {
		failure = fmt.Errorf("this needs %s on PATH", strings.Join(commands, " or "))
	}
	return "", failure
}

// lock lets one process at a time fill the cache.
func (c cache) lock(ctx context.Context) (*flock.Flock, error) {
	if err := os.MkdirAll(c.root, 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(c.root, lockFile))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		fmt.Fprintln(c.progress, "Waiting for another process that is provisioning the sandbox's programs.")
		_, err = lock.TryLockContext(ctx, 200*time.Millisecond)
	}
	return lock, err
}

func (c cache) install(ctx context.Context, s supplier, dir string, names []string) error {
	// Removing the parent also clears what a killed run left. Stragglers of that run cannot write to the new name.
	parent := filepath.Join(c.root, "scratch")
	defer os.RemoveAll(parent)
	if err := errors.Join(os.MkdirAll(parent, 0o755), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(parent, "")
	if err != nil {
		return err
	}
	if err := s.supply(ctx, scratch, names, c.progress); err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Rename(programPath(filepath.Join(scratch, "bin"), name), programPath(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func absent(dir string, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return exists(programPath(dir, name)) })
}

func programPath(dir, name string) string {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(dir, name)
}
