// Package release runs Helm in-process: it reads what a release is, chooses the next step, and
// takes it. Helm's own types stay inside this package.
package release

import (
	"cmp"
	"context"
	"time"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// DefaultTimeout is Helm's own limit on each hook and each wait.
const DefaultTimeout = 5 * time.Minute

// Identity says where a release is.
type Identity struct {
	Name      string
	Namespace string
	// StorageNamespace defaults to Namespace.
	StorageNamespace string
	// InConfigMaps stores the release in ConfigMaps and not in Secrets.
	InConfigMaps bool
	// Manager is the field manager, "helm" by default.
	Manager string

	// archive names the one record of a release that archiveReplaced has set aside.
	archive string
}

// Storage returns the namespace of the release's records.
func (i Identity) Storage() string { return cmp.Or(i.StorageNamespace, i.Namespace) }

// Ref names the release as if it were an object, so that add-ons can claim it like one.
func (i Identity) Ref() object.Ref {
	return object.Ref{Group: "helm.sh", Kind: "Helm release", Namespace: i.Storage(), Name: i.Name}
}

// Owner returns the marks of the release's objects.
func (i Identity) Owner() apply.Owner {
	return apply.ReleaseOwner(i.Namespace, i.Name, cmp.Or(i.Manager, helmManager))
}

// Spec is the release that an add-on asks for.
type Spec struct {
	Identity
	Chart  Chart
	Values map[string]any
	// ClearValues, if set, is Values with something else wherever a value came from a secret.
	ClearValues map[string]any
	// Watched, if set, is the part of Values whose changes call for an upgrade.
	Watched map[string]any
	// CarriedValues says that the API's original let Helm keep the old values when none were asked for.
	CarriedValues bool
	// PostRender, if set, changes the rendered objects.
	PostRender *PostRender
	// ClearPostRender is set if PostRender holds a secret, and is the same change without it.
	ClearPostRender *PostRender
	// Adjust, if set, comes after PostRender.
	Adjust *Adjust
	// Labels go on the release's records.
	Labels          map[string]string
	CreateNamespace bool
	// MaxHistory is the number of revisions kept; zero keeps all.
	MaxHistory int

	Install, Upgrade, Rollback, Uninstall Options
	// Test, if set, runs the chart's tests once for each revision.
	Test *Test

	// Recorded is the release that the add-on's status says it has installed, if any.
	Recorded *Identity
	// OriginLabel, if set, is one of Labels that the API's original controller puts on its records too. A release
	// that has it was installed for an add-on of this API.
	OriginLabel string
	OtherChart  OtherChartPolicy

	// AllowDataLoss lets a failure policy uninstall a release that has been deployed.
	AllowDataLoss bool

	// RollbackTo, if set, is the stored revision that is asked for in place of the chart and the values.
	RollbackTo int

	// Retry starts the count of failures afresh whenever it changes.
	Retry string
	// Force asks for an upgrade whenever it changes to something other than "".
	Force string
}

// OtherChartPolicy says whether a deployed release may be upgraded to a chart of another name.
type OtherChartPolicy int

// No release may, one that the add-on installed or adopted may, or any may.
const (
	RefuseOtherChart OtherChartPolicy = iota
	ReplaceOwnChart
	ReplaceAnyChart
)

// Chart says where a chart comes from without fetching it.
type Chart struct {
	// Source identifies the chart as the user asked for it. While it and the values stay the same,
	// nothing is fetched and a version range is not resolved again.
	Source string
	// Origin, if set, says in events where the chart came from.
	Origin string
	// Fetch gets the chart. A version, if given, is one that Accepts took.
	Fetch func(ctx context.Context, version string) (*source.Chart, error)
	// Accepts reports whether an installed version may stay. If nil, only the fetched one may.
	Accepts func(version string) bool
}

// PostRender changes a YAML stream of rendered objects.
type PostRender struct {
	// Digest identifies the change.
	Digest string
	Run    func(manifests []byte) ([]byte, error)
	// Hooks passes hooks through it as well.
	Hooks bool
	// CRDLabels go on the objects of the crds folder, which do not pass through Run. Run puts them on all others,
	// but a release that lacks them is adopted all the same.
	CRDLabels map[string]string
	// Applied vouches that a release made by another controller went through the same change.
	Applied bool
}

// Method is how objects are written.
type Method int

// Auto is server-side for a new release, and otherwise the method of the last revision.
const (
	Auto Method = iota
	ServerSide
	ClientSide
)

// CRDPolicy says what happens to a chart's crds folder.
type CRDPolicy int

// All but SkipCRDs create those that are missing. UpdateOwnCRDs also has an upgrade update the release's own, and
// ReplaceCRDs has any action update those of other tools too.
const (
	UpdateOwnCRDs CRDPolicy = iota
	ReplaceCRDs
	CreateCRDs
	SkipCRDs
)

// Options are the flags of one Helm action. Each action reads those that Helm has for it.
type Options struct {
	// Timeout defaults to DefaultTimeout.
	Timeout time.Duration
	// Wait makes readiness part of the action, so that unreadiness fails it.
	Wait, WaitForJobs bool
	// LegacyWait waits only for the kinds that Helm 3 did.
	LegacyWait           bool
	DisableHooks         bool
	SkipSchemaValidation bool
	TakeOwnership        bool
	Method               Method
	ForceConflicts       bool
	ForceReplace         bool
	CleanupOnFail        bool
	ReuseValues          bool
	KeepHistory          bool
	// SkipDeletionWait ends an uninstall while its objects are still being deleted.
	SkipDeletionWait bool
	// Propagation is "background", "foreground" or "orphan".
	Propagation string
	CRDs        CRDPolicy
	OnFailure   Policy
}

func (o Options) timeout() time.Duration { return cmp.Or(o.Timeout, DefaultTimeout) }

// Test says how a chart's tests run.
type Test struct {
	Timeout          time.Duration
	Include, Exclude []string
	// Inherited is the result that another controller recorded for the revision that it left.
	Inherited string
}

// inputs identifies what, besides the chart and the cluster, decides the rendered objects.
func (s *Spec) inputs() string {
	postRender := ""
	if s.PostRender != nil {
		postRender = s.PostRender.Digest
	}
	if s.Watched != nil {
		return object.Digest(digestValues(s.Watched), postRender)
	}
	return object.Digest(digestValues(s.Values), postRender)
}

// Request identifies what the add-on asks for.
func (s *Spec) Request() string { return object.Digest(s.Chart.Source, s.inputs()) }

func digestValues(values map[string]any) string {
	if len(values) == 0 {
		return ""
	}
	return object.Digest(values)
}

// SchemaWarnings says what the chart's schemas leave unchecked, unless no values are checked anyway.
func (s *Spec) SchemaWarnings(chart *source.Chart) []string {
	if s.Install.SkipSchemaValidation && s.Upgrade.SkipSchemaValidation {
		return nil
	}
	return chart.Warnings
}
