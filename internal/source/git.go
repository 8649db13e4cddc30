package source

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// A GitRef names a revision of a Git repository, with the fields of Flux's GitRepository.
type GitRef struct {
	// URL is https://, http://, ssh:// or user@host:path.
	URL string
	// The first of these that is set decides; with none, the branch is "master".
	// Name is a full reference, such as refs/pull/1/head. A Commit beside a
	// Branch must be on that branch.
	Commit, Name, SemVer, Tag, Branch string

	RecurseSubmodules bool
	// SparseCheckout, if not empty, lists the only folders to take.
	SparseCheckout []string
	// Ignore holds rules in gitignore syntax, which follow those of .sourceignore files.
	Ignore string
	// Include adds files of other artifacts, which no signature here covers.
	Include []Include `json:"-"`
	// Verify, if set, requires signatures. They are checked on every call.
	Verify *GitSigners
	Access Access
}

// Validate reports what is wrong with the reference itself, without the network.
func (r GitRef) Validate() error {
	_, err := r.locate()
	return err
}

// Git fetches a revision's files. It asks the server for its references, and
// downloads nothing when that commit is cached. A cached Commit needs no network.
func (f *Fetcher) Git(ctx context.Context, ref GitRef) (*Artifact, error) {
	place, err := ref.locate()
	if err != nil {
		return nil, err
	}
	fetch := func() (*Artifact, error) {
		artifact, err := retry(ctx, f.patience, func(ctx context.Context) (*Artifact, error) { return place.fetch(ctx, f) })
		if err != nil {
			return nil, ref.Access.excuseUnread(fmt.Errorf("%s: %w", display(place.repo.url), err))
		}
		return artifact, nil
	}
	if pinningOf(ctx) == (pinning{}) {
		return fetch()
	}
	included, err := includedDigest(ref.Include)
	if err != nil {
		return nil, err
	}
	pin := Pin{Kind: PinGit, Address: display(place.repo.url), Verified: ref.Verify != nil, Requests: []string{ref.pinKey(included)}}
	pin.Revision = cmp.Or(ref.Commit, ref.Name, ref.SemVer, ref.Tag, ref.Branch)
	exact := func(revision string) string {
		exact := ref
		exact.Commit, exact.Branch = revision[strings.LastIndexByte(revision, ':')+1:], ""
		return exact.pinKey(included)
	}
	return f.pinnedTree(ctx, pin, exact, fetch)
}

// gitPlace is a checked GitRef.
type gitPlace struct {
	GitRef
	repo gitRepo
}

// A gitTarget is the commit that a GitRef comes to.
type gitTarget struct {
	commit plumbing.Hash
	// tag is the annotated tag that points at it, where that is to be verified.
	tag plumbing.Hash
	// branch is where the commit must be found, if it was given by its hash.
	branch string
}

var commitPattern = lazy.Regexp(`^[0-9a-fA-F]{40}$`)

func (r GitRef) locate() (gitPlace, error) {
	repo, err := parseGitURL(r.URL, r.Access)
	if err != nil {
		return gitPlace{}, fmt.Errorf("Git repository: %w", err)
	}
	r.SparseCheckout = slices.Clone(r.SparseCheckout)
	for i, dir := range r.SparseCheckout {
		r.SparseCheckout[i] = rootedPath(dir)
	}
	if err := r.check(); err != nil {
		return gitPlace{}, fmt.Errorf("%s: %w", display(repo.url), err)
	}
	return gitPlace{r, repo}, nil
}

func (r GitRef) check() error {
	if r.Commit != "" && !commitPattern().MatchString(r.Commit) {
		return fail(permanent, "%q is not a commit; write all 40 hex digits", r.Commit)
	}
	if r.Commit == "" && r.Name == "" {
		if _, err := parseRange(r.SemVer); err != nil {
			return err
		}
	}
	for _, dir := range r.SparseCheckout {
		if !fs.ValidPath(dir) {
			return fail(permanent, "the sparse checkout folder %s is outside the repository", dir)
		}
	}
	namesTag := r.Commit == "" && (strings.HasPrefix(r.Name, "refs/tags/") || r.Name == "" && r.SemVer+r.Tag != "")
	return r.Verify.check(namesTag)
}

