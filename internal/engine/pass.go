package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// pass is one look at one add-on. Its phases note what they find in out, and finish is the one
// door through which that leaves.
type pass struct {
	*runner
	ctx     context.Context
	now     time.Time
	changes int

	// stored is the add-on's object in the cluster, if any, and object the one that was built.
	stored, object *object.Object
	unit           *addon.Unit
	// unbuilt is why the unit does not say what is wanted.
	unbuilt error
	// contentRefusal is why the add-on may not read the stored files that it names.
	contentRefusal error
	node           graph.Node
	// reads are the front end's inputs, and unwritten those that a set has yet to write.
	reads, unwritten []object.Ref
	// seen holds the stored objects among them as they were read, and nil for an absent one.
	seen map[object.Ref]*object.Object

	inherited settings
	// observing is set when the add-on is not this engine's to change.
	observing, inScope bool
	// target is where the content goes, with the rights that the add-on has there.
	target *cluster.Cluster
	apis   *cluster.APIs
	// remote is the cluster of the add-on's kubeconfig, once it is connected.
	remote *cluster.Cluster

	out         addon.Outcome
	events      []addon.Event
	hasDeclared bool
	// settled is set once the pass has no more declarations to wait for.
	settled bool
	again   time.Time
}

func (p *pass) run() {
	if p.seenChanges != p.changes {
		p.seenChanges = p.changes
		p.forgetFailures()
	}
	err := fault.Survive(p.phases)
	if p.ctx.Err() != nil {
		return // Pre-empted or stopped; what was found is out of date.
	}
	if p.object == nil && err == nil {
		p.depart()
		return
	}
	p.finish(err)
	p.inputs.Sweep()
	p.live.Sweep()
	p.direct.Sweep()
}

func (p *pass) phases() error {
	err := p.load()
	if p.object == nil {
		return err
	}
	p.build()
	if p.unit.Ignored != "" {
		return p.ignore()
	}
	if err := p.checkFormats(); err != nil {
		p.task.end()
		return err
	}
	if p.deleting() && p.unit.Orphan != "" {
		p.notify(true, "Abandoned", "left in place what it installed: "+p.unit.Orphan)
		return p.releaseFinalizer()
	}
	if p.unit.ServedBy != "" && p.unit.ReportsReady && p.unit.Kubeconfig != nil {
		p.declare(graph.Facts{}, declaration{known: true})
		return p.followStatus(nil) // Only the other controller need be able to reach that cluster.
	}
	if err := p.connect(); err != nil {
		return cmp.Or(p.unbuilt, err)
	}
	switch {
	case p.unit.Release != nil:
		return p.syncPermittedRelease()
	case p.unit.Objects != nil:
		return p.syncSet()
	case p.unit.Task != nil:
		return p.runTask()
	}
	return p.offer()
}

// checkFormats stalls an add-on whose stored state cannot be read, before anything is applied, pruned
// or let go of.
func (p *pass) checkFormats() error {
	if p.stored != nil {
		if err := format.CheckAddon(p.stored); err != nil {
			return err
		}
	}
	if format.IsUnreadable(p.unbuilt) {
		return p.unbuilt
	}
	return nil
}

func (p *pass) wakeAt(when time.Time) {
	if p.again.IsZero() || when.Before(p.again) {
		p.again = when
	}
}

func (p *pass) deleting() bool { return p.stored != nil && p.stored.Deleting() }

// writing reports whether the pass may change what the add-on has installed.
func (p *pass) writing() bool { return !p.observing && !p.inherited.suspended }

// load finds the add-on's object: the one that its set is about to write, or else the stored one.
func (p *pass) load() (err error) {
	options := p.engine.options
	var planned *object.Object
	p.engine.locked(func(b *board) {
		planned = b.entry(p.ref).planned
		p.inScope = options.Scope == nil || options.Scope(b.graph.Lineage(p.ref))
	})
	p.observing = options.ReadOnly || !p.inScope
	p.stored, err = options.Cluster.Followed(p.ctx, p.frontend.API().Kind, p.ref)
	p.object = p.stored
	if planned != nil && !p.deleting() {
		p.object, p.unwritten = planned, []object.Ref{p.ref}
	}
	if !p.deleting() { // The object may have been deleted and made again.
		p.engine.locked(func(b *board) { b.entry(p.ref).deleting = false })
	}
	return err
}

