// Package source fetches Helm charts and file trees from chart repositories,
// OCI registries, Git servers and local folders, behind one content-addressed
// cache. It knows nothing of Kubernetes objects.
package source

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/go-git/go-git/v5/storage/memory"
	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/sigstore/sigstore-go/pkg/verify"

	"github.com/keelson-dev/keelson/internal/manifest"
)

// Input past these limits is refused with a permanent error.
const (
	// MaxChartSize bounds a packed chart.
	MaxChartSize = 100 << 20
	// MaxValuesSize bounds a chart's values, its schema and its metadata.
	MaxValuesSize = 32 << 20
	// MaxDownloadSize bounds a repository index, an OCI layer and a Git pack.
	MaxDownloadSize = 100 << 20
	// MaxUnpackedSize bounds all files of a chart, subcharts included, or of a tree.
	MaxUnpackedSize = 100 << 20
	// MaxFiles bounds the number of files and folders in a chart or a tree.
	MaxFiles = 50_000
	// MaxGitObjectsSize bounds what a Git pack inflates to, before ignore rules apply.
	MaxGitObjectsSize = 256 << 20
	// MaxCacheSize is the size past which the least recently used cache entries go.
	MaxCacheSize = 1 << 30
)

// keepInMemory is how long parsed content and connections serve later callers.
const keepInMemory = 30 * time.Second

// A Fetcher downloads charts and trees. It is safe for concurrent use, and
// several processes may share its cache folder.
type Fetcher struct {
	cache    *cache
	patience patience
	activity activity
	sigstore tufRepository
	// These two are nil without UseLocalLogins.
	repositoryLogins *repositoryLogins
	registryLogins   *registryLogins

	connections shared[*connection]      // by Access
	indexes     shared[*index]           // by Access and repository
	tags        shared[[]string]         // by Access and repository
	charts      shared[*Chart]           // by request
	archives    shared[*Chart]           // by index entry, and when the index was read
	parsed      shared[*Chart]           // by digest
	refs        shared[*gitRemote]       // by Access and repository
	packs       shared[*memory.Storage]  // by Access, repository and commit
	builds      shared[builtTree]        // by request
	trees       shared[*tree]            // by digest
	tokens      shared[string]           // by app and Access
	verifiers   shared[*verify.Verifier] // by TUF repository
}

// NewFetcher returns a Fetcher that caches under cacheDir. An empty or
// unwritable cacheDir only costs speed.
func NewFetcher(cacheDir string) *Fetcher {
	f := &Fetcher{
		cache:    newCache(cacheDir, MaxCacheSize),
		sigstore: tufRepository{tuf.DefaultMirror, tuf.DefaultRoot},
		patience: patience{
			attempts:   4,
			firstPause: 250 * time.Millisecond,
			maxPause:   20 * time.Second,
			stall:      30 * time.Second,
			brief:      3 * time.Second,
			total:      5 * time.Minute,
		},
	}
	f.connections.keep = keepInMemory
	f.indexes.keep = keepInMemory
	f.archives.keep = keepInMemory
	f.parsed.keep = keepInMemory
	f.trees.keep = keepInMemory
	f.tokens.keep = keepToken
	f.verifiers.keep = keepPublicRoot
	return f
}

// DefaultCacheDir is KEELSON_CACHE_DIR, else "keelson" in the user's cache
// folder. It is empty for a user who has none.
func DefaultCacheDir() string {
	if dir := os.Getenv("KEELSON_CACHE_DIR"); dir != "" {
		return dir
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "keelson")
}

// maxResourceSize is what a manifest file may take.
const maxResourceSize = 32 << 20

// Resource downloads a manifest that a kustomization names by its URL.
func (f *Fetcher) Resource(ctx context.Context, address string) ([]byte, error) {
	home, err := parseSite(address, Access{})
	if err != nil {
		return nil, err
	}
	p, pin := pinningOf(ctx), Pin{Kind: PinFile, Address: display(home.url), Requests: []string{keyOf(PinFile, withoutUserinfo(address))}}
	if p.replay != nil {
		_, data, err := f.replayed(ctx, p.replay, pin)
		return data, err
	}
	data, err := f.get(ctx, home, download{url: home.url, what: "the resource", limit: maxResourceSize})
	if err == nil && !manifest.IsWebPage(data) { // A Git host's page for a folder is of no use, and differs each time.
		p.recorder.keep(pin, data)
	}
	return data, err
}
