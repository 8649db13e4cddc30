package source

import (
	"context"
	"fmt"
	"net/url"
	"strings"
)

// promisedDigest is the archive's digest as the index has it, or "".
func (e indexEntry) promisedDigest() string {
	if e.Digest == "" {
		return ""
	}
	return "sha256:" + hexOf(strings.ToLower(e.Digest))
}

// archive returns the chart of an index's entry. An archive with the index's digest is downloaded once.
// Any other could have been published again with no sign in the index, so its server is asked.
func (c indexedChart) archive(ctx context.Context, f *Fetcher, address *url.URL, promised string) (*Chart, error) {
	cached, isCached := f.recordedChart(c.key())
	if isCached && cached.Digest == promised {
		return cached.promisedAs(promised), nil
	}
	unchanged := isCached && cached.promised == promised
	if unchanged {
		var cancel context.CancelFunc
		ctx, cancel = f.Briefly(ctx, address.String())
		defer cancel()
	}
	data, err := f.get(ctx, c.repo, chartDownload(address))
	knownMismatch := unchanged && cached.Digest == digestOf(data)
	if err == nil && promised != "" && digestOf(data) != promised && !knownMismatch {
		data, promised, err = c.downloadAgain(ctx, f)
	}
	switch {
	case err != nil && isCached && !unchanged:
		stale := *cached
		stale.Stale = fmt.Errorf("%s: the index has another digest for it now: %s: %w", c, display(address), err)
		return &stale, nil
	case err != nil:
		return nil, fmt.Errorf("%s: %w", display(address), err)
	}
	chart, err := f.checkChart(data)
	if err != nil && promised != "" && digestOf(data) != promised {
		return nil, fail(0, "%s is damaged: it lacks the digest that the index gives, and %s", display(address), err.Error())
	} else if err != nil {
		return nil, err
	}
	return chart.promisedAs(promised), nil
}

// downloadAgain reads the index and the archive anew, since either may have been out of date.
func (c indexedChart) downloadAgain(ctx context.Context, f *Fetcher) (data []byte, promised string, err error) {
	f.indexes.expire(c.repo.key())
	entry, _, err := c.lookUp(ctx, f)
	if err != nil {
		return nil, "", err
	}
	address, err := c.archiveURL(entry)
	if err != nil {
		return nil, "", err
	}
	again := chartDownload(address)
	again.uncached = true
	data, err = f.get(ctx, c.repo, again)
	return data, entry.promisedDigest(), err
}

// promisedAs returns the chart with the digest that an index gives for it, and a warning if that is not its own.
// Helm and Flux do not compare the two, so public repositories have wrong ones.
func (c *Chart) promisedAs(digest string) *Chart {
	if digest == c.promised {
		return c
	}
	out := *c
	out.promised, out.Mismatches = digest, nil
	if digest != "" && digest != c.Digest {
		out.Mismatches = []string{fmt.Sprintf(
			"the archive of chart %s %s has digest %s, but the index gives %.80q; it is used all the same. Have the repository's index rebuilt",
			c.Name, c.Version, c.Digest, digest)}
	}
	return &out
}

// repacked returns a chart of changed content that keeps the warnings about where it came from.
func (c *Chart) repacked(content files) (*Chart, error) {
	out, err := chartOf(content)
	if err == nil {
		out.Mismatches = c.Mismatches
	}
	return out, err
}