func (p *pass) build() {
	rival := p.rival()
	mayAct := !p.observing
	p.observing = p.observing || rival != ""
	p.seen = map[object.Ref]*object.Object{}
	p.contentRefusal = p.checkContent()
	p.unit, p.unbuilt = p.frontend.Build(p.ctx, p.object, liveEnv{p})
	if p.unit == nil {
		p.unit = &addon.Unit{}
	}
	if p.contentRefusal != nil { // The front end may have the files in a cache.
		p.unit.Product, p.unbuilt = nil, p.contentRefusal
	}
	p.memo = p.unit.Memo
	if !p.unit.Assigned {
		p.unit.ServedBy = cmp.Or(p.unit.ServedBy, rival)
	}
	p.observing = !mayAct || p.unit.ServedBy != ""
	if p.unit.Release != nil && p.unbuilt == nil {
		_, p.unbuilt = p.useSettings(nil)
	}
	if p.unit.Recheck > 0 {
		p.wakeAt(time.Now().Add(p.unit.Recheck))
	}
	var err error
	p.node, err = addon.NodeOf(p.object, p.unit, p.reads)
	p.unbuilt = cmp.Or(p.unbuilt, err)
	if p.unit.Health == nil {
		p.unit.Health, _ = addon.HealthChecks(p.object) // NodeOf has reported its error.
	}
}

// connect finds the cluster and the identity that the add-on works with.
func (p *pass) connect() error {
	e := p.engine
	p.target = e.options.Cluster
	if p.unit.Kubeconfig != nil {
		remote, err := e.remotes.open(e.ctx, p.unit.Kubeconfig, p.runner)
		if err != nil {
			return fault.WithReason(addon.ReasonAccess, err)
		}
		p.target, p.remote = remote, remote
	}
	var acting bool
	e.locked(func(*board) { acting = p.action != nil })
	if !acting {
		defer e.remotes.release(p.runner, p.target) // After the view has moved.
	}
	watched := p.target
	if account := p.unit.ServiceAccount; account.Name != "" {
		var err error
		if p.target, err = p.target.As(account.Namespace, account.Name); err != nil {
			return err
		} else if p.confined() && !p.observing {
			watched = p.target
		}
	}
	if p.live.Cluster() != watched {
		p.live.Close()
		p.live = watched.NewView(p.wake)
	}
	p.apis = p.live.APIs()
	return nil
}

// ignore leaves an object alone, but does not hold up its deletion.
func (p *pass) ignore() error {
	p.declare(graph.Facts{}, declaration{known: true})
	p.out.Status = addon.Status{State: addon.Ignored, Message: p.unit.Ignored, Applied: true, Serving: true, ReadyByAPI: true, Ready: true}
	if p.deleting() {
		return p.releaseFinalizer()
	}
	return nil
}

// offer serves a unit that installs nothing.
func (p *pass) offer() error {
	p.engine.locked(func(b *board) { b.setProduct(p.ref, p.unit.Product) })
	p.declare(graph.Facts{}, declaration{known: true})
	if p.deleting() {
		return p.releaseFinalizer()
	}
	if err := cmp.Or(p.unbuilt, p.awaitWrites()); err != nil {
		return err
	}
	p.out.Status = addon.AllReady
	p.out.Message = p.unit.Summary
	return nil
}

// errChecking ends a pass that another is sure to follow.
var errChecking = fault.Waitf("is being checked")

// depart ends the runner of an add-on that no longer exists, once its action has.
func (p *pass) depart() {
	e := p.engine
	gone := false
	e.locked(func(b *board) {
		if p.action != nil && p.action.result == nil {
			p.action.cancel(errSuperseded)
		} else if gone = p.runner.changes == p.changes; gone {
			p.disband(b)
			delete(e.runners, p.ref)
			b.leave(p.ref)
		}
	})
	if gone {
		p.task.end()
		p.inputs.Close()
		p.live.Close()
		p.direct.Close()
		e.remotes.release(p.runner, nil)
	}
}

// forgetFailures lets everything that failed be tried again at once.
func (p *pass) forgetFailures() {
	p.backoff, p.release.backoff = backoff{}, backoff{}
	for _, m := range p.set.members {
		m.backoff = backoff{}
	}
	p.set.backoff = backoff{}
}
