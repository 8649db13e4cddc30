package engine

import (
	"cmp"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// releaseMemory is what a runner keeps of its release between passes. All of it can be worked out
// again from the cluster.
type releaseMemory struct {
	reader release.Reader
	record *release.Record
	// rendering is kept only until the release answers the request.
	rendering      *release.Rendering
	renderedFrom   string
	tally          release.FailureCount
	backoff        backoff
	finished       release.Step
	failure        string
	leftoverChecks backoff
	// reruns spaces out the Jobs of a delegated release that finish without making it.
	reruns backoff
	// secrets are those of the revision and the request that secretsOf identifies.
	secrets   *release.Secrets
	secretsOf string
}

// syncRelease brings a Helm release one step closer to its spec.
func (p *pass) syncRelease() error {
	spec, memory := p.unit.Release, &p.release
	if running := p.superviseAction(); running {
		return nil
	}
	record, err := memory.reader.Read(p.ctx, p.live, spec.Identity)
	if fault.IsWait(err) {
		return errChecking // The watch is a moment behind.
	} else if err != nil {
		return err
	}
	memory.record, memory.tally = record, spec.CountFailures(p.unit.Tally, noted(record).Count, memory.tally)
	p.out.Release = &addon.ReleaseOutcome{Record: record, Failures: memory.tally, Finished: memory.finished, Failure: memory.failure}

	var leaving bool
	p.engine.locked(func(b *board) { leaving = b.inherited(p.ref).deleting || p.deleting() })
	if p.delegated() {
		return p.syncDelegated(record, leaving)
	}
	answered := p.unbuilt == nil && record.Answers(spec, p.apis) && (p.observing || leaving || p.keeps(record))
	var rendering *release.Rendering
	if answered {
		memory.rendering = nil
	} else if p.unbuilt == nil && !p.observing && !leaving {
		rendering, p.unbuilt = p.render(record)
	}
	p.declareRelease(record, rendering, answered)

	if err := p.claim(); err != nil {
		return err
	}
	switch {
	case p.deleting():
		return p.removeRelease(record)
	case p.observing:
		return p.observeRelease(record, answered)
	case leaving && p.inherited.lingers && answered && release.Classify(record, spec, nil, p.now) == release.Current:
		return p.rest(record)
	case leaving:
		return fault.Waitf("is about to be removed")
	case p.unbuilt != nil:
		p.keepRepairing(record)
		return p.unbuilt
	case p.inherited.suspended:
		return p.suspend(record, answered)
	}
	if err := p.awaitWrites(); err != nil {
		return err
	}
	return p.step(record, rendering)
}

// keeps reports whether a record can stay as it is. One that another add-on made, such as this one
// under an earlier name, has to be adopted, and one for the namespace that is being left has to go.
func (p *pass) keeps(record *release.Record) bool {
	maker := record.Note.Addon
	return (maker == "" || maker == p.ref.ID()) && (p.unit.Replaces == nil || record.Namespace == p.unit.Release.Namespace)
}

func noted(record *release.Record) release.Note {
	if record == nil {
		return release.Note{}
	}
	return record.Note
}

func (p *pass) step(record *release.Record, rendering *release.Rendering) error {
	spec, memory := p.unit.Release, &p.release
	if rendering != nil && rendering.Err != nil {
		// What the templates miss may be on its way.
		if err := cmp.Or(p.awaitDeclarations(), p.awaitEdges(p.ref)); err != nil {
			return err
		}
		p.keepRepairing(record)
		return fault.WithReason(cmp.Or(fault.Reason(rendering.Err), addon.ReasonRender), rendering.Err)
	}
	if done, err := p.removeReplaced(rendering); !done {
		return err
	}
	step := release.Next(release.Classify(record, spec, rendering, time.Now()), record, spec, memory.tally)
	p.out.Release.Step = step
	switch step {
	case release.Rest:
		memory.backoff = backoff{}
		return p.rest(record)
	case release.Await:
		p.wakeAt(record.LockExpiry(spec))
		return fault.Waitf("waits for another program, which has the release %s; it is taken as interrupted at %s",
			record.Status, record.LockExpiry(spec).UTC().Format(time.RFC3339))
	case release.GiveUp:
		p.keepRepairing(record)
		// A rollback is complete once what the failed revision added is gone.
		if note := noted(record); record.Deployed() && note.RolledBack && len(note.Leftovers) > 0 {
			if err := p.pruneLeftovers(record); err != nil {
				p.out.Warnings = append(p.out.Warnings, err.Error())
			}
		}
		return p.gaveUp(record)
	case release.Adopt, release.Install, release.Upgrade, release.Reinstall:
		if rendering == nil { // A revision that failed its tests is tried again.
			var err error
			if rendering, err = p.render(record); err != nil || rendering.Err != nil {
				return cmp.Or(err, rendering.Err)
			}
		}
		if err := p.clearWay(step, record, rendering); err != nil {
			return err
		}
	}
	return p.start(release.Action{Step: step, Spec: spec, Record: record, Rendering: rendering})
}

// clearWay returns what must happen before a release is adopted, installed or upgraded.
func (p *pass) clearWay(step release.Step, record *release.Record, rendering *release.Rendering) error {
	if err := p.awaitDeclarations(); err != nil {
		return err
	}
	if step == release.Adopt {
		return p.acquireRelease(step, record, &release.Rendering{})
	}
	if err := p.awaitPlace(rendering); err != nil {
		return err
	}
	if err := p.heldBack(&p.release.backoff); err != nil {
		return p.actionError(err)
	}
	return p.acquireRelease(step, record, rendering)
}

// awaitPlace waits for the add-ons, namespaces and kinds that a release comes after.
func (p *pass) awaitPlace(rendering *release.Rendering) error {
	spec := p.unit.Release
	if err := p.awaitEdges(p.ref); err != nil {
		return err
	}
	for _, namespace := range []string{spec.Namespace, spec.Storage()} {
		if namespace != spec.Namespace || !spec.CreateNamespace {
			if err := p.awaitNamespace(namespace); err != nil {
				return err
			}
		}
	}
	return p.awaitGround(rendering.Objects, addon.Describe(spec).And(rendering.Ground()))
}

// acquireRelease takes the release and its objects over from other add-ons.
func (p *pass) acquireRelease(step release.Step, record *release.Record, rendering *release.Rendering) error {
	spec, held := p.unit.Release, record.Holds()
	if noted(record).Addon == p.ref.ID() {
		held = append(held, spec.Ref())
	}
	options := spec.Upgrade
	if step != release.Upgrade {
		options = spec.Install
	}
	return p.acquire(spec.Owner(), append(object.Refs(rendering.Objects), spec.Ref()), held, options.TakeOwnership)
}

func (p *pass) gaveUp(record *release.Record) error {
	cause := p.release.failure
	if record != nil && (cause == "" || !record.Deployed()) {
		cause = record.Description
	}
	err := fault.Stallf("%s; no further attempt is made until you run: keelson retry %s", cmp.Or(cause, "it failed"), p.ref.Name)
	return fault.WithReason(addon.ReasonGaveUp, fault.WithLog(err, fault.Log(p.release.backoff.err)))
}
