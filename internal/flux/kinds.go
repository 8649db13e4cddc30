package flux

import (
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// SourceKind describes one kind of Flux's source API.
type SourceKind struct {
	Kind string
	// Unserved marks a kind for which Keelson has no controller. Nothing else is set then.
	Unserved bool
	// FailureReason is the reason of the Ready condition after a fetch that failed.
	FailureReason string
	// Files says that the artifact is a tree of files, and Remote that it is polled from a server.
	Files, Remote bool
	// Git says that the files are those of a whole Git repository, which a checkout has too.
	Git bool
	// PlaceholderSpec, if set, lets a local folder stand in for a source. It returns a valid spec, which
	// leads to no server, for a source that no file defines.
	PlaceholderSpec func(name string) map[string]any
	// UnusedInBeta lists the fields of the beta versions' spec that have no effect in Flux.
	UnusedInBeta []string
}

// sourceKinds is the one list of source kinds. Package fluxsource fetches each served one in a file of its own.
var sourceKinds = SourceKinds{
	{
		Kind: sourcev1.GitRepositoryKind, FailureReason: sourcev1.GitOperationFailedReason, Files: true, Remote: true, Git: true,
		PlaceholderSpec: placeholderURL("https"), UnusedInBeta: []string{"accessFrom", "gitImplementation"},
	},
	{Kind: sourcev1.OCIRepositoryKind, FailureReason: sourcev1.OCIPullFailedReason, Files: true, Remote: true, PlaceholderSpec: placeholderURL("oci")},
	{Kind: sourcev1.HelmChartKind, FailureReason: "ChartPullError", Files: true, UnusedInBeta: []string{"accessFrom"}},
	{Kind: sourcev1.HelmRepositoryKind, FailureReason: sourcev1.IndexationFailedReason, Remote: true},
	{Kind: sourcev1.BucketKind, Unserved: true},
}

func placeholderURL(scheme string) func(string) map[string]any {
	return func(name string) map[string]any {
		return map[string]any{"url": scheme + "://local.invalid/" + name, "interval": "1h"}
	}
}

// GroupVersionKind names the kind in the version that is served.
func (k SourceKind) GroupVersionKind() schema.GroupVersionKind {
	return sourcev1.GroupVersion.WithKind(k.Kind)
}

// GroupKind names the kind.
func (k SourceKind) GroupKind() schema.GroupKind { return k.GroupVersionKind().GroupKind() }

// TakesFolder reports whether a local folder can stand in for a source of the kind.
func (k SourceKind) TakesFolder() bool { return k.PlaceholderSpec != nil }

// SourceKindOf returns the description of a served kind of source. For any other kind it is the zero value.
func SourceKindOf(kind schema.GroupKind) (_ SourceKind, served bool) {
	for _, each := range sourceKinds {
		if each.GroupKind() == kind && !each.Unserved {
			return each, true
		}
	}
	return SourceKind{}, false
}

// SourceKinds is a selection of the kinds.
type SourceKinds []SourceKind

// ServedSourceKinds lists the kinds that Keelson fetches.
func ServedSourceKinds() SourceKinds {
	return sourceKinds.Where(func(k SourceKind) bool { return !k.Unserved })
}

// UnservedSourceKinds lists the kinds that only Flux's source-controller fetches.
func UnservedSourceKinds() SourceKinds {
	return sourceKinds.Where(func(k SourceKind) bool { return k.Unserved })
}

// Where returns the kinds that keep picks.
func (kinds SourceKinds) Where(keep func(SourceKind) bool) SourceKinds {
	return slices.DeleteFunc(slices.Clone(kinds), func(k SourceKind) bool { return !keep(k) })
}

// GroupKinds names the kinds.
func (kinds SourceKinds) GroupKinds() []schema.GroupKind {
	names := make([]schema.GroupKind, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.GroupKind()
	}
	return names
}

// String lists the kinds as alternatives, such as "GitRepository or OCIRepository".
func (kinds SourceKinds) String() string {
	var text strings.Builder
	for i, kind := range kinds {
		switch {
		case i == 0:
		case i == len(kinds)-1:
			text.WriteString(" or ")
		default:
			text.WriteString(", ")
		}
		text.WriteString(kind.Kind)
	}
	return text.String()
}
