// Package helmchart serves HelmChart and HelmChartConfig, the API of k3s's helm-controller.
package helmchart

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/source"
)

const (
	// assignedName in the managed-by annotation gives a chart to Keelson, even beside k3s.
	assignedName = "keelson"

	defaultBackOffLimit = 1000
	keptRevisions       = 10

	reasonUnsupportedVersion = "UnsupportedVersion"
)

var configKind = helmv1.SchemeGroupVersion.WithKind(helmv1.HelmChartConfigKind)

// Options are the settings of the front end.
type Options struct {
	// ControllerName is written in the managed-by annotation. Charts with another name are left to
	// that controller. It defaults to the name that k3s uses.
	ControllerName string
	// Namespace, if set, is the only one whose charts are served.
	Namespace string
	Jobs      JobOptions
	Lockdown  addon.Lockdown
}

// Frontend translates HelmCharts.
type Frontend struct {
	options Options
	charts  *charts
}

// New returns the front end.
func New(fetcher *source.Fetcher, options Options) *Frontend {
	options.ControllerName = cmp.Or(options.ControllerName, helmv1.ManagedByK3s)
	options.Jobs.setDefaults()
	return &Frontend{options: options, charts: newCharts(fetcher)}
}

// API implements addon.Frontend.
func (f *Frontend) API() addon.API {
	return addon.API{
		Name: "helmchart", Kind: helmv1.SchemeGroupVersion.WithKind(helmv1.HelmChartKind),
		Companions: []schema.GroupVersionKind{configKind},
		Finalizer:  helmv1.Finalizer, EventSource: f.options.ControllerName,
		Original: addon.Original{
			Name: "helm-controller", Namespaces: []string{"kube-system"},
			Leases: []string{f.options.ControllerName + "-lock"}, Images: []string{"rancher/helm-controller", "k3s-io/helm-controller"},
			Embedded: embedsController,
		},
	}
}

// embedsController reads the arguments that k3s and RKE2 servers publish on their nodes.
func embedsController(node *object.Object) bool {
	arguments := cmp.Or(node.Annotations["k3s.io/node-args"], node.Annotations["rke2.io/node-args"])
	switchedOff := strings.Contains(arguments, `"--disable-helm-controller`) && !strings.Contains(arguments, `"--disable-helm-controller","false"`)
	return strings.Contains(arguments, `"server"`) && !switchedOff
}

// Build implements addon.Frontend.
func (f *Frontend) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	chart, malformed := decode(o)
	if chart == nil {
		return nil, malformed
	}
	chart.Spec.ServiceAccountName = f.options.Lockdown.ServiceAccount(o.Ref(), chart.Spec.ServiceAccountName).Name
	unit := f.unitOf(chart)
	jobs := &jobs{options: f.options.Jobs, lockdown: f.options.Lockdown, chart: chart, env: env}
	unit.Release().Jobs = jobs.executor(unit)
	// The objects of Jobs, which hold wide rights, are removed before a chart is let go.
	hasJobs := chart.Annotations[addon.AnnotationJobMode] != ""
	if unit.Ignored != "" {
		if hasJobs {
			unit.Ignored, unit.Release().Jobs.Wanted = "", false
			return unit, fault.Waitf("waits for its Job to be removed")
		}
		if unit.Advice[addon.ReasonIgnored] != "" {
			_ = f.complete(ctx, chart, unit, jobs) // What cannot be read counts as a change that is waiting.
		}
		return unit, nil
	}
	if version := chart.Spec.HelmVersion; version != "" && version != "v3" {
		unit.Release().Jobs.Wanted = false
		if !hasJobs {
			unit.Orphan = "its helmVersion is not supported"
		}
		err := fault.Stallf("helmVersion %q is not supported; remove the field", version)
		return unit, fault.AtField(fault.WithReason(reasonUnsupportedVersion, err), "spec", "helmVersion")
	}
	if err := readAccount(ctx, env, unit, hasJobs); err != nil || malformed != nil {
		return unit, cmp.Or(malformed, err)
	}
	return unit, f.complete(ctx, chart, unit, jobs)
}

