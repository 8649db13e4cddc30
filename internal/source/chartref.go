package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"
)

// A ChartRef names a chart on a server.
type ChartRef struct {
	// Repo is a classic repository's URL, or an oci:// prefix.
	Repo string
	// Chart is a name in Repo, an http(s) archive URL, or an oci:// reference
	// with an optional :tag or @digest.
	Chart string
	// Version is exact, a range, or empty for the newest stable version.
	// An archive URL has none.
	Version string
	Access  Access
	// Verify, if set, requires a signature. Only OCI charts can be checked.
	Verify *Cosign
	// AskedAt, if set, keeps a range from being resolved by an index that was requested earlier.
	AskedAt time.Time
}

// Validate reports what is wrong with the reference itself, without the network.
func (r ChartRef) Validate() error {
	_, err := r.locate()
	return err
}

// Chart fetches and checks a chart. A digest that is cached needs no network. An exact version
// that is cached is replaced only if the server soon shows that it was published again. Anything else
// asks the server, and if that is unreachable gives its last answer, with Stale set.
func (f *Fetcher) Chart(ctx context.Context, ref ChartRef) (*Chart, error) {
	return installable(f.anyChart(ctx, ref))
}

// CachedChart returns what Chart last gave for the same reference and access.
// It never uses the network.
func (f *Fetcher) CachedChart(ref ChartRef) (*Chart, bool) {
	for _, access := range f.cachedAccesses(ref.Access) {
		if c, ok := f.recordedChart(ref.with(access).key()); ok && c.unfit == nil {
			return c, true
		}
	}
	return nil, false
}

func (r ChartRef) with(access Access) ChartRef {
	r.Access = access
	return r
}

// key is empty for a reference that is not valid.
func (r ChartRef) key() string {
	place, err := r.locate()
	if err != nil {
		return ""
	}
	return place.key()
}

// A pin says how firmly a reference names one chart.
type pin int

const (
	unpinned pin = iota
	byVersion
	byDigest
)

// A chartPlace is a parsed ChartRef. Its String is safe to show.
type chartPlace interface {
	fmt.Stringer
	// key covers all that decides the answer, the right to it included.
	key() string
	// server is the address that is asked first.
	server() string
	pin() pin
	fetch(context.Context, *Fetcher) (*Chart, error)
}

// anyChart also returns charts that cannot be installed alone.
func (f *Fetcher) anyChart(ctx context.Context, ref ChartRef) (*Chart, error) {
	place, err := ref.locate()
	if err != nil {
		return nil, err
	}
	_, isArchive := place.(archiveChart)
	request := loginRequest[*Chart]{
		address: place.server(), isArchive: isArchive, access: ref.Access,
		key:   func(access Access) string { return ref.with(access).key() },
		fetch: func(access Access) (*Chart, error) { return f.chartWithAccess(ctx, ref.with(access)) },
	}
	return f.pinnedChart(ctx, ref, place, func() (*Chart, error) { return request.run(ctx, f) })
}

// chartWithAccess is anyChart with no other access than the reference has.
func (f *Fetcher) chartWithAccess(ctx context.Context, ref ChartRef) (*Chart, error) {
	place, err := ref.locate()
	if err != nil {
		return nil, err
	}
	key := place.key()
	c, err := f.charts.do(ctx, key, func(ctx context.Context) (*Chart, error) {
		var cached *Chart
		if place.pin() != unpinned {
			cached, _ = f.recordedChart(key)
		}
		if cached != nil && place.pin() == byDigest {
			return cached, nil
		}
		if cached != nil {
			var cancel context.CancelFunc
			ctx, cancel = f.Briefly(ctx, place.server())
			defer cancel()
		}
		c, err := place.fetch(ctx, f)
		if err == nil {
			f.recordChart(key, c)
		} else if cached != nil {
			return cached, nil
		}
		return c, err
	})
	if err == nil {
		return c, nil
	}
	err = fmt.Errorf("%s: %w", place, err)
	if is(err, unreachable) && !errors.Is(ctx.Err(), context.Canceled) {
		if last, ok := f.recordedChart(key); ok {
			stale := *last
			stale.Stale = err
			return &stale, nil
		}
	}
	return nil, err
}

func (f *Fetcher) recordedChart(key string) (*Chart, bool) {
	r, ok := f.cache.record(key)
	if !ok {
		return nil, false
	}
	c, err := f.parsed.do(context.Background(), r.Digest, func(context.Context) (*Chart, error) {
		data, ok := f.cache.blob(r.Digest)
		if !ok {
			return nil, fs.ErrNotExist
		}
		return parseChart(data)
	})
	if err != nil {
		return nil, false
	}
	return c.promisedAs(r.Promised), true
}

func (f *Fetcher) recordChart(key string, c *Chart) {
	f.cache.putRecord(key, record{Digest: c.Digest, Promised: c.promised})
}

// keepChart checks a downloaded archive and caches it as the answer for key.
func (f *Fetcher) keepChart(key string, data []byte) (*Chart, error) {
	c, err := f.checkChart(data)
	if err == nil {
		f.recordChart(key, c)
	}
	return c, err
}

// checkChart checks a downloaded archive and caches its content.
func (f *Fetcher) checkChart(data []byte) (*Chart, error) {
	parse := func(context.Context) (*Chart, error) { return parseChart(data) }
	c, err := f.parsed.do(context.Background(), digestOf(data), parse)
	if errors.Is(err, fs.ErrNotExist) { // It joined another caller's cache miss.
		c, err = parseChart(data)
	}
	if err == nil {
		f.cache.putBlob(data)
	}
	return c, err
}

func (r ChartRef) locate() (chartPlace, error) {
	name, repo, version := strings.TrimSpace(r.Chart), strings.TrimSpace(r.Repo), strings.TrimSpace(r.Version)
	switch {
	case name == "":
		return nil, fail(permanent, "no chart is named")
	case strings.HasPrefix(name, "oci://"):
		return locateRegistryChart(name, version, r.Access, r.Verify)
	case strings.HasPrefix(repo, "oci://") && !strings.Contains(name, "://"):
		return locateRegistryChart(strings.TrimRight(repo, "/")+"/"+name, version, r.Access, r.Verify)
	case r.Verify != nil:
		return nil, fail(permanent|unverified, "signatures can be checked only for charts in an OCI registry")
	case strings.Contains(name, "://"):
		return locateArchive(name, repo, r.Access)
	case repo == "":
		return nil, fail(permanent, "chart %q has no repository; name one, or give an https:// archive URL or an oci:// reference", name)
	}
	home, err := parseSite(repo, r.Access)
	if err != nil {
		return nil, fmt.Errorf("repository of chart %s: %w", name, err)
	}
	place := indexedChart{repo: home, name: name, version: version, askedAt: r.AskedAt}
	if _, err := parseRange(version); err != nil {
		return nil, fmt.Errorf("%s: %w", place, err)
	}
	return place, nil
}

// locateArchive leaves the credentials with the repository, if one is named beside the URL.
func locateArchive(address, repo string, access Access) (chartPlace, error) {
	u, err := parseURL(address, "https", "http", "oci")
	if err != nil {
		return nil, fmt.Errorf("chart: %w", err)
	}
	home := site{url: u}
	if repo != "" {
		if home.url, err = parseURL(repo, "https", "http", "oci"); err != nil {
			return nil, fmt.Errorf("chart repository: %w", err)
		}
	}
	home.access = access.takeUserinfo(home.url)
	return archiveChart{home, u}, nil
}
