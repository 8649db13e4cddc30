package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"
)

const (
	chartConfigMediaType = "application/vnd.cncf.helm.config.v1+json"
	annotationDeprecated = "deprecated"
)

// A VersionQuery asks which versions a server has. One of Chart, OCI and Git is set.
type VersionQuery struct {
	Chart *ChartRef
	OCI   *OCIRef
	Git   *GitRef
	// App, if set, signs in to the Git server.
	App *GitHubApp
}

// Versions is the answer to a VersionQuery. With an error, it has what is known all the same.
type Versions struct {
	// Address is the repository's, without credentials. Chart is the chart's name in it, if the query is for one.
	Address, Chart string
	// Wanted is the version, range or tag of the query, and Match the one of All that a fetch would take, if any.
	Wanted, Match string
	// All holds the versions of a chart, or the tags of a source.
	All []string
	// Listed is when the server gave them. It is zero if they are not known.
	Listed time.Time
	// Cached says that the server has not confirmed them now.
	Cached bool
	// Deprecated is set for a chart whose newest version says so. DeprecationErr is why that is not known.
	Deprecated     bool
	DeprecationErr error
}

// ErrNoVersions is the error for a chart at an archive URL.
var ErrNoVersions = errors.New("an archive URL has no list of versions")

// Versions answers a query.
func (l *Lister) Versions(ctx context.Context, query VersionQuery) (Versions, error) {
	switch {
	case query.Git != nil:
		return l.gitTags(ctx, *query.Git, query.App)
	case query.OCI != nil:
		return l.artifactTags(ctx, *query.OCI)
	}
	ref := *query.Chart
	if len(ref.Access.CA) == 0 {
		ref.Access.CA = nil // An empty one would have another key, and so another download.
	}
	place, err := ref.locate()
	switch place := place.(type) {
	case indexedChart:
		return l.indexedVersions(ctx, place)
	case registryChart:
		return l.registryVersions(ctx, place)
	case archiveChart:
		return Versions{Address: display(place.url)}, ErrNoVersions
	}
	return Versions{Wanted: query.Chart.Version}, err
}

func (l *Lister) indexedVersions(ctx context.Context, c indexedChart) (Versions, error) {
	found := l.list(ctx, listingRequest{
		login: c.server(), access: c.repo.access,
		key: func(access Access) string { return keyOf("listed index", c.repo.with(access).key()) },
		download: func(ctx context.Context, access Access) ([]byte, error) {
			return l.fetcher.get(ctx, c.repo.with(access), download{url: c.repo.indexURL(), what: "the index", limit: MaxDownloadSize})
		},
		parse: func(data []byte) (versionList, error) {
			idx, err := parseIndex(data)
			return versionList{index: idx}, err
		},
	})
	v := found.versions(display(c.repo.url), c.version)
	v.Chart = c.name
	if found.index == nil {
		return v, found.err
	}
	parse, known := found.index.charts[c.name]
	if !known {
		_, err := found.index.find(c.name, c.version)
		return v, cmp.Or(found.err, err)
	}
	entries, err := parse()
	for _, entry := range entries {
		v.All = append(v.All, entry.Version)
	}
	v.Match, _ = pickVersion(v.All, c.version) // The caller says what it means that none matches.
	newest := newestOf(v.All, pickVersion)
	v.Deprecated = slices.ContainsFunc(entries, func(entry indexEntry) bool { return entry.Deprecated && entry.Version == newest })
	return v, cmp.Or(found.err, err)
}

func (l *Lister) registryVersions(ctx context.Context, c registryChart) (Versions, error) {
	found := l.registryTags(ctx, c.repo)
	at := strings.LastIndexByte(c.repo.String(), '/')
	v := found.versions(c.repo.String()[:at], c.version)
	v.Chart = c.repo.String()[at+1:]
	for _, tag := range found.tags {
		v.All = append(v.All, strings.ReplaceAll(tag, "_", "+"))
	}
	if slices.Contains(v.All, c.version) {
		v.Match = c.version
	} else if tag, err := pickTag(found.tags, c.version); err == nil {
		v.Match = strings.ReplaceAll(tag, "_", "+")
	}
	v.Deprecated, v.DeprecationErr = l.deprecatedInRegistry(ctx, c.repo, found)
	return v, found.err
}

func (l *Lister) artifactTags(ctx context.Context, ref OCIRef) (Versions, error) {
	wanted := cmp.Or(ref.SemVer, ref.Tag)
	ref.Digest, ref.Verify = "", nil
	p, err := ref.locate()
	if err != nil {
		return Versions{Wanted: wanted}, err
	}
	found := l.registryTags(ctx, p.repo)
	v := found.versions(p.repo.String(), wanted)
	v.All = matching(found.tags, p.filter)
	if ref.SemVer != "" {
		v.Match, _ = pickTag(v.All, ref.SemVer)
	} else if slices.Contains(v.All, ref.Tag) {
		v.Match = ref.Tag
	}
	v.Deprecated, v.DeprecationErr = l.deprecatedInRegistry(ctx, p.repo, found)
	return v, found.err
}

