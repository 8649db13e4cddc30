package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// An Export is a copy of one commit of a checkout, in a temporary folder. It is a checkout too, with the
// same remotes and branch, of which the repository knows nothing.
type Export struct {
	// Name is the revision as it was asked for, and Commit its hash.
	Name, Commit string
	// Root is the copy's top folder, with no link in the path.
	Root string
	// origin is the working tree's top folder, and scratch the folder to remove.
	origin, scratch string
}

// Export copies a revision as git would check it out, with its filters, line endings and initialised
// submodules, and with the files that Git ignores as they are now. It writes nothing in the working
// tree, the index or the refs. Close removes the copy.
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
	e := &Export{Name: revision, Commit: strings.TrimSpace(commit), Root: filepath.Join(ResolveLinks(scratch), "tree"), origin: c.Root, scratch: scratch}
	if err := e.checkOut(ctx, ".", e.Commit); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// checkOut copies the working tree or a submodule, given its path from the top.
func (e *Export) checkOut(ctx context.Context, name, commit string) error {
	from, to, state := filepath.Join(e.origin, name), filepath.Join(e.Root, name), filepath.Join(e.scratch, keyOf(name))
	dirs := gitDirsOf(from)
	head, err := os.ReadFile(filepath.Join(dirs.own, "HEAD"))
	if err := errors.Join(err, os.MkdirAll(to, 0o700), os.Mkdir(state, 0o700)); err != nil {
		return err
	}
	env := []string{"GIT_INDEX_FILE=" + filepath.Join(state, "index"), "GIT_WORK_TREE=" + to}
	if _, err := runGit(ctx, from, env, "read-tree", "--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules", commit); err != nil {
		return err
	}
	write := func(dir, name, text string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600) }
	if err := errors.Join(write(state, "HEAD", string(head)), write(state, "commondir", dirs.common), write(to, ".git", "gitdir: "+state)); err != nil {
		return err
	}
	listing, err := runGit(ctx, from, env, "ls-files", "--stage", "-z")
	for entry := range strings.SplitSeq(listing, "\x00") {
		facts, file, _ := strings.Cut(entry, "\t")
		switch mode, rest, _ := strings.Cut(facts, " "); {
		case mode == "120000":
			err = errors.Join(err, e.redirect(filepath.Join(name, file)))
		case mode == "160000" && exists(filepath.Join(from, file, ".git")):
			recorded, _, _ := strings.Cut(rest, " ")
			err = errors.Join(err, e.checkOut(ctx, filepath.Join(name, file), recorded))
		}
	}
	return errors.Join(err, e.addIgnored(ctx, from, to))
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// redirect has a link lead to the same place as it would from the working tree, or to the copy of that place.
func (e *Export) redirect(name string) error {
	link := filepath.Join(e.Root, name)
	target, err := os.Readlink(link)
	if err != nil || (!filepath.IsAbs(target) && filepath.IsLocal(filepath.Join(filepath.Dir(name), target))) {
		return nil //nolint:nilerr // Where Git makes no links, it is a file.
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(e.origin, filepath.Dir(name), target)
	}
	return errors.Join(os.Remove(link), os.Symlink(e.Locate(target), link))
}

// addIgnored gives the copy the files that are in no revision, such as a chart's downloaded dependencies. They
// may be many, so they are links, but for those in a chart, which no link may leave.
func (e *Export) addIgnored(ctx context.Context, from, to string) error {
	listing, err := runGit(ctx, from, nil, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z")
	for name := range strings.SplitSeq(listing, "\x00") {
		original, copied := filepath.Join(from, name), filepath.Join(to, name)
		info, broken := os.Stat(original)
		switch {
		case broken != nil || exists(copied) || !exists(filepath.Dir(copied)):
		case ResolveLinks(filepath.Dir(copied)) != filepath.Dir(copied): // It would be written through a link.
		case !e.inChart(copied):
			err = errors.Join(err, os.Symlink(original, copied))
		case info.IsDir():
			err = errors.Join(err, os.CopyFS(copied, os.DirFS(original)))
		case info.Mode().IsRegular():
			data, readErr := os.ReadFile(original)
			err = errors.Join(err, readErr, os.WriteFile(copied, data, 0o600))
		}
	}
	return err
}

func (e *Export) inChart(name string) bool {
	for name != e.Root {
		name = filepath.Dir(name)
		if exists(filepath.Join(name, "Chart.yaml")) {
			return true
		}
	}
	return false
}

// runGit turns off the settings by which git would run a hook, or write beside the repository's own index.
func runGit(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	settings := []string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false", "-c", "core.splitIndex=false", "-c", "index.sparse=false"}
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
			return filepath.Join(e.Root, rest)
		}
	}
	if relative, inside := pathWithin(e.origin, ResolveLinks(absolute)); inside {
		return filepath.Join(e.Root, relative)
	}
	return name
}

// InWorkingTree is the reverse of Locate.
func (e *Export) InWorkingTree(name string) string {
	if e == nil {
		return name
	}
	if relative, inside := pathWithin(e.Root, name); inside {
		return filepath.Join(e.origin, relative)
	}
	return name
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
