package outdated

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	kubeversion "k8s.io/apimachinery/pkg/version"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/schema"
)

// Target is a version of Kubernetes.
type Target struct{ version *utilversion.Version }

// ParseTarget reads a version such as 1.36 or v1.36.2.
func ParseTarget(text string) (*Target, error) {
	parsed, err := utilversion.ParseGeneric(text)
	if err != nil || parsed.Major() != 1 {
		return nil, fmt.Errorf("%q is not a version such as %s", text, preflight.DefaultKubeVersion)
	}
	return &Target{parsed}, nil
}

func (t *Target) String() string { return fmt.Sprintf("v1.%d.%d", t.minor(), t.version.Patch()) }

func (t *Target) minor() int { return int(t.version.Minor()) }

// BeyondKnown reports whether the version is later than the one whose APIs Keelson knows.
func (t *Target) BeyondKnown() bool {
	return t.version.Minor() > utilversion.MustParseGeneric(preflight.DefaultKubeVersion).Minor()
}

// Refusal is one reason why a version of Kubernetes would refuse an add-on, or an object that is applied directly.
type Refusal struct {
	object.Ref
	Reason string `json:"reason"`
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
}

func (t *Target) check(ctx context.Context, folder *preflight.Folder, live bool) (refusals []Refusal, unchecked []preflight.Unrendered) {
	folder.RenderFor(ctx, kubeversion.Info{GitVersion: t.String(), Major: "1", Minor: strconv.Itoa(t.minor())}, t.minor())
	for _, item := range folder.Surveyed() {
		reasons, unknown := t.checkItem(ctx, folder, item, live)
		subject, at := item.Object.Ref(), item.At("apiVersion")
		if item.Frontend == nil && item.Parent != nil {
			subject = item.Parent.Object.Ref()
		}
		for _, reason := range slices.Compact(reasons) {
			refusals = append(refusals, Refusal{subject, folder.Redact(item, reason), at.File, at.Line})
		}
		if unknown != "" {
			unchecked = append(unchecked, preflight.Unrendered{Addon: item.Object.Ref().String(), Reason: unknown})
		}
	}
	slices.SortStableFunc(refusals, func(a, b Refusal) int { return object.Compare(a.Ref, b.Ref) })
	return refusals, unchecked
}

// checkItem returns why the item would be refused, and why it could not be checked in full.
func (t *Target) checkItem(ctx context.Context, folder *preflight.Folder, item *preflight.Item, live bool) (reasons []string, unknown string) {
	objects, unknown := []*object.Object{item.Object}, folder.WhyUnknown(item)
	switch rendering, set := item.Rendering, item.Unit.Objects(); {
	case rendering != nil:
		objects = rendering.Everything()
		unmet, _ := rendering.Chart.UnmetRequirements(item.Unit.Release().Values, t.String()) // The rendering has the same error.
		for _, requirement := range unmet {
			what := "subchart"
			if !requirement.Subchart {
				what, unknown = "chart", "" // That is why it did not render.
			}
			reasons = append(reasons, fmt.Sprintf("%s %s %s requires Kubernetes %s", what, requirement.Chart, requirement.Version, requirement.KubeVersion))
		}
	case live && set != nil && unknown == "" && item.Unit.Ignored == "":
		var err error
		if objects, err = set.Load(ctx); err != nil {
			unknown = folder.Redact(item, err.Error())
		}
	}
	for _, o := range objects {
		if why := schema.WhyNotServed(o.GroupVersionKind(), t.minor()); why != "" {
			reasons = append(reasons, fmt.Sprintf("%s %s: %s", o.Ref().Kind, o.Name, why))
		}
	}
	return reasons, unknown
}
