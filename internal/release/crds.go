package release

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// AnnotationCRDOf on an object of a crds folder names the release that updates it. Unlike a release's marks, it
// makes the object no part of the release: nothing ever deletes it.
const AnnotationCRDOf = "keelson.dev/crd-of"

// mayCreate returns the definitions of a crds folder that an action under this policy may bring to the cluster.
func (p CRDPolicy) mayCreate(folder []object.Definition, target Target) []object.Definition {
	updates := p == ReplaceCRDs || (p == UpdateOwnCRDs && target.upgrades > 0)
	return slices.DeleteFunc(slices.Clone(folder), func(definition object.Definition) bool {
		return p == SkipCRDs || (!updates && target.APIs.Serves(definition.Kind.WithVersion("")))
	})
}

// CRDFolder decides what one action does with the objects of its chart's crds folder.
type CRDFolder struct {
	spec   *Spec
	policy CRDPolicy
	record *Record
	// shipped returns the crds folders of the stored revisions, less those of their subcharts.
	shipped func() []*object.Object
}

// NewCRDFolder is for an action with this policy on record, which is nil if there is no release.
func NewCRDFolder(ctx context.Context, c *cluster.Cluster, spec *Spec, policy CRDPolicy, record *Record) CRDFolder {
	return CRDFolder{spec: spec, policy: policy, record: record, shipped: sync.OnceValue(func() (all []*object.Object) {
		history, _ := newStore(ctx, c, spec.Identity).revisions(spec.Name) // Without them, less is updated.
		for _, stored := range history {
			if stored.Chart != nil {
				crds, _ := crdsOf(stored.Chart, spec.Namespace, c.APIs())
				all = append(all, crds...)
			}
		}
		return all
	})}
}

func (f CRDFolder) mark() string { return f.spec.Namespace + "/" + f.spec.Name }

// Manifest returns an object of the folder as it is written.
func (f CRDFolder) Manifest(crd *object.Object) *unstructured.Unstructured {
	u := crd.ToUnstructured()
	if post := f.spec.PostRender; post != nil && len(post.CRDLabels) > 0 {
		u.SetLabels(labels.Merge(u.GetLabels(), post.CRDLabels))
	}
	if f.policy == UpdateOwnCRDs {
		u.SetAnnotations(labels.Merge(u.GetAnnotations(), labels.Set{AnnotationCRDOf: f.mark()}))
	}
	return u
}

// WhyLeft says why an object that exists is not updated, or returns "" if it is. sharedWith is another add-on that
// defines the same kind, if there is one.
func (f CRDFolder) WhyLeft(manifest, live *unstructured.Unstructured, sharedWith object.Ref) string {
	mark, owner := live.GetAnnotations()[AnnotationCRDOf], f.spec.Owner()
	switch {
	case f.policy == SkipCRDs, f.policy == CreateCRDs && !apply.IsPlaceholder(live):
		return "of the release's CRD policy"
	case f.policy == ReplaceCRDs, apply.IsPlaceholder(live):
		return ""
	case f.record.Uninstalled() || (!f.record.EverDeployed && mark != f.mark()):
		return "it existed before the release"
	case sharedWith != (object.Ref{}):
		return sharedWith.String() + " has it too"
	case apply.OwnerOf(live) != "" && !owner.Owns(live):
		return apply.OwnerOf(live) + " has it"
	}
	if installer := apply.OtherInstaller(live, owner.Manager, AnnotationCRDOf); installer != "" {
		return installer + " has written it"
	}
	switch {
	case mark == f.mark():
		return ""
	case mark == "" && f.record.Note.MarksCRDs && !owner.Owns(live):
		return "it existed before the release"
	case apply.Extends(manifest, live, owner.Manager):
		return ""
	}
	// Helm has made it, for this release or for another.
	for _, earlier := range f.shipped() {
		if earlier.Ref() == object.RefOf(live) && !apply.CRDDiffers(earlier.ToUnstructured(), live, owner.Manager) {
			return ""
		}
	}
	return "it has content from no chart of this release, and may belong to another release"
}

// LeftAsItIs tells of a CRD that is not updated, with the reason from WhyLeft.
func LeftAsItIs(ref object.Ref, why string) string {
	return fmt.Sprintf("%s differs from the chart's, and is left as it is because %s", ref, why)
}

func summarizeLeft(messages []string) string {
	switch len(messages) {
	case 0:
		return ""
	case 1:
		return messages[0]
	}
	return fmt.Sprintf("%s (and %d more)", slices.Min(messages), len(messages)-1)
}

// applyCRDs checks the whole crds folder before it writes any of it.
func (s *session) applyCRDs() error {
	if s.options.CRDs == SkipCRDs {
		return nil
	}
	folder := NewCRDFolder(s.ctx, s.Cluster, s.Spec, s.options.CRDs, s.Record)
	existing := map[object.Ref]*unstructured.Unstructured{}
	left := map[object.Ref]bool{}
	err := inParallel(s.Rendering.CRDs, func(crd *object.Object) error {
		ref, manifest := crd.Ref(), folder.Manifest(crd)
		_, leave := s.Pruner.Claimant(ref) // That add-on makes it.
		live, err := s.Cluster.Fetch(s.ctx, ref, "")
		var warning string
		if live != nil && !leave {
			definition, _ := crd.Definition()
			why := folder.WhyLeft(manifest, live, s.SharedKinds[definition.Kind])
			leave = why != ""
			if !leave {
				err = s.applier.CheckUpdate(s.ctx, manifest)
			} else if folder.policy == UpdateOwnCRDs && apply.CRDDiffers(manifest, live, s.applier.Owner.Manager) {
				warning = LeftAsItIs(ref, why)
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		existing[ref], left[ref] = live, leave
		if warning != "" {
			s.leftCRDs = append(s.leftCRDs, warning)
		}
		return err
	})
	if err != nil {
		return err
	}
	written := slices.DeleteFunc(slices.Clone(s.Rendering.CRDs), func(crd *object.Object) bool { return left[crd.Ref()] })
	if err := byKind(written, func(crd *object.Object) error {
		live := existing[crd.Ref()]
		after, err := s.applier.WriteCRD(s.ctx, folder.Manifest(crd), live, apply.Options{})
		if definition, isCRD := crd.Definition(); isCRD && err == nil && live != nil && after.GetGeneration() != live.GetGeneration() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.updatedKinds = append(s.updatedKinds, definition.Kind)
		}
		return err
	}); err != nil {
		return err
	}
	return s.awaitKinds(object.Definitions(written))
}