// complete reads the chart's other inputs into its unit.
func (f *Frontend) complete(ctx context.Context, chart *helmv1.HelmChart, unit *addon.Unit, jobs *jobs) error {
	var config helmv1.HelmChartConfig
	env := jobs.env
	stored, err := env.Get(ctx, object.NewRef(configKind.GroupKind(), chart.Namespace, chart.Name))
	if stored != nil {
		err = fault.Stall(stored.Decode(&config))
	}
	if err != nil {
		return err
	}
	jobs.config = config.Spec
	configure(unit, &chart.Spec, &config.Spec)

	in := &inputs{ctx: ctx, env: env, namespace: chart.Namespace, unit: unit}
	unit.Release().Chart = f.charts.locate(in, chart)
	unit.Release().Values, unit.Release().Watched = mergeValues(in, chart, &config)
	unit.Release().Labels = map[string]string{helmv1.LabelConfigHash: hashLabel(unit.Release().Request())}
	if unit.Release().Jobs.Wanted {
		in.note(jobs.check(), "metadata", "name")
	} else {
		// A Job is not told of the annotation.
		unit.Release().CarriedValues = chart.Annotations[keelsonv1.AnnotationResetValues] != "true"
		unit.Advice[addon.ReasonCarriedValues] += ", or to drop them annotate it with " + keelsonv1.AnnotationResetValues + "=true"
	}
	if len(in.lackingValues) > 0 {
		// Copying the release's values would expose the secret ones, and resetting them would drop those.
		unit.Advice[addon.ReasonCarriedValues] = "supply the values of " + in.lackingValues[0].String() + ", which the HelmChart names"
	}
	return in.err()
}

// decode returns the chart also when its timeout is malformed, which the schema lets through, so that
// it can still be reported on and uninstalled.
func decode(o *object.Object) (*helmv1.HelmChart, error) {
	chart := new(helmv1.HelmChart)
	if o.Decode(chart) == nil {
		return chart, nil
	}
	u := o.ToUnstructured()
	text, _, _ := unstructured.NestedString(u.Object, "spec", "timeout")
	unstructured.RemoveNestedField(u.Object, "spec", "timeout")
	chart = new(helmv1.HelmChart)
	if err := object.FromUnstructured(u).Decode(chart); err != nil {
		return nil, fault.Stall(err)
	}
	return chart, fault.AtField(fault.Stallf("spec.timeout: %q is not a duration such as 30s or 5m", text), "spec", "timeout")
}

// hashLabel shortens a digest to the 63 digits with which k3s labels a revision.
func hashLabel(digest string) string { return strings.ToUpper(digest[len("sha256:"):][:63]) }

// unitOf fills in what the chart's own fields say.
func (f *Frontend) unitOf(chart *helmv1.HelmChart) *addon.Unit {
	spec := &chart.Spec
	unit := &addon.Unit{
		Content: &addon.Release{Spec: &release.Spec{
			Identity: release.Identity{
				Name: chart.Name, Namespace: cmp.Or(spec.TargetNamespace, chart.Namespace), InConfigMaps: spec.Driver == helmv1.HelmDriverConfigMap,
			},
			CreateNamespace: spec.CreateNamespace, CarriedValues: true, MaxHistory: keptRevisions, OriginLabel: helmv1.LabelConfigHash,
			Retry: chart.Annotations[keelsonv1.AnnotationRetry], AllowDataLoss: allowsDataLoss(chart),
		}},
		Advice: map[string]string{
			release.ReasonConflict:     "to take ownership of those fields, set forceConflicts: true",
			release.ReasonNotOwned:     "to adopt it, set takeOwnership: true and forceConflicts: true",
			release.ReasonImmutable:    "to recreate the object, delete it and run: keelson retry " + chart.Name,
			release.ReasonOtherRelease: "to replace it, set takeOwnership: true",
			addon.ReasonDenied:         "bind the service account to a role that can manage the release's objects and Secrets",
			addon.ReasonCarriedValues:  "add them to the HelmChart from: helm get values " + chart.Name + " --namespace " + cmp.Or(spec.TargetNamespace, chart.Namespace),
			addon.ReasonNamespace:      "create it, or set createNamespace: true",
		},
	}
	_, unmanaged := chart.Annotations[helmv1.AnnotationUnmanaged]
	switch manager := chart.Annotations[helmv1.AnnotationManagedBy]; {
	case unmanaged:
		unit.Ignored = "it has the annotation " + helmv1.AnnotationUnmanaged
		if spec.Chart != "" || spec.ChartContent != "" {
			unit.Advice[addon.ReasonIgnored] = "to continue, remove the annotation " + helmv1.AnnotationUnmanaged
		}
	case spec.Chart == "" && spec.ChartContent == "":
		unit.Ignored = "it has neither chart nor chartContent"
		unit.Warnings = append(unit.Warnings, addon.Warning{Field: []string{"spec"}, Message: "it is ignored, because " + unit.Ignored})
	case f.options.Namespace != "" && chart.Namespace != f.options.Namespace:
		unit.ServedBy = "a controller for Namespace " + chart.Namespace
	case manager == "":
		unit.Annotations = map[string]string{helmv1.AnnotationManagedBy: f.options.ControllerName}
	case manager == assignedName:
		unit.ServedBy = addon.Keelson
	case manager != f.options.ControllerName:
		unit.ServedBy = "the controller " + manager
	}
	if spec.TakeOwnership {
		unit.Release().OtherChart = release.ReplaceAnyChart
	}
	if ranUnderK3s(chart) {
		unit.Release().Recorded = new(unit.Release().Identity)
	}
	if spec.Bootstrap {
		unit.Facts.Provides = []graph.Fact{graph.NetworkFact()}
	}
	if spec.ServiceAccountName != "" {
		unit.ServiceAccount = object.Ref{Kind: "ServiceAccount", Namespace: chart.Namespace, Name: spec.ServiceAccountName}
	}
	return unit
}

