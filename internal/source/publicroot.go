package source

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/theupdateframework/go-tuf/v2/metadata"
)

// keepPublicRoot is how long the public instance's trusted root is used without asking for a newer one.
const keepPublicRoot = time.Hour

// A tufRepository publishes a trusted root. root gives the root.json that trust in it starts from.
type tufRepository struct {
	url  string
	root func() []byte
}

// publicVerifier trusts Sigstore's public instance.
func (f *Fetcher) publicVerifier(ctx context.Context) (*verify.Verifier, error) {
	return f.verifiers.do(ctx, f.sigstore.url, func(ctx context.Context) (verifier *verify.Verifier, err error) {
		trustedRoot, err := f.publicRoot(ctx)
		if err == nil {
			verifier, err = keylessVerifier(trustedRoot)
		}
		if err == nil {
			return verifier, nil
		}
		traits := unverified
		if IsUnreachable(err) {
			traits |= unreachable
		}
		return nil, fail(traits, "Sigstore's trusted root at %s: %w", f.sigstore.url, err)
	})
}

// publicRoot keeps the files of the last complete update in the cache. While the server is unreachable the
// TUF client reads those, so their signatures are checked again and they serve only until they expire.
func (f *Fetcher) publicRoot(ctx context.Context) ([]byte, error) {
	key := keyOf("TUF files", f.sigstore.url)
	last, _ := f.cache.record(key)
	var cached tufFiles
	if data, ok := f.cache.blob(last.Digest); ok && json.Unmarshal(data, &cached) == nil {
		var cancel context.CancelFunc
		ctx, cancel = f.Briefly(ctx, f.sigstore.url)
		defer cancel()
	}
	downloaded := tufFiles{}
	trustedRoot, err := f.sigstore.trustedRoot(func(address string, limit int64) ([]byte, error) {
		home, err := parseSite(address, Access{})
		if err != nil {
			return nil, err
		}
		data, err := f.get(ctx, home, download{url: home.url, what: "the file", limit: limit})
		if err == nil {
			downloaded[address] = data
		}
		return data, err
	})
	if IsUnreachable(err) && cached != nil {
		if earlier, err := f.sigstore.trustedRoot(cached.read); err == nil {
			return earlier, nil
		}
	}
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(downloaded)
	f.cache.putRecord(key, record{Digest: f.cache.putBlob(data)})
	return trustedRoot, err
}

// trustedRoot runs the TUF client in memory, since its own cache fails on a read-only disk.
func (r tufRepository) trustedRoot(read tufReader) ([]byte, error) {
	client, err := tuf.New(&tuf.Options{RepositoryBaseURL: r.url, Root: r.root(), DisableLocalCache: true, Fetcher: read})
	if err != nil {
		return nil, err
	}
	return client.GetTarget("trusted_root.json")
}

// tufFiles holds a repository's files by URL.
type tufFiles map[string][]byte

func (t tufFiles) read(address string, _ int64) ([]byte, error) {
	if data, ok := t[address]; ok {
		return data, nil
	}
	return nil, statusFailure(http.StatusNotFound, nil)
}

type tufReader func(address string, limit int64) ([]byte, error)

// DownloadFile implements the TUF client's Fetcher, which learns from a 404 that it has the newest root.json.
func (read tufReader) DownloadFile(address string, limit int64, _ time.Duration) ([]byte, error) {
	data, err := read(address, limit)
	if is(err, missing) {
		return nil, &metadata.ErrDownloadHTTP{StatusCode: http.StatusNotFound, URL: address}
	}
	return data, err
}
