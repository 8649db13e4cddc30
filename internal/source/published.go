package source

import (
	"context"
	"fmt"
)

// Published downloads a tree that another program serves as a .tgz, and checks it against the
// digest that the program announced. Its Revision is empty.
func (f *Fetcher) Published(ctx context.Context, address, digest string) (*Artifact, error) {
	if !digestPattern().MatchString(digest) {
		return nil, fail(permanent, "the artifact's digest %.80q cannot be checked; only sha256 can", digest)
	}
	home, err := parseSite(address, Access{})
	if err != nil {
		return nil, err
	}
	built, err := f.buildOnce(ctx, keyOf("published", digest), func(ctx context.Context) (builtTree, error) {
		data, err := f.get(ctx, home, download{url: home.url, what: "the artifact", limit: MaxDownloadSize, packed: true})
		if err != nil {
			return builtTree{}, err
		}
		if got := digestOf(data); got != digest {
			return builtTree{}, fail(0, "the artifact has digest %s, but %s was announced", got, digest)
		}
		t, err := parseTree(data)
		return builtTree{tree: t}, err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", display(home.url), err)
	}
	return built.artifact(""), nil
}

// Keep puts an artifact where CachedArtifact finds it.
func (f *Fetcher) Keep(artifact *Artifact) { f.cache.putBlob(artifact.Archive()) }
