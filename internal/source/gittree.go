package source

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/memory"
)

const maxSubmodules = 100

func (p gitPlace) build(ctx context.Context, f *Fetcher, remote lazyRemote, target gitTarget) (built builtTree, err error) {
	objects, err := f.gitObjects(ctx, p.repo, remote, target)
	if err != nil {
		return built, err
	}
	if built.origin.Commit, err = readObject(objects, plumbing.CommitObject, target.commit); err != nil {
		return built, err
	}
	if !target.tag.IsZero() {
		if built.origin.Tag, err = readObject(objects, plumbing.TagObject, target.tag); err != nil {
			return built, err
		}
	}
	w := &gitWalk{gitPlace: p, f: f, listing: newListing(), submodules: maxSubmodules, inflated: MaxGitObjectsSize}
	if err := w.commit(ctx, checkout{repo: p.repo, objects: objects}, target.commit); err != nil {
		return built, err
	}
	for _, dir := range p.SparseCheckout {
		if dir != "." && !slices.ContainsFunc(w.listing.entries, func(e entry) bool { return e.name == dir+"/" }) {
			return built, fail(refused|missing, "the sparse checkout folder %s is not in commit %s; check the path", dir, target.commit)
		}
	}
	whole, err := w.listing.including(p.Include)
	if err != nil {
		return built, err
	}
	built.tree, err = whole.tree(p.Ignore)
	return built, err
}

// A gitWalk lists the files of a commit and of its submodules.
type gitWalk struct {
	gitPlace
	f       *Fetcher
	listing *listing
	// What the submodules, which all stay in memory, may still come to.
	submodules int
	inflated   int64
}

// A checkout is one repository within a walk.
type checkout struct {
	repo    gitRepo
	objects *memory.Storage
	at      string // its place in the tree: empty, or ending in a slash
	root    *object.Tree
}

func (w *gitWalk) commit(ctx context.Context, c checkout, hash plumbing.Hash) error {
	commit, err := object.GetCommit(c.objects, hash)
	if err == nil {
		c.root, err = commit.Tree()
	}
	if err != nil {
		return damagedObject(hash, err)
	}
	return w.folder(ctx, c, c.at, c.root)
}

func (w *gitWalk) folder(ctx context.Context, c checkout, dir string, folder *object.Tree) error {
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	for _, e := range folder.Entries {
		if strings.Contains(e.Name, "/") || e.Name == "" || e.Name == "." || e.Name == ".." {
			return fail(permanent, "the folder /%s has an entry named %q, which Git does not allow", dir, e.Name)
		}
		if err := w.entry(ctx, c, dir+e.Name, e); err != nil {
			return err
		}
	}
	return nil
}

func (w *gitWalk) entry(ctx context.Context, c checkout, name string, e object.TreeEntry) error {
	isDir := e.Mode == filemode.Dir || e.Mode == filemode.Submodule
	if e.Mode == filemode.Symlink && w.inSparseCheckout(name, false) {
		return w.listing.addLink(name, sync.OnceValues(func() ([]byte, error) { return readObject(c.objects, plumbing.BlobObject, e.Hash) }))
	}
	if e.Mode == filemode.Symlink || !w.inSparseCheckout(name, isDir) {
		return w.listing.budget.spend(name, 0)
	}
	if !isDir {
		size, err := c.objects.EncodedObjectSize(e.Hash)
		if err != nil {
			return damagedObject(e.Hash, err)
		}
		return w.listing.add(entry{name, size, func() ([]byte, error) { return readObject(c.objects, plumbing.BlobObject, e.Hash) }})
	}
	if err := w.listing.add(entry{name: name + "/"}); err != nil {
		return err
	}
	if e.Mode == filemode.Dir {
		folder, err := object.GetTree(c.objects, e.Hash)
		if err != nil {
			return damagedObject(e.Hash, err)
		}
		return w.folder(ctx, c, name+"/", folder)
	}
	if w.RecurseSubmodules {
		if err := w.submodule(ctx, c, name, e.Hash); err != nil {
			return fmt.Errorf("submodule %s: %w", name, err)
		}
	}
	return nil
}

// inSparseCheckout reports whether name is in a listed folder, or on the way to one.
func (w *gitWalk) inSparseCheckout(name string, isDir bool) bool {
	return len(w.SparseCheckout) == 0 || slices.ContainsFunc(w.SparseCheckout, func(dir string) bool {
		return dir == "." || strings.HasPrefix(name, dir+"/") || isDir && strings.HasPrefix(dir+"/", name+"/")
	})
}

func (w *gitWalk) submodule(ctx context.Context, parent checkout, name string, commit plumbing.Hash) error {
	if w.submodules--; w.submodules < 0 {
		return fail(permanent, "there are more submodules than the limit of %d", maxSubmodules)
	}
	address, err := parent.submoduleURL(strings.TrimPrefix(name, parent.at))
	if err != nil {
		return err
	}
	repo, err := parent.repo.submodule(address)
	if err != nil {
		return err
	}
	objects, err := w.f.gitObjects(ctx, repo, w.f.lazyRemote(repo), gitTarget{commit: commit})
	if err != nil {
		return fmt.Errorf("%s: %w", display(repo.url), err)
	}
	for _, o := range objects.Objects {
		w.inflated -= o.Size() + objectOverhead
	}
	if w.inflated < 0 {
		return tooLarge("the content of all submodules", MaxGitObjectsSize)
	}
	return w.commit(ctx, checkout{repo: repo, objects: objects, at: name + "/"}, commit)
}

func (c checkout) submoduleURL(path string) (string, error) {
	modules := config.NewModules()
	for _, e := range c.root.Entries {
		if e.Name != ".gitmodules" {
			continue
		}
		text, err := readObject(c.objects, plumbing.BlobObject, e.Hash)
		if err != nil {
			return "", err
		}
		if len(text) > 1<<20 || modules.Unmarshal(withoutBOM(text)) != nil {
			return "", fail(permanent, ".gitmodules is malformed; `git submodule status` shows where")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(modules.Submodules)) {
		if module := modules.Submodules[name]; module.Path == path {
			return module.URL, nil
		}
	}
	return "", fail(permanent, ".gitmodules gives no URL for it; add one, or remove the submodule")
}

// submodule keeps the password and token with the server they were given for.
// An SSH identity cannot be taken by a server, so it may go to any known host.
func (r gitRepo) submodule(address string) (gitRepo, error) {
	if strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../") {
		r.url = r.url.JoinPath(address)
		return r, nil
	}
	sub, err := parseGitURL(address, r.access.withoutLogin())
	switch {
	case err != nil:
	case sub.url.Scheme == "ssh":
		sub.access.Password = r.access.Password
	case sameServer(r.url, sub.url):
		sub.access = r.access
	}
	return sub, err
}

func readObject(objects *memory.Storage, kind plumbing.ObjectType, hash plumbing.Hash) ([]byte, error) {
	o, err := objects.EncodedObject(kind, hash)
	if err != nil {
		return nil, damagedObject(hash, err)
	}
	r, err := o.Reader()
	if err != nil {
		return nil, damagedObject(hash, err)
	}
	return io.ReadAll(r)
}

func damagedObject(hash plumbing.Hash, err error) error {
	return fail(0, "the Git object %s is missing, damaged or of the wrong kind (%w); check the repository with `git fsck`", hash, err)
}
