package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/rehearsal"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/source"
)

// Rehearsal is what happened when a change was applied over its base, in a sandbox.
type Rehearsal struct {
	// Kubernetes is the version of the control plane.
	Kubernetes    string  `json:"kubernetes"`
	BaseSeconds   float64 `json:"baseSeconds"`
	ChangeSeconds float64 `json:"changeSeconds"`
	// Applied is false if the change was refused before its first write.
	Applied bool `json:"applied"`
	// Order has the add-ons that the change acted on, in the order in which they began.
	Order    []object.Ref       `json:"order,omitempty"`
	Failures rehearsal.Failures `json:"failures,omitempty"`
	// Untried are the changed add-ons that a failure of the base stops.
	Untried []object.Ref `json:"untried,omitempty"`
	// Mended are the base's failures that the change does not have.
	Mended      rehearsal.Failures   `json:"mended,omitempty"`
	Assumptions []sandbox.Assumption `json:"assumptions,omitempty"`
}

// sandboxStart is a sandbox that starts while the manifests are compared.
type sandboxStart struct {
	done    chan struct{}
	cancel  context.CancelFunc
	cluster *sandbox.Cluster
	err     error
}

func startSandbox(ctx context.Context, options sandbox.Options) *sandboxStart {
	s := &sandboxStart{done: make(chan struct{})}
	ctx, s.cancel = context.WithCancel(ctx)
	options.StandIns = true
	go func() {
		defer close(s.done)
		s.cluster, s.err = sandbox.Start(ctx, options)
	}()
	return s
}

func (s *sandboxStart) close(report Reporter) {
	s.cancel()
	<-s.done
	if s.err != nil {
		return
	}
	if err := s.cluster.Stop(); err != nil {
		report.Warning("clean up the sandbox: " + err.Error())
	}
}

// rehearse applies the base and then the change.
func (s *Session) rehearse(ctx context.Context, starting *sandboxStart, request DiffRequest, export *source.Export, diff *Diff) (*Rehearsal, error) {
	<-starting.done
	if starting.err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", starting.err)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(starting.cluster.Wait(ctx)) }()

	session := *s
	if err := session.Connect(ctx, starting.cluster.Config); err != nil {
		return nil, err
	}
	session.UseStandIns()
	result := &Rehearsal{Kubernetes: starting.cluster.Version}
	var base attempt
	// A part is rehearsed on the whole base, as it would be applied.
	whole := request.At(export)
	whole.Only = nil
	if len(whole.Paths) > 0 {
		s.report.Step(fmt.Sprintf("applying %s to a sandbox with Kubernetes %s", request.Base, result.Kubernetes))
		base = session.attempt(ctx, request, whole, nil)
	}
	if base.err != nil {
		return nil, base.err
	}
	ofBase, err := starting.cluster.Assumptions(ctx) // The change may remove what they are about.
	if err != nil {
		return nil, err
	}
	s.report.Step("applying the change")
	change := session.attempt(ctx, request, request.change(), &base)
	if change.err != nil {
		return nil, change.err
	}
	result.BaseSeconds, result.ChangeSeconds = base.took.Seconds(), change.took.Seconds()
	result.Failures = change.failures.Against(base.failures).WithoutRepeats(diff.Failures)
	for _, a := range diff.Addons {
		if a.Action != plan.Nothing && result.Failures[result.Failures.New():].Stops(a.Ref) {
			result.Untried = append(result.Untried, a.Ref)
		}
	}
	result.Applied = change.ran
	if result.Applied {
		result.Order = orderOf(change.order, diff.Plan, change.failures)
		result.Mended = slices.DeleteFunc(base.failures, func(f rehearsal.Failure) bool { return f.File != "" || change.failures.Has(f) })
	}
	if result.Failures.New() > 0 {
		result.Mended = nil // It may only have failed otherwise.
	}
	assumed, err := starting.cluster.Assumptions(ctx)
	result.Assumptions = session.standIns.Assumptions(append(ofBase, assumed...)...)
	return result, err
}

// orderOf adds to the add-ons that were seen to act those that were too quick for that.
func orderOf(seen []object.Ref, compared *plan.Plan, failures rehearsal.Failures) []object.Ref {
	order := slices.Clone(seen)
	for _, a := range compared.Addons {
		blocked := slices.ContainsFunc(failures, func(f rehearsal.Failure) bool { return slices.Contains(f.Blocks, a.Ref) })
		if a.Action != plan.Nothing && !blocked && !slices.Contains(order, a.Ref) {
			order = append(order, a.Ref)
		}
	}
	return slices.DeleteFunc(order, func(ref object.Ref) bool { return ref == addonset.Ref(compared.Set) })
}