func matching(tags []string, filter *regexp.Regexp) []string {
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return filter != nil && !filter.MatchString(tag) })
}

func (l *Lister) gitTags(ctx context.Context, ref GitRef, app *GitHubApp) (Versions, error) {
	wanted := cmp.Or(ref.SemVer, ref.Tag)
	p, err := ref.locate()
	if err != nil {
		return Versions{Wanted: wanted}, err
	}
	f := l.fetcher
	found := l.list(ctx, listingRequest{
		access: p.repo.access, parse: parseTags,
		key: func(Access) string { return keyOf("listed Git tags", p.repo.key(), app) },
		download: func(ctx context.Context, _ Access) (_ []byte, err error) {
			repo := p.repo
			if app != nil {
				if repo.access, err = f.AsGitHubApp(ctx, *app, repo.access); err != nil {
					return nil, err
				}
			}
			server, err := retry(ctx, f.patience, f.lazyRemote(repo))
			if err != nil {
				return nil, repo.access.excuseUnread(err)
			}
			return json.Marshal(server.namesUnder("refs/tags/"))
		},
	})
	v := found.versions(display(p.repo.url), wanted)
	v.All = found.tags
	if ref.SemVer != "" {
		v.Match, _ = pickVersion(slices.DeleteFunc(slices.Clone(v.All), func(tag string) bool { return !isExact(tag) }), ref.SemVer)
	} else if slices.Contains(v.All, ref.Tag) {
		v.Match = ref.Tag
	}
	return v, found.err
}

func (r registryRepo) with(access Access) registryRepo {
	r.access = access
	return r
}

func (l *Lister) registryTags(ctx context.Context, repo registryRepo) versionList {
	return l.list(ctx, listingRequest{
		login: repo.String(), access: repo.access, parse: parseTags,
		key: func(access Access) string { return keyOf("listed tags", repo.with(access).key()) },
		download: func(ctx context.Context, access Access) ([]byte, error) {
			tags, err := l.fetcher.listTags(ctx, repo.with(access))
			if err != nil {
				return nil, err
			}
			return json.Marshal(tags)
		},
	})
}

func parseTags(data []byte) (found versionList, err error) {
	err = json.Unmarshal(data, &found.tags)
	return found, err
}

func (found versionList) versions(address, wanted string) Versions {
	return Versions{Address: address, Wanted: wanted, Listed: found.listed, Cached: found.cached}
}

// newestOf returns the newest stable version, or else the newest pre-release.
func newestOf(versions []string, pick func([]string, string) (string, error)) string {
	newest, err := pick(versions, "")
	if err != nil {
		newest, _ = pick(versions, ">=0.0.0-0")
	}
	return newest
}

// deprecatedInRegistry reads the metadata of the newest version, if that is a chart. Registries count that as a pull,
// so the answer for a tag is cached.
func (l *Lister) deprecatedInRegistry(ctx context.Context, repo registryRepo, found versionList) (bool, error) {
	tag := newestOf(found.tags, pickTag)
	if tag == "" {
		return false, nil
	}
	repo = repo.with(found.access)
	key := keyOf("deprecation", repo.key(), tag)
	if known, ok := l.fetcher.cache.record(key); ok {
		return known.Annotations[annotationDeprecated] == "true", nil
	} else if found.cached {
		return false, errors.New("that is not in the cache")
	}
	deprecated, err := askRegistry(ctx, l.fetcher, repo, func(ctx context.Context, client *remote.Repository) (bool, error) {
		described, body, err := client.FetchReference(ctx, tag)
		if err != nil {
			return false, err
		}
		defer func() { _ = body.Close() }()
		data, err := readAtMost(body, described.Size, maxManifestSize, "the manifest")
		var manifest ocispec.Manifest
		if err = cmp.Or(err, json.Unmarshal(data, &manifest)); err != nil || manifest.Config.MediaType != chartConfigMediaType {
			return false, err
		}
		data, err = pullBlob(ctx, client, manifest.Config, maxManifestSize, "the chart's metadata")
		var metadata struct {
			Deprecated bool `json:"deprecated"`
		}
		err = cmp.Or(err, json.Unmarshal(data, &metadata))
		return metadata.Deprecated, err
	})
	if err != nil {
		return false, fmt.Errorf("%s: %w", tag, err)
	}
	l.fetcher.cache.putRecord(key, record{Annotations: map[string]string{annotationDeprecated: strconv.FormatBool(deprecated)}})
	return deprecated, nil
}
