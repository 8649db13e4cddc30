package source

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Index downloads a classic repository's index afresh and returns its digest.
// Calls to Chart that follow use this index.
func (f *Fetcher) Index(ctx context.Context, repoURL string, access Access) (digest string, err error) {
	repo, err := parseSite(repoURL, access)
	if err != nil {
		return "", fmt.Errorf("chart repository: %w", err)
	}
	p := pinningOf(ctx)
	if p.replay != nil {
		// A bundle has no index, which changes with every chart that is published. Its pins are what may change.
		return digestOf([]byte(p.replay.ID)), p.replay.Err
	}
	p.recorder.keep(Pin{Kind: PinIndex, Address: display(repo.url), Requests: []string{keyOf(PinIndex, withoutUserinfo(repoURL))}}, nil)
	return loginRequest[string]{
		address: repo.url.String(), access: repo.access,
		key: func(access Access) string { return repo.with(access).key() },
		fetch: func(access Access) (string, error) {
			f.indexes.expire(repo.with(access).key())
			idx, _, err := f.index(ctx, repo.with(access))
			if err != nil {
				return "", fmt.Errorf("%s: %w", display(repo.indexURL()), err)
			}
			return idx.digest, nil
		},
	}.run(ctx, f)
}

// LastIndex returns the digest of the index that was last read with this access. It never uses the network.
func (f *Fetcher) LastIndex(repoURL string, access Access) (digest string, ok bool) {
	repo, err := parseSite(repoURL, access)
	if err != nil {
		return "", false
	}
	for _, access := range f.cachedAccesses(repo.access) {
		if last, ok := f.cache.record(repo.with(access).key()); ok {
			return last.Digest, true
		}
	}
	return "", false
}

func parseSite(raw string, access Access) (site, error) {
	u, err := parseURL(raw, "https", "http")
	if err != nil {
		return site{}, err
	}
	return site{url: u, access: access.takeUserinfo(u)}, nil
}

func (s site) with(access Access) site {
	s.access = access
	return s
}

func (s site) indexURL() *url.URL { return s.url.JoinPath("index.yaml") }

// key is the same with and without a slash at the end.
func (s site) key() string { return keyOf(s.indexURL().String(), s.access) }

// index also reports whether this very call asked the server.
func (f *Fetcher) index(ctx context.Context, repo site) (idx *index, fresh bool, err error) {
	asked := make(chan struct{}, 1)
	idx, err = f.indexes.do(ctx, repo.key(), func(ctx context.Context) (*index, error) {
		asked <- struct{}{}
		requested := time.Now()
		data, err := f.get(ctx, repo, download{url: repo.indexURL(), what: "the index", limit: MaxDownloadSize})
		if err != nil {
			return nil, err
		}
		parsed, err := parseIndex(data)
		if err == nil {
			parsed.requested = requested
			f.cache.putRecord(repo.key(), record{Digest: parsed.digest})
		}
		return parsed, err
	})
	return idx, len(asked) > 0, err
}

// indexedChart is a chart named in a classic repository.
type indexedChart struct {
	repo          site
	name, version string
	askedAt       time.Time
}

func (c indexedChart) String() string {
	return fmt.Sprintf("chart %s from %s", c.name, display(c.repo.url))
}

func (c indexedChart) key() string { return keyOf("indexed chart", c.repo.key(), c.name, c.version) }

func (c indexedChart) server() string { return c.repo.url.String() }

func (c indexedChart) pin() pin {
	if isExact(c.version) {
		return byVersion
	}
	return unpinned
}

func (c indexedChart) fetch(ctx context.Context, f *Fetcher) (*Chart, error) {
	entry, idx, err := c.lookUp(ctx, f)
	if err != nil {
		return nil, err
	}
	address, err := c.archiveURL(entry)
	if err != nil {
		return nil, err
	}
	c.version = entry.Version
	if address.Scheme == "oci" {
		return c.fetchFromRegistry(ctx, f, address)
	}
	return f.archives.do(ctx, keyOf(c.key(), idx.requested), func(ctx context.Context) (*Chart, error) {
		chart, err := c.archive(ctx, f, address, entry.promisedDigest())
		if err == nil {
			f.recordChart(c.key(), chart)
		}
		return chart, err
	})
}