// attempt is one apply of a rehearsal.
type attempt struct {
	failures rehearsal.Failures
	order    []object.Ref
	took     time.Duration
	// ran is set if anything was written, and err if the rehearsal cannot go on.
	ran bool
	err error
}

var errStuck = errors.New("no add-on is making progress")

// attempt applies a revision. base is nil for the base itself, of which as much is applied as can be.
func (s Session) attempt(parent context.Context, request DiffRequest, options preflight.Options, base *attempt) (result attempt) {
	began := time.Now()
	defer func() {
		result.took = time.Since(began).Round(100 * time.Millisecond)
		result.err = cmp.Or(context.Cause(parent), result.err)
	}()
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	if request.Timeout > 0 {
		defer time.AfterFunc(request.Timeout, func() { stop(fmt.Errorf("timed out after %s", request.Timeout)) }).Stop()
	}
	watcher := &rehearsalReporter{outer: s.report, stuck: func() { stop(errStuck) }}
	s.report = watcher

	options.KubeVersion = s.Cluster.APIs().Version.GitVersion
	survey, err := rehearsal.NewSurvey(ctx, options)
	if err == nil {
		options.StandIns = survey.LocalSources()
		err = s.standIns.Expect(survey, options.StandIns, base != nil && base.ran)
	}
	if err != nil {
		return attempt{err: err}
	}
	options.Cluster, options.Applies, options.Prune = s.Cluster, true, len(options.Only) == 0
	change, err := s.checkApply(ctx, ApplyRequest{
		Options: options, Explicit: Explicit{Name: true, Namespace: true}, AllowDataLoss: request.AllowDataLoss,
		tolerates: func(errs manifest.Problems) bool {
			result.failures = rehearsal.ErrorsAmong(errs, options.Export)
			return base == nil || result.failures.Against(base.failures).New() == 0
		},
	})
	if err != nil {
		if _, invalid := errors.AsType[*InvalidError](err); !invalid {
			result.failures = append(result.failures, rehearsal.Failure{Message: err.Error()})
		}
		return result
	}
	if base != nil {
		_, _ = change.Plan(ctx) // Without a plan, the apply still finds what stops it.
	}
	rows, err := change.Run(ctx)
	if cause := context.Cause(ctx); err != nil && base == nil && cause != nil && !errors.Is(cause, errStuck) {
		return attempt{err: fmt.Errorf("apply the base: %w", cause)}
	}
	var found rehearsal.Failures
	result.ran, result.order = rows != nil, watcher.progress.Order
	if result.ran {
		found, result.err = s.standIns.Inspect(parent, change.folder, change.Set(), rows)
	}
	if base != nil && change.planned != nil {
		found = append(found, foreseen(change.planned, result.ran, slices.Concat(found, base.failures))...)
	}
	if err != nil && len(found) == 0 {
		found = rehearsal.Failures{{Message: fault.HideLogins(err.Error())}}
	}
	result.failures = append(result.failures, found...)
	return result
}

// foreseen returns the failures that only a plan tells of. After an apply those are the deletions that an
// upgrade has gone on without, for want of consent. If it was refused, they are all that it would have met.
func foreseen(planned *plan.Plan, ran bool, known rehearsal.Failures) (failures rehearsal.Failures) {
	for _, a := range planned.Addons {
		for _, risk := range a.Risks {
			f := rehearsal.Failure{Addon: a.Ref, Object: risk.Object, Message: risk.Message}
			if refusal := risk.Refusal(); refusal != nil {
				f.Object, f.Message = object.Ref{}, refusal.Error()
			}
			told := slices.ContainsFunc(known, func(other rehearsal.Failure) bool { return other.Addon == a.Ref })
			if risk.Kind == plan.DataLoss {
				f.Cause = fault.DataLoss
				told = slices.ContainsFunc(known, func(other rehearsal.Failure) bool { return strings.Contains(other.Message, risk.Object.String()) })
			}
			if risk.Fails() && (risk.Refusal() != nil || (!told && (!ran || risk.Kind == plan.DataLoss))) {
				failures = append(failures, f)
			}
		}
	}
	return failures
}

// rehearsalReporter passes on only the progress, since the comparison has told of the manifests and the
// report tells of the rest. It ends an apply that is stuck.
type rehearsalReporter struct {
	silent
	outer    Reporter
	progress rehearsal.Progress
	stuck    func()
}

func (r *rehearsalReporter) Progress(rows []engine.Row) {
	r.outer.Progress(rows)
	if r.progress.Stuck(rows, time.Now()) {
		r.stuck()
	}
}

func (r *rehearsalReporter) Finished([]engine.Row, bool, bool) { r.outer.Finished(nil, false, false) }
