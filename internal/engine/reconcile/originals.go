package reconcile

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// installedOriginals saves decoding an add-on's workloads at each reconcile.
type installedOriginals struct {
	workloads  []*object.Object
	candidates []addon.Candidate
}

// FindOriginals returns the original controllers among the add-on's manifests. due picks those that will be written.
func (rc *Context) FindOriginals(manifests []*object.Object, due func(*object.Object) bool) []addon.InstalledOriginal {
	if rc.Unit.Kubeconfig != nil {
		return nil
	}
	if workloads := addon.ControllerWorkloads(manifests); !slices.Equal(workloads, rc.installs.workloads) {
		rc.installs = installedOriginals{workloads, addon.Candidates(rc.Engine.Frontends, workloads)}
	}
	var found []addon.InstalledOriginal
	for _, candidate := range rc.installs.candidates {
		original, confirmed := candidate.Confirm(rc.Ctx, rc.Direct, rc.Unit.ServiceAccount, !rc.Deleting() && due(candidate.Manifest))
		if confirmed {
			found = append(found, original)
		}
	}
	return found
}

// originalCheck is how far an add-on has got with awaitOriginals.
type originalCheck struct {
	uid        types.UID
	generation int64
	since      time.Time
	passed     bool
}

// awaitOriginals holds back every write for an add-on until the others have declared which original
// controllers they install. It does so for an object that nobody has served yet, and for each
// generation if the original installs its own version.
func (rc *Context) awaitOriginals() error {
	check, original, stored := &rc.originalCheck, rc.API.Original, rc.Stored
	if check.uid != stored.UID || check.generation != stored.Generation {
		*check = originalCheck{uid: stored.UID, generation: stored.Generation, since: rc.Now}
	}
	unserved := stored.Reported.IsZero() && !slices.Contains(stored.Finalizers, rc.API.Finalizer)
	if check.passed || len(original.Images) == 0 || rc.Unit.ServedBy == addon.Keelson || (!unserved && !original.InstallsOwnVersion) {
		return nil
	}
	thorough := unserved && original.InstallsOwnVersion
	if thorough {
		if err := rc.awaitAllBuilds(check.since); err != nil {
			return err
		}
	}
	if rc.Registry.InstallerUndeclared() {
		if err := rc.AwaitDeclarations(); err != nil {
			return err
		}
	}
	if thorough { // Something other than an add-on may have just installed the original.
		if err := rc.Engine.SearchOriginals(rc.Ctx); err != nil {
			return err
		}
	}
	if rc.Registry.Original() != "" {
		return ErrRequeue // Finding it has invalidated the add-on.
	}
	check.passed = true
	return nil
}

func (rc *Context) awaitAllBuilds(since time.Time) error {
	until, installer := rc.Registry.AwaitAllBuilds(since)
	if until.IsZero() {
		return nil
	}
	rc.WakeAt(until)
	if installer == (object.Ref{}) {
		return ErrRequeue
	}
	return fault.Waitf("waits to learn whether %s installs %s", installer, rc.API.Original.Name)
}
