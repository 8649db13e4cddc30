package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// CheckExposed finds the Helm values, and the texts of charts in the folder, that stand in clear and end
// up in a Secret. It is for objects that ManifestWorks will carry, and changes none of them.
//
// Its error says that a chart could not be fetched, which another attempt may mend.
func CheckExposed(ctx context.Context, options Options, objects []manifest.Object) (manifest.Problems, error) {
	options.Cluster = nil
	for options.Offline = true; ; options.Offline = false {
		copies := slices.Clone(objects)
		for i := range copies {
			copies[i].Unstructured = copies[i].DeepCopy()
		}
		f, err := follow(ctx, options.OnlyFor(copies))
		if err != nil {
			return nil, err
		}
		f.Problems = nil // The ordinary check tells of those.
		var unfetched error
		for _, item := range f.Items {
			unfetched = errors.Join(unfetched, f.checkExposed(ctx, item))
		}
		if unfetched == nil || !options.Offline {
			return f.Problems, unfetched
		}
	}
}

func (f *Folder) checkExposed(ctx context.Context, item *Item) error {
	if item.Parent != nil || item.Unit == nil || item.Unit.Release() == nil {
		return nil
	}
	spec := item.Unit.Release()
	inline, _ := secret.Path{"spec", "chartContent"}.In(item.source.Object).(string)
	ownChart := inline != "" || item.Object.Annotations[keelsonv1.AnnotationContent] != ""
	if !ownChart && !spec.MayExpose() {
		return nil
	}
	unchecked := func(cause error) error {
		return fmt.Errorf("cannot tell whether its values end up in a Secret: %s; fix that, or move all its values: %s",
			fault.HideLogins(spec.Secrets().Redact(cause.Error())), fleet.AdviceForValues)
	}
	if spec.Chart.Fetch == nil {
		return fmt.Errorf("%s: %w", item.Object.Ref(), unchecked(cmp.Or(item.err, errNoChart)))
	}
	chart, err := spec.Chart.Fetch(ctx, "")
	if err != nil && !fault.IsStall(addon.SourceError(err)) {
		return fmt.Errorf("%s: %w", item.Object.Ref(), unchecked(err))
	}
	var exposures []release.Exposure
	if err == nil {
		exposures, err = spec.Exposures(ctx, chart, f.apis, ownChart)
	}
	if err != nil && ctx.Err() == nil {
		if ownChart {
			f.report(item, manifest.Error, fmt.Errorf("cannot tell whether the chart puts a hard-coded value into a Secret: %w; give the missing values an empty default in its values.yaml", err))
		} else {
			f.report(item, manifest.Error, unchecked(err))
		}
	}
	for _, exposure := range exposures {
		f.report(item, manifest.Error, describeExposure(exposure))
	}
	return ctx.Err()
}

var errNoChart = errors.New("its chart is not available")

func describeExposure(e release.Exposure) error {
	where := ""
	if e.Key != "" {
		where = fmt.Sprintf(" and ends up in key %s of %s", e.Key, e.Secret)
	}
	switch {
	case e.Chart == "":
		return fmt.Errorf("the value %s is not encrypted%s; %s", e.Value, where, fleet.AdviceForValues)
	case e.Value != "":
		return fmt.Errorf("the default of %s in chart %s is not encrypted%s; make it empty in values.yaml and give it as a value: %s", e.Value, e.Chart, where, fleet.AdviceForValues)
	}
	return fmt.Errorf("a hard-coded value in chart %s is not encrypted%s; have the template read it from a value: %s", e.Chart, where, fleet.AdviceForValues)
}
