package reconcile

import (
	"context"
	"fmt"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/schema"
)

// env is the Env of a reconcile. Where a set is about to write or delete an object, it shows the
// result. So an add-on is known in full before anything is stored, and never acts on a mixture of
// two revisions.
type env struct{ rc *Context }

func (e env) Get(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return e.read(ref, true, func() (*object.Object, error) { return e.rc.getInput(ctx, ref) })
}

func (e env) Find(ctx context.Context, query cluster.Query, ref object.Ref) (*object.Object, error) {
	return e.read(ref, true, func() (*object.Object, error) { return e.rc.inputs.Find(ctx, query, ref) })
}

func (e env) Peek(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return e.read(ref, false, func() (*object.Object, error) {
		live, err := e.rc.Engine.Cluster.Fetch(ctx, ref, "")
		if live == nil {
			return nil, err
		}
		return object.FromUnstructured(live), nil
	})
}

func (e env) Live(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return e.rc.getInput(ctx, ref)
}

func (e env) read(ref object.Ref, follow bool, live func() (*object.Object, error)) (*object.Object, error) {
	rc := e.rc
	overlay := rc.Registry.Overlay(ref, follow)
	rc.reads = append(rc.reads, ref)
	switch {
	case overlay.Planned != nil:
		rc.Unwritten = append(rc.Unwritten, ref)
		return overlay.Planned, nil
	case overlay.Retiring:
		return nil, nil
	}
	o, err := live()
	if err == nil && follow && rc.Seen != nil {
		rc.Seen[ref] = o
	}
	return o, err
}

func (e env) Previous() any { return e.rc.memo }

func (e env) Stored(context.Context) (*object.Object, error) { return e.rc.Stored, nil }

func (e env) List(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
	return e.rc.inputs.List(ctx, query)
}

func (e env) PermitRead(ctx context.Context, account, ref object.Ref) error {
	if e.rc.Observing {
		return nil // Nothing is done with what it reads, and it sends no access review as another user.
	}
	impersonated, err := e.rc.Engine.Cluster.As(account.Namespace, account.Name)
	if err != nil {
		return err
	}
	return impersonated.Permit(ctx, "get", ref)
}

func (e env) APIs() *cluster.APIs { return e.rc.inputs.APIs() }

func (e env) Schemas(ctx context.Context) *schema.Cluster {
	return schema.ReadFrom(ctx, e.rc.Engine.Cluster)
}

func (e env) Artifact(_ context.Context, from object.Ref) (any, error) {
	e.rc.reads = append(e.rc.reads, from)
	artifact, status, exists := e.rc.Registry.Artifact(from)
	switch {
	case !exists:
		return nil, fault.WaitForMissing(from)
	case artifact == nil || status.State == addon.Checking:
		return nil, e.rc.BlockedBy(from, status, "")
	}
	return artifact, nil
}

func (e env) Content(ctx context.Context, name string) ([]byte, error) {
	rc := e.rc
	if rc.contentRefusal != nil {
		return nil, rc.contentRefusal
	}
	data, err := content.Read(ctx, rc.Engine.Cluster, name)
	if missing, ok := content.Missing(err); ok {
		// It may be on its way: the first content of a set is stored just after the set.
		if found, _ := rc.inputs.Get(rc.Ctx, missing); found != nil {
			rc.Wake()
		}
		return nil, fault.WithReason(addon.ReasonContentMissing, fault.Waitf("waits for its stored content: %w; run keelson apply again", err))
	} else if err != nil {
		return nil, fmt.Errorf("read the stored content: %w", err)
	}
	return data, nil
}

func (e env) HasCluster() bool { return true }

func (e env) APIServer() (string, []byte) { return e.rc.Engine.Cluster.Server() }

func (e env) TokenIssuer() cluster.TokenIssuer { return e.rc.Engine.Cluster }

func (e env) Observing() bool { return e.rc.Observing }
