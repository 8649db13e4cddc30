package fluxsource

import (
	"context"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/source"
)

// metadataOutage, in an artifact's metadata, tells a command that the operator's cache stands in for the server.
const metadataOutage = "keelson.dev/outage"

// outageRetry is the longest pause between attempts while the cache stands in.
const outageRetry = 15 * time.Second

// A cachedAnswer looks for an earlier answer of the server. It returns what makes that the artifact, or nil.
type cachedAnswer func() (use func())

// askOrUseCache is ask for a source that gives exact versions, so that an outage of its server fails nothing.
func (b *build) askOrUseCache(ctx context.Context, address, request string, cached cachedAnswer, fetch func(context.Context) error) error {
	err := b.ask(ctx, request, func(ctx context.Context) error {
		if !b.asked && cached() != nil { // Its users wait for the first attempt. Later ones have the whole timeout.
			var cancel context.CancelFunc
			ctx, cancel = b.fetcher.Briefly(ctx, address)
			defer cancel()
		}
		b.asked = true
		return fetch(ctx)
	})
	if !source.IsUnreachable(err) || ctx.Err() != nil {
		return err
	}
	use := cached()
	if use == nil {
		return err
	}
	if b.artifact == nil {
		use()
	}
	b.noteOutage(err)
	b.Unit.Recheck = min(b.Unit.Recheck, outageRetry)
	return nil
}

func (b *build) noteOutage(outage error) {
	b.outage = outage
	b.Unit.Warnings = append(b.Unit.Warnings, addon.Warning{Message: "using the cached copy, because its server cannot be reached: " + outage.Error()})
}
