package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/rehearsal"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/source"
)

// DiffRequest is a folder to compare with a Git revision of itself.
type DiffRequest struct {
	preflight.Options
	Base string
	// Sandbox, if set, is where the change is rehearsed. The rest is for that too.
	Sandbox       *sandbox.Options
	AllowDataLoss bool
	Timeout       time.Duration
}

// change returns the options for the working tree, in which a path may have been deleted.
func (r DiffRequest) change() preflight.Options {
	r.Paths = slices.DeleteFunc(slices.Clone(r.Paths), isGone)
	return r.Options
}

// Diff is what a change does.
type Diff struct {
	*plan.Plan
	// Base is the revision as it was asked for, and Commit its hash.
	Base   string `json:"base"`
	Commit string `json:"commit"`
	// Failures are the errors in the change's manifests, and what could not be rendered.
	Failures rehearsal.Failures `json:"failures,omitempty"`
	// BaseErrors are those that only the base has. They do not fail a change that mends them.
	BaseErrors []string   `json:"baseErrors,omitempty"`
	Rehearsal  *Rehearsal `json:"rehearsal,omitempty"`
}

// OwnFailures counts the failures of the change that the base does not have.
func (d *Diff) OwnFailures() int {
	return d.Failures.New() + cmp.Or(d.Rehearsal, &Rehearsal{}).Failures.New()
}

// Diff compares the working tree with the base. It reaches no cluster but its own sandbox. If the
// rehearsal cannot be held, it returns the comparison beside the error.
func (s *Session) Diff(ctx context.Context, request DiffRequest) (*Diff, error) {
	checkout, err := checkoutOf(request.Paths)
	if err != nil {
		return nil, err
	}
	var starting *sandboxStart
	if request.Sandbox != nil {
		starting = startSandbox(ctx, *request.Sandbox)
		defer starting.close(s.report)
	}
	var export *source.Export
	defer func() {
		if export != nil {
			_ = export.Close() // It is in the folder for temporary files.
		}
	}()
	before, after, err := preflight.CheckChange(ctx, func() (base preflight.Options, err error) {
		if export, err = checkout.Export(ctx, request.Base); err != nil {
			return base, err
		}
		if at := slices.IndexFunc(request.Paths, func(path string) bool { return isGone(path) && isGone(export.Locate(path)) }); at >= 0 {
			return base, fmt.Errorf("%s: no such file or folder, here or in %s", request.Paths[at], request.Base)
		}
		return request.At(export), nil
	}, request.change())
	if err != nil {
		return nil, err
	}
	s.report.Problems(slices.DeleteFunc(slices.Clone(after.Problems), func(p manifest.Problem) bool { return p.Severity == manifest.Error }))
	baseErrors, ownErrors := rehearsal.ErrorsAmong(before.Problems, export), rehearsal.ErrorsAmong(after.Problems, nil)
	d := &Diff{
		Base: request.Base, Commit: export.Commit,
		Failures: withUnrendered(ownErrors.Against(baseErrors), after), BaseErrors: onlyInBase(baseErrors, ownErrors, export),
	}
	revisions := plan.Revisions{Set: addonset.Ref(request.Set), Before: before, After: after, Helm: s.Helm, NoCharts: request.NoCharts}
	if d.Plan, err = plan.Compare(ctx, revisions); err != nil {
		return nil, err
	}
	if starting != nil && slices.ContainsFunc(d.Failures, func(f rehearsal.Failure) bool { return f.File != "" && !f.InBase }) {
		s.report.Note("nothing is rehearsed while the change has errors")
	} else if starting != nil {
		d.Rehearsal, err = s.rehearse(ctx, starting, request, export, d)
	}
	return d, err
}

func checkoutOf(paths []string) (checkout *source.Checkout, err error) {
	if slices.Contains(paths, "-") {
		return nil, errors.New("the standard input has no revisions; name files or folders")
	}
	for _, path := range paths {
		for isGone(path) && path != filepath.Dir(path) {
			path = filepath.Dir(path)
		}
		if checkout == nil && err == nil {
			checkout, err = source.FindCheckout(path)
		}
	}
	if checkout == nil && err == nil {
		err = fmt.Errorf("%s is in no Git checkout; to compare it with a cluster, run keelson plan", paths[0])
	}
	return checkout, err
}

// withUnrendered adds to the errors of a change the add-ons that it reaches and that could not be rendered.
func withUnrendered(failures rehearsal.Failures, after *preflight.Folder) rehearsal.Failures {
	var unrendered rehearsal.Failures
	for _, item := range after.Items {
		if why := after.WhyUnknown(item); why != "" && !item.Unreached() && !item.PartlyBuilt() {
			unrendered = append(unrendered, rehearsal.Failure{Addon: item.Object.Ref(), Message: "could not be rendered: " + why})
		}
	}
	return slices.Insert(failures, failures.New(), unrendered...)
}

func onlyInBase(base, own rehearsal.Failures, export *source.Export) (errs []string) {
	asInGit := strings.NewReplacer(export.Root+string(filepath.Separator), export.Name+":")
	for _, failure := range base {
		if !own.Has(failure) {
			errs = append(errs, asInGit.Replace(failure.String()))
		}
	}
	return errs
}