func (p gitPlace) fetch(ctx context.Context, f *Fetcher) (*Artifact, error) {
	// The references are asked for once, and only if they are needed.
	remote := f.lazyRemote(p.repo)
	label, target, err := p.resolve(ctx, remote)
	if err != nil {
		return nil, err
	}
	key := keyOf("Git tree", p.repo.key(), target.key(), p.RecurseSubmodules, p.SparseCheckout, p.Ignore)
	if len(p.Include) > 0 {
		included, err := includedDigest(p.Include)
		if err != nil {
			return nil, err
		}
		key = keyOf(key, included)
	}
	built, err := f.buildOnce(ctx, key, func(ctx context.Context) (builtTree, error) {
		return p.build(ctx, f, remote, target)
	})
	if err != nil {
		return nil, err
	}
	revision := "sha1:" + target.commit.String()
	if label != "" {
		revision = label + "@" + revision
	}
	artifact := built.artifact(revision)
	if artifact.SignedBy, err = p.Verify.verify(built.origin); err != nil {
		return nil, fmt.Errorf("%s: %w", revision, err)
	}
	return artifact, nil
}

func (t gitTarget) key() string { return keyOf(t.commit.String(), t.tag.String(), t.branch) }

// resolve also returns what goes before the commit in the revision.
func (p gitPlace) resolve(ctx context.Context, connect lazyRemote) (label string, target gitTarget, err error) {
	if p.Commit != "" {
		return cmp.Or(p.Name, p.Branch), gitTarget{commit: plumbing.NewHash(p.Commit), branch: p.Branch}, nil
	}
	remote, err := connect(ctx)
	if err != nil {
		return "", target, err
	}
	var name string
	switch {
	case p.Name != "":
		label, name = p.Name, strings.TrimSuffix(p.Name, "^{}")
	case p.SemVer != "":
		versions := slices.DeleteFunc(remote.namesUnder("refs/tags/"), func(tag string) bool { return !isExact(tag) })
		if label, err = pickVersion(versions, p.SemVer); err != nil {
			return "", target, fmt.Errorf("tags: %w", err)
		}
		name = "refs/tags/" + label
	case p.Tag != "":
		label, name = p.Tag, "refs/tags/"+p.Tag
	default:
		label = cmp.Or(p.Branch, "master")
		name = "refs/heads/" + label
	}
	if target.commit, err = remote.lookUp(name); err != nil {
		return "", target, err
	}
	if commit, annotated := remote.refs.Peeled[name]; annotated {
		if p.Verify.wantsTag() {
			target.tag = target.commit
		}
		target.commit = commit
	}
	return label, target, nil
}

// namesUnder lists references by what follows the prefix, in order.
func (r *gitRemote) namesUnder(prefix string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(r.refs.References)) {
		if short, ok := strings.CutPrefix(name, prefix); ok {
			names = append(names, short)
		}
	}
	return names
}

func (r *gitRemote) lookUp(name string) (plumbing.Hash, error) {
	if hash, ok := r.refs.References[name]; ok {
		return hash, nil
	}
	if name == "HEAD" && r.refs.Head != nil {
		return *r.refs.Head, nil
	}
	branches := r.namesUnder("refs/heads/")
	switch {
	case len(r.refs.References) == 0:
		return plumbing.ZeroHash, fail(refused|missing, "the repository is empty; push a commit")
	case strings.HasPrefix(name, "refs/heads/"):
		return plumbing.ZeroHash, fail(refused|missing, "there is no %s; name a branch, such as: %.200s", name, strings.Join(branches, ", "))
	}
	return plumbing.ZeroHash, fail(refused|missing, "there is no %s; check the name, and that it was pushed", name)
}