// fetchFromRegistry serves repositories that moved their charts to a registry and kept the index.
func (c indexedChart) fetchFromRegistry(ctx context.Context, f *Fetcher, address *url.URL) (*Chart, error) {
	access := c.repo.access
	if !access.PassCredentials && !strings.EqualFold(address.Host, c.repo.url.Host) {
		access = access.withoutLogin()
	}
	chart, err := f.chartWithAccess(ctx, ChartRef{Chart: address.String(), Version: c.version, Access: access})
	if err == nil {
		f.recordChart(c.key(), chart)
	}
	return chart, err
}

func (c indexedChart) lookUp(ctx context.Context, f *Fetcher) (indexEntry, *index, error) {
	for reread := false; ; reread = true {
		idx, fresh, err := f.index(ctx, c.repo)
		if err != nil {
			return indexEntry{}, nil, fmt.Errorf("index.yaml: %w", err)
		}
		entry, err := idx.find(c.name, c.version)
		outdated := is(err, missing) || (!isExact(c.version) && idx.requested.Before(c.askedAt))
		if fresh || reread || !outdated {
			return entry, idx, err
		}
		// The version may have been published since the index was read.
		f.indexes.expire(c.repo.key())
	}
}

func (idx *index) find(name, version string) (indexEntry, error) {
	parse, ok := idx.charts[name]
	if !ok {
		return indexEntry{}, fail(refused|missing, "the index has no chart of that name; check the name and the repository")
	}
	entries, err := parse()
	if err != nil {
		return indexEntry{}, err
	}
	versions := make([]string, len(entries))
	for i, entry := range entries {
		versions[i] = entry.Version
	}
	if version, err = pickVersion(versions, version); err != nil {
		return indexEntry{}, err
	}
	return entries[slices.Index(versions, version)], nil
}

// archiveURL follows Helm: a relative URL is below the repository's and keeps its query.
func (c indexedChart) archiveURL(entry indexEntry) (*url.URL, error) {
	if len(entry.URLs) == 0 {
		return nil, fail(refused, "the index gives no URL for version %s", entry.Version)
	}
	address, err := url.Parse(entry.URLs[0])
	if err != nil {
		return nil, fail(refused, "the index gives a malformed URL for version %s", entry.Version)
	}
	if !address.IsAbs() {
		address = c.repo.indexURL().ResolveReference(address)
		if c.repo.url.RawQuery != "" {
			address.RawQuery = c.repo.url.RawQuery
		}
	}
	if !slices.Contains([]string{"https", "http", "oci"}, address.Scheme) {
		return nil, fail(refused, "the index gives a %s: URL for version %s; only https, http and oci are followed", address.Scheme, entry.Version)
	}
	return address, nil
}

// archiveChart is a chart at an archive URL.
type archiveChart struct {
	home site
	url  *url.URL
}

func (c archiveChart) String() string { return "chart " + display(c.url) }
func (c archiveChart) key() string    { return keyOf("archive chart", c.home.key(), c.url.String()) }
func (c archiveChart) server() string { return c.url.String() }
func (c archiveChart) pin() pin       { return unpinned }

func (c archiveChart) fetch(ctx context.Context, f *Fetcher) (*Chart, error) {
	if c.home.access.LocalLogin { // The repository beside the URL is only the manifest's word.
		c.home.url, c.home.isArchive = c.url, true
	}
	data, err := f.get(ctx, c.home, chartDownload(c.url))
	if err != nil {
		return nil, err
	}
	return f.keepChart(c.key(), data)
}

// chartDownload has Helm's Accept header, without which some APIs describe a file instead of sending it.
func chartDownload(u *url.URL) download {
	return download{url: u, what: "the chart archive", limit: MaxChartSize, packed: true, accept: "application/gzip,application/octet-stream"}
}
