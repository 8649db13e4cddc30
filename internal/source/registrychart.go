package source

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
)

const (
	chartMediaType       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyChartMediaType = "application/tar+gzip"
)

// registryChart is a chart in an OCI registry.
type registryChart struct {
	repo    registryRepo
	version string // a version, a range or a tag, with "+" as the user wrote it
	digest  string
	verify  *Cosign
}

func locateRegistryChart(address, version string, access Access, verify *Cosign) (chartPlace, error) {
	repo, tag, digest, err := parseRegistryURL(address, access)
	if err != nil {
		return nil, err
	}
	c := registryChart{repo: repo, version: cmp.Or(version, tag), digest: digest, verify: verify}
	if plus := strings.ReplaceAll(c.version, "_", "+"); isExact(plus) {
		c.version = plus
	}
	switch {
	case tag == "":
		_, err = parseRange(c.version)
	case asTag(tag) != asTag(c.version):
		err = fail(permanent, "the reference has the tag %s but the version is %s; drop one of them", tag, version)
	default:
		err = checkTag(asTag(tag))
	}
	if err == nil {
		_, err = verify.verifier()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c, err)
	}
	return c, nil
}

func asTag(version string) string { return strings.ReplaceAll(version, "+", "_") }

func (c registryChart) String() string { return "chart " + c.repo.String() }

func (c registryChart) server() string { return c.repo.String() }

func (c registryChart) pin() pin {
	switch {
	case c.digest != "":
		return byDigest
	case isExact(c.version):
		return byVersion
	}
	return unpinned
}

func (c registryChart) key() string {
	return keyOf("registry chart", c.repo.key(), c.version, c.digest, c.verify)
}

func (c registryChart) fetch(ctx context.Context, f *Fetcher) (*Chart, error) {
	manifest, tag, err := c.resolve(ctx, f)
	if err != nil {
		return nil, err
	}
	if err := f.verifyCosign(ctx, c.repo, manifest, c.verify); err != nil {
		return nil, err
	}
	key := keyOf("chart manifest", c.repo.key(), manifest)
	chart, err := f.charts.do(ctx, key, func(ctx context.Context) (*Chart, error) {
		if cached, ok := f.recordedChart(key); ok {
			return cached, nil
		}
		pulled, err := f.pullLayer(ctx, c.repo, manifest, MaxChartSize, chartMediaType, legacyChartMediaType)
		if err != nil {
			return nil, err
		}
		return f.keepChart(key, pulled.data)
	})
	if c.version = strings.ReplaceAll(tag, "_", "+"); err == nil && isExact(c.version) {
		f.cache.putRecord(c.key(), record{Digest: chart.Digest})
	}
	return chart, err
}

// resolve tries the very tag first. A version that no tag spells so, such as
// 1.2.3 for v1.2.3, is then looked for in the list, like a range.
func (c registryChart) resolve(ctx context.Context, f *Fetcher) (manifest digest.Digest, tag string, err error) {
	_, notVersion := semver.NewVersion(c.version)
	_, notRange := parseRange(c.version)
	if tag = asTag(c.version); checkTag(tag) == nil && (notVersion == nil || notRange != nil) {
		manifest, err = f.resolve(ctx, c.repo, tag)
		switch {
		case err == nil && c.digest != "" && manifest.String() != c.digest:
			return manifest, "", fail(refused, "the tag %s has the digest %s, not %s; correct one of them", tag, manifest, c.digest)
		case !is(err, missing), notRange != nil && c.digest == "":
			return manifest, tag, err
		}
	}
	if c.digest != "" {
		manifest, err = f.resolve(ctx, c.repo, c.digest)
		return manifest, "", err
	}
	tags, err := f.listTags(ctx, c.repo)
	if err != nil {
		return manifest, "", err
	}
	if tag, err = pickTag(tags, c.version); err != nil {
		return manifest, "", err
	}
	manifest, err = f.resolve(ctx, c.repo, tag)
	return manifest, tag, err
}