// ranUnderK3s reports whether the status is still the one that k3s wrote when it started the chart's Job.
func ranUnderK3s(chart *helmv1.HelmChart) bool {
	return chart.Status.JobName != "" &&
		!slices.ContainsFunc(chart.Status.Conditions, func(c helmv1.HelmChartCondition) bool { return c.Type == helmv1.HelmChartReady })
}

func allowsDataLoss(chart *helmv1.HelmChart) bool {
	return chart.Annotations[keelsonv1.AnnotationAllowDataLoss] == "true"
}

// overridden returns a chart's spec with its config's options, and with defaults for those.
func overridden(chart helmv1.HelmChartSpec, config *helmv1.HelmChartConfigSpec) *helmv1.HelmChartSpec {
	chart.FailurePolicy = cmp.Or(config.FailurePolicy, chart.FailurePolicy, helmv1.DefaultFailurePolicy)
	chart.ServerSide = cmp.Or(config.ServerSide, chart.ServerSide, helmv1.ServerSideAuto)
	chart.ForceConflicts = ptr.Deref(config.ForceConflicts, chart.ForceConflicts)
	return &chart
}

// configure sets the options of Helm's actions, some of which a config overrides.
func configure(unit *addon.Unit, chart *helmv1.HelmChartSpec, config *helmv1.HelmChartConfigSpec) {
	abort := chart.FailurePolicy == helmv1.FailurePolicyAbort
	chart = overridden(*chart, config)
	policy := chart.FailurePolicy
	if abort && policy != helmv1.FailurePolicyAbort {
		unit.Warnings = append(unit.Warnings, addon.Warning{
			Field: []string{"spec", "failurePolicy"}, Message: fmt.Sprintf("its HelmChartConfig overrides failurePolicy abort with %s", policy),
		})
	}
	options := release.Options{
		TakeOwnership:  chart.TakeOwnership,
		ForceConflicts: chart.ForceConflicts,
		Method: map[helmv1.ServerSide]release.Method{
			helmv1.ServerSideTrue: release.ServerSide, helmv1.ServerSideFalse: release.ClientSide,
		}[chart.ServerSide],
		OnFailure: release.Policy{
			Retries: int(ptr.Deref(chart.BackOffLimit, defaultBackOffLimit)),
			Remedy: map[helmv1.FailurePolicy]release.Remedy{
				helmv1.FailurePolicyReinstall: release.TryReinstall, helmv1.FailurePolicyAbort: release.Abort,
			}[policy],
		},
	}
	if chart.Timeout != nil {
		options.Timeout = chart.Timeout.Duration
	}
	unit.Release().Install, unit.Release().Upgrade, unit.Release().Rollback = options, options, options
}
