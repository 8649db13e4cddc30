package reconcile

import (
	"cmp"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

// Load finds the add-on's object: the one that its set is about to write, or else the stored one.
// replaced says that the object of earlier reconciles is gone, and with it all that was known of it.
func (rc *Context) Load() (replaced bool, err error) {
	rc.Observing = rc.Engine.ReadOnly || !rc.Registry.InScope
	rc.Stored, err = rc.Engine.Cluster.Followed(rc.Ctx, rc.API.Kind, rc.Ref)
	rc.Object = rc.Stored
	if !rc.Deleting() {
		rc.Registry.NotDeleting()
		if planned := rc.Registry.Planned; planned != nil {
			rc.Object, rc.Unwritten = planned, []object.Ref{rc.Ref}
		}
	}
	if err != nil {
		return false, err
	}
	previous := rc.uid
	rc.uid = ""
	if rc.Stored != nil {
		rc.uid = rc.Stored.UID
	}
	rc.lastChange.observe(rc.Stored, rc.Registry.Planned != nil)
	if previous == "" || previous == rc.uid {
		return false, nil
	}
	rc.memo, rc.publisher, rc.Manifests = nil, publisher{}, nil
	return true, nil
}

// Build has the front end say what the object asks for.
func (rc *Context) Build() {
	original := rc.Registry.Original()
	mayAct := !rc.Observing
	rc.Observing = rc.Observing || original != ""
	rc.Seen = map[object.Ref]*object.Object{}
	rc.contentRefusal = rc.checkContent()
	rc.Unit, rc.BuildErr = rc.Engine.Builder.Build(rc.Ctx, rc.Frontend, rc.Object, env{rc})
	if rc.Unit == nil {
		rc.Unit = &addon.Unit{}
	}
	if rc.contentRefusal != nil {
		rc.BuildErr = rc.contentRefusal
		if rc.Unit.Artifact() != nil { // The front end may have the files in a cache.
			rc.Unit.Content = addon.Artifact{}
		}
	}
	rc.memo = rc.Unit.Memo
	rc.Unit.ServedBy = cmp.Or(rc.Unit.ServedBy, original)
	rc.Observing = !mayAct || rc.Unit.ServedElsewhere()
	if rc.Unit.Release() != nil && rc.BuildErr == nil {
		_, rc.BuildErr = rc.UseSettings(nil)
	}
	if rc.BuildErr == nil { // A build that fails may not have read all its inputs.
		rc.lastChange.unconfirmed = ""
	}
	if rc.Unit.Recheck > 0 {
		rc.WakeAt(time.Now().Add(rc.Unit.Recheck))
	}
	var err error
	rc.Node, err = addon.NodeOf(rc.Object, rc.Unit, rc.reads)
	rc.BuildErr = cmp.Or(rc.BuildErr, err)
	if rc.Unit.Health == nil {
		rc.Unit.Health, _ = addon.HealthChecks(rc.Object) // NodeOf has reported its error.
	}
}

// CheckFormats stalls an add-on whose stored state cannot be read, before anything is applied, pruned
// or let go of.
func (rc *Context) CheckFormats() error {
	if rc.Stored != nil {
		if err := format.CheckAddon(rc.Stored); err != nil {
			return err
		}
	}
	if format.IsUnreadable(rc.BuildErr) {
		return rc.BuildErr
	}
	return nil
}

// Connect finds the cluster and the identity that the add-on works with. acting says that a Helm action
// may still be using an earlier connection.
func (rc *Context) Connect(acting bool) error {
	e := rc.Engine
	rc.Target = e.Cluster
	if rc.Unit.Kubeconfig != nil {
		remote, err := e.Remotes.open(e.Lifetime, rc.Unit, rc.State)
		if err != nil {
			return fault.WithReason(addon.ReasonAccess, fault.WithCause(fault.Cause{Type: fault.ClusterUnreachable}, err))
		}
		rc.Target, rc.remote, rc.site = remote.Cluster, remote.Cluster, remote.site
		if rc.isTenant() { // A tenant's kubeconfig may name a server that claims to be any cluster.
			rc.site += "/" + rc.Ref.Namespace
		}
	}
	rc.Registry.SetSite(rc.site)
	if !acting {
		defer e.Remotes.release(rc.State, rc.Target) // After the view has moved.
	}
	watched := rc.Target
	if account := rc.Unit.ServiceAccount; account.Name != "" {
		var err error
		if rc.Target, err = rc.Target.As(account.Namespace, account.Name); err != nil {
			return err
		}
		if rc.Confined() && !rc.Observing {
			watched = rc.Target
		}
	}
	if rc.live.Cluster() != watched {
		rc.live.Close()
		rc.live = watched.NewView(rc.Wake)
	}
	rc.Live, rc.APIs = rc.live, rc.live.APIs()
	return nil
}
