package release

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/object"
)

// madeRevision reports whether another program's revision, which has the rendering's chart name and values, needs
// no upgrade. A name and a version do not tell what is in a local chart, so the stored chart is compared. Helm
// stores no subcharts and no post-renderer; for those the objects are.
func (r *Rendering) madeRevision(ctx context.Context, record *Record, stored *releasev1.Release) (bool, error) {
	spec := r.spec
	if record.ChartVersion != r.Chart.Version { // The installed version is in the range, and is no longer published.
		return spec.PostRender == nil || spec.vouchedFor(), nil
	}
	chart, err := r.Chart.Load()
	if err != nil || stored.Chart == nil {
		return false, err
	}
	if !maps.Equal(filesByName(chart.Files, "crds/"), filesByName(stored.Chart.Files, "crds/")) {
		return false, nil
	}
	sameTemplates := maps.Equal(filesByName(chart.Templates, ""), filesByName(stored.Chart.Templates, ""))
	sameRest := hasSameData(chart, stored.Chart)
	if len(chart.Dependencies()) > 0 || hasSubcharts(stored) {
		sameRest = spec.Chart.Accepts != nil || spec.vouchedFor() // A published version is taken at its word.
	}
	if sameTemplates && sameRest && record.Inherited && (spec.PostRender == nil || spec.vouchedFor()) {
		return true, nil
	}
	if r.Err != nil {
		return false, nil //nolint:nilerr // Render goes on to the upgrade, which may have no such error.
	}
	contents, err := parseContents(stored.Manifest, stored.Hooks, spec.Namespace, r.target.APIs.With(r.created))
	if err != nil {
		return false, err
	}
	if spec.PostRender != nil {
		contents = withLabelsOf(contents, r.Contents, spec.PostRender.CRDLabels)
	}
	rendered := manifestsOf(r.Contents)
	varied := rendered
	if sameTemplates {
		if objects, err := r.renderElsewhere(ctx, r.target.upgrades); err == nil {
			varied = manifestsOf(Contents{Objects: objects})
		}
	}
	return agree(manifestsOf(contents), rendered, varied), nil
}

// withLabelsOf gives stored objects and hooks those of the labels that they lack, and that their rendered selves have.
func withLabelsOf(stored, rendered Contents, origin map[string]string) Contents {
	next := baselineOf(rendered.all())
	label := func(objects []*object.Object) (labelled []*object.Object) {
		for _, o := range objects {
			if twin := next.Of(o.Ref()); twin != nil && labels.SelectorFromValidatedSet(origin).Matches(labels.Set(twin.Labels)) {
				u := o.ToUnstructured()
				u.SetLabels(labels.Merge(origin, o.Labels))
				o = object.FromUnstructured(u)
			}
			labelled = append(labelled, o)
		}
		return labelled
	}
	return Contents{Objects: label(stored.Objects), Hooks: label(stored.Hooks)}
}

// vouchedFor reports whether the API's original controller has said that it made the release from this spec.
func (s *Spec) vouchedFor() bool { return s.PostRender != nil && s.PostRender.Applied }

func hasSameData(a, b *chartv2.Chart) bool {
	return a.AppVersion() == b.AppVersion() && digestValues(a.Values) == digestValues(b.Values) && maps.Equal(filesByName(a.Files, ""), filesByName(b.Files, ""))
}

func filesByName(files []*common.File, prefix string) map[string]string {
	byName := map[string]string{}
	for _, file := range files {
		if strings.HasPrefix(file.Name, prefix) {
			byName[file.Name] = string(file.Data)
		}
	}
	return byName
}

// manifestsOf returns objects and hooks as one document. Tests are left out, since their names are often random.
func manifestsOf(contents Contents) map[string]any {
	manifests := map[string]any{}
	for _, o := range slices.Concat(contents.Objects, contents.Hooks) {
		if !slices.Equal(eventsOf(o), []string{releasev1.HookTest.String()}) {
			manifests[o.Ref().ID()] = o.ToUnstructured().Object
		}
	}
	return manifests
}

// agree reports whether a stored value is the rendered one, wherever a varied rendering has that too.
func agree(stored, rendered, varied any) bool {
	switch rendered := rendered.(type) {
	case map[string]any:
		if variedMap, isMap := varied.(map[string]any); isMap {
			storedMap, found := stored.(map[string]any)
			// Keys that vary themselves, such as an object's random name, have any other name in what is stored.
			keysVary := !slices.Equal(slices.Sorted(maps.Keys(rendered)), slices.Sorted(maps.Keys(variedMap)))
			for key, value := range storedMap { // Helm 3 prints the nulls of a chart's defaults, and Helm 4 drops them.
				if _, renders := rendered[key]; !renders && !keysVary && value != nil {
					return false
				}
			}
			for key, value := range rendered {
				found = found && agree(storedMap[key], value, variedMap[key])
			}
			return found
		}
	case []any:
		if variedList, isList := varied.([]any); isList && len(variedList) == len(rendered) {
			storedList, _ := stored.([]any)
			same := len(storedList) == len(rendered)
			for i := 0; same && i < len(rendered); i++ {
				same = agree(storedList[i], rendered[i], variedList[i])
			}
			return same
		}
	}
	return !reflect.DeepEqual(rendered, varied) || reflect.DeepEqual(stored, rendered)
}

func eventsOf(hook *object.Object) []string {
	return strings.Fields(strings.ReplaceAll(strings.ToLower(hook.Annotations[releasev1.HookAnnotation]), ",", " "))
}
