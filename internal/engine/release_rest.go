package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// rest looks after a release that is what it should be.
func (p *pass) rest(record *release.Record) (err error) {
	spec := p.unit.Release
	if record.CarriesValuesOver(spec) {
		p.out.Warnings = append(p.out.Warnings, "the release keeps values from before it was adopted; the next upgrade drops them")
	}
	strays, _ := release.Strays(p.ctx, p.live, spec.Identity, p.ref)
	if len(strays) > 0 {
		p.out.Warnings = append(p.out.Warnings, fmt.Sprintf(
			"an earlier release is still installed in namespace %s; remove it with helm uninstall", strings.Join(strays, ", ")))
	}
	p.out.Status, err = p.inspectRelease(spec.Owner(), record.Objects)
	if p.out.Ready {
		p.out.Message = fmt.Sprintf("revision %d of %s %s", record.Number, record.ChartName, record.ChartVersion)
	}
	if err != nil || len(record.Note.Leftovers) == 0 || !p.writing() {
		return err
	}
	return p.pruneLeftovers(record)
}

// pruneLeftovers deletes what earlier revisions had. What must stay is reported, and fails nothing.
func (p *pass) pruneLeftovers(record *release.Record) error {
	spec := p.unit.Release
	if err := p.awaitCohort(); errors.Is(err, errChecking) {
		p.out.State, p.out.Ready = addon.Checking, false
		return nil
	} else if err != nil {
		p.out.WaitsFor = object.Ref{}
		p.out.Warnings = append(p.out.Warnings, "it "+err.Error())
		return nil //nolint:nilerr // It has become a warning.
	}
	pruner := p.pruner(spec.Owner())
	pruner.DeletedWith = record.Note.Leftovers
	if p.inherited.allowDataLoss && errors.Is(p.release.leftoverChecks.err, apply.ErrDataLoss) {
		p.release.leftoverChecks = backoff{}
	}
	err := p.attempt(&p.release.leftoverChecks, func() error {
		var failure error
		note := record.Note
		note.Leftovers = slices.DeleteFunc(slices.Clone(note.Leftovers), func(ref object.Ref) bool {
			_, err := pruner.Delete(p.ctx, ref)
			if err != nil && (failure == nil || errors.Is(failure, apply.ErrDataLoss)) {
				failure = err
			}
			return err == nil
		})
		if len(note.Leftovers) < len(record.Note.Leftovers) {
			return cmp.Or(record.Annotate(p.ctx, p.target, spec.Identity, note), failure)
		}
		return failure
	})
	if errors.Is(err, apply.ErrDataLoss) {
		p.out.Warnings = append(p.out.Warnings, "an object that left the chart is kept: "+err.Error())
		return nil
	}
	return err
}

// keepRepairing looks after a deployed release while its next revision cannot be made.
func (p *pass) keepRepairing(record *release.Record) {
	if record.Deployed() && !record.Inherited {
		if _, err := p.inspectRelease(p.unit.Release.Owner(), record.Objects); err != nil {
			p.out.Warnings = append(p.out.Warnings, err.Error())
		}
		p.out.Log = ""
	}
}

func (p *pass) suspend(record *release.Record, answered bool) error {
	if answered {
		if err := p.rest(record); err != nil || p.out.Ready {
			p.out.State = addon.Suspended
			return err
		}
	}
	p.out.State = addon.Suspended
	return fault.Stall(fault.Waitf("is suspended, and %s; to go on, %s", cmp.Or(p.out.Message, "has a change waiting"), p.inherited.resume))
}
