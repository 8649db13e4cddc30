package source

import (
	"context"
	"strings"
)

// RemoteBase fetches the repository that a kustomization names, as git would: ref is a commit, a full
// reference, a tag or a branch, or empty for the default branch, and no ignore rule applies.
func (f *Fetcher) RemoteBase(ctx context.Context, address, ref string, submodules bool) (artifact *Artifact, err error) {
	whole := GitRef{URL: address, RecurseSubmodules: submodules, Ignore: "!*"}
	place, err := whole.locate()
	if err != nil {
		return nil, err
	}
	if place.repo.url.Scheme == "ssh" {
		return nil, fail(permanent, "a remote base has no SSH key; use https://, or give the repository a GitRepository and include that")
	}
	names := []string{"refs/tags/" + ref, "refs/heads/" + ref}
	switch {
	case commitPattern().MatchString(ref):
		whole.Commit = ref
		return f.Git(ctx, whole)
	case ref == "" || ref == "HEAD":
		names = []string{"HEAD"}
	case strings.HasPrefix(ref, "refs/"):
		names = []string{ref}
	}
	for _, whole.Name = range names {
		if artifact, err = f.Git(ctx, whole); !is(err, missing) {
			break
		}
	}
	return artifact, err
}
