package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// An Export is a copy of one commit of a checkout, in a temporary folder.
type Export struct {
	// Name is the revision as it was asked for, and Commit its hash.
	Name, Commit string
	// Checkout is the copy. It has the remotes and branches of the working tree.
	Checkout *Checkout
	// origin is the working tree's top folder, and scratch the folder to remove.
	origin, scratch string
}

// Export copies a revision as git would check it out, with its filters, line endings and initialised
// submodules. It writes nothing in the working tree, the index or the refs. Close removes the copy.
func (c *Checkout) Export(ctx context.Context, revision string) (*Export, error) {
	commit, err := runGit(ctx, c.Root, nil, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return nil, fmt.Errorf("the checkout %s has no commit %q; a shallow clone must fetch it first", c.Root, revision)
	} else if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "keelson-base-")
	if err != nil {
		return nil, err
	}
	e := &Export{Name: revision, Commit: strings.TrimSpace(commit), origin: c.Root, scratch: scratch}
	resolved, err := filepath.EvalSymlinks(scratch)
	if err == nil {
		e.Checkout = &Checkout{Root: filepath.Join(resolved, "tree"), Branches: c.Branches, remotes: c.remotes, exported: true}
		err = e.checkOut(ctx, c.Root, e.Commit, e.Checkout.Root)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *Export) checkOut(ctx context.Context, repository, commit, to string) error {
	index := filepath.Join(e.scratch, hexOf(digestOf([]byte(to))))
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	env := []string{"GIT_INDEX_FILE=" + index, "GIT_WORK_TREE=" + to}
	if _, err := runGit(ctx, repository, env, "read-tree", "--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules", commit); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(to, ".gitmodules")); err != nil {
		return nil //nolint:nilerr // It has no submodules.
	}
	listing, err := runGit(ctx, repository, env, "ls-files", "--stage", "-z")
	for entry := range strings.SplitSeq(listing, "\x00") {
		facts, name, _ := strings.Cut(entry, "\t")
		facts, isSubmodule := strings.CutPrefix(facts, "160000 ")
		if !isSubmodule {
			continue
		}
		if _, absent := os.Lstat(filepath.Join(repository, name, ".git")); absent == nil {
			recorded, _, _ := strings.Cut(facts, " ")
			err = cmp.Or(err, e.checkOut(ctx, filepath.Join(repository, name), recorded, filepath.Join(to, name)))
		}
	}
	return err
}

// runGit turns off the settings by which git would run a hook, or write beside the repository's own index.
func runGit(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	settings := []string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false", "-c", "core.splitIndex=false"}
	cmd := exec.CommandContext(ctx, "git", append(settings, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s in %s: %w: %s", args[0], dir, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), nil
}

// Close removes the copy.
func (e *Export) Close() error { return os.RemoveAll(e.scratch) }

// Locate returns where the copy has a path of the working tree. Any other path, and any for a nil Export,
// is returned as it is.
func (e *Export) Locate(name string) string {
	if e == nil {
		return name
	}
	absolute, _ := filepath.Abs(name) // Without a working directory, it is in no checkout.
	// A link within the working tree may lead elsewhere in the copy, so only those that lead into the tree are followed.
	rest := ""
	for dir := absolute; dir != filepath.Dir(dir); dir, rest = filepath.Dir(dir), filepath.Join(filepath.Base(dir), rest) {
		if resolved, _ := filepath.EvalSymlinks(dir); resolved == e.origin {
			return filepath.Join(e.Checkout.Root, rest)
		}
	}
	if relative, inside := relativeTo(e.origin, ResolveLinks(absolute)); inside {
		return filepath.Join(e.Checkout.Root, relative)
	}
	return name
}

// InWorkingTree is the reverse of Locate.
func (e *Export) InWorkingTree(name string) string {
	if e == nil {
		return name
	}
	if relative, inside := relativeTo(e.Checkout.Root, name); inside {
		return filepath.Join(e.origin, relative)
	}
	return name
}

// Contains reports whether a path without links lies in the checkout.
func (c *Checkout) Contains(name string) bool {
	_, inside := relativeTo(c.Root, name)
	return inside
}

func relativeTo(dir, name string) (relative string, inside bool) {
	relative, err := filepath.Rel(dir, name)
	return relative, err == nil && filepath.IsLocal(relative)
}

// ResolveLinks also works for a path whose last parts do not exist.
func ResolveLinks(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(ResolveLinks(parent), filepath.Base(name))
	}
	return name
}
