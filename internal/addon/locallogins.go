package addon

import (
	"context"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// UsesLocalLogins reports whether a source is fetched even without the objects that hold its login, in the
// hope that it is public, or that helm or docker has a login. Keys that verify are needed in any case.
func UsesLocalLogins(env Env) bool { return !env.HasCluster() || StandInsOf(env).Assume != nil }

// SkipsLogin reports whether a fetch goes on without an object of its login, because that is missing or
// stays encrypted. If so it notes the object in access.
func SkipsLogin(ctx context.Context, env Env, ref object.Ref, access *source.Access) bool {
	if !UsesLocalLogins(env) && !source.Replays(ctx) {
		return false
	}
	found, err := env.Get(ctx, ref)
	if (found != nil && !hasStandIns(found)) || (err != nil && !fault.IsWait(err)) {
		return false
	}
	access.NoteUnread(ref.String())
	return true
}
