package engine

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// How long a new object waits for other add-ons, if its original installs its own version. The waits
// are bounded, because those add-ons may need what the object installs, such as the pod network.
const (
	// arrivalWait lets the objects that are created together with it arrive.
	arrivalWait = 2 * time.Second
	// failedBuildWait is for an add-on that could not be built, and buildWait for one that is still being fetched.
	failedBuildWait = 30 * time.Second
	buildWait       = 2 * time.Minute
)

// rivalCheck is how far an add-on has got with awaitRivals.
type rivalCheck struct {
	uid        types.UID
	generation int64
	since      time.Time
	passed     bool
}

// awaitRivals holds back every write for an add-on until the others have declared which original
// controllers they bring. It does so for an object that nobody has served yet, and for each
// generation if the original installs its own version.
func (p *pass) awaitRivals() error {
	check, original := &p.rivalCheck, p.api.Original
	if check.uid != p.stored.UID || check.generation != p.stored.Generation {
		*check = rivalCheck{uid: p.stored.UID, generation: p.stored.Generation, since: p.now}
	}
	unserved := p.stored.Reported.IsZero() && !slices.Contains(p.stored.Finalizers, p.api.Finalizer)
	if check.passed || len(original.Images) == 0 || p.unit.Assigned || (!unserved && !original.InstallsOwnVersion) {
		return nil
	}
	thorough := unserved && original.InstallsOwnVersion
	if thorough {
		if err := p.awaitAllBuilds(check.since); err != nil {
			return err
		}
	}
	var undeclared bool
	p.engine.locked(func(b *board) { undeclared = b.mayBringMore() })
	if undeclared {
		if err := p.awaitDeclarations(); err != nil {
			return err
		}
	}
	if thorough { // Something other than an add-on may have just installed the original.
		if err := p.engine.refreshRivals(p.ctx); err != nil {
			return err
		}
	}
	if p.rival() != "" {
		return errChecking // The new rival has started another pass.
	}
	check.passed = true
	return nil
}

// mayBringMore reports whether an add-on that installs something has yet to declare. The APIs without a finalizer install nothing.
func (b *board) mayBringMore() bool {
	for ref := range b.undeclared {
		if r := b.entry(ref).runner; r != nil && r.api.Finalizer != "" {
			return true
		}
	}
	return false
}

// awaitAllBuilds waits until the content of every add-on that could bring an original is known.
func (p *pass) awaitAllBuilds(since time.Time) (err error) {
	scope := p.engine.options.Scope
	p.engine.locked(func(b *board) {
		if b.entry(p.ref).parent == (object.Ref{}) && p.now.Before(since.Add(arrivalWait)) {
			p.wakeAt(since.Add(arrivalWait))
			err = errChecking
			return
		}
		for _, ref := range b.order() {
			other, deadline := b.entry(ref), since.Add(failedBuildWait)
			if other.runner == nil || ref == p.ref || other.runner.api.Finalizer == "" || (other.known && !b.undeclared[ref]) {
				continue
			}
			if b.undeclared[ref] {
				deadline = since.Add(buildWait)
			}
			node, _ := b.graph.Node(ref)
			if node.Tenant || !p.now.Before(deadline) || b.inherited(ref).deleting || b.graph.Follows(ref, p.ref) || (scope != nil && !scope(b.graph.Lineage(ref))) {
				continue
			}
			other.declarers.add(p.runner)
			b.graphWatchers.add(p.runner)
			p.wakeAt(deadline)
			if b.undeclared[ref] && p.now.Before(since.Add(quietAfter)) {
				p.wakeAt(since.Add(quietAfter))
				err = errChecking
				return
			}
			err = fault.Waitf("waits to learn whether %s installs %s", ref, p.api.Original.Name)
			return
		}
	})
	return err
}
