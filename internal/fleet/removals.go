package fleet

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// CheckRemovals judges a folder's files by the record of the stored Rollout, and gives wanted the next record.
func (s Store) CheckRemovals(ctx context.Context, wanted *keelsonv1.Rollout, folder *Folder, contents manifest.Contents) (manifest.Problems, error) {
	stored, err := s.Get(ctx, wanted.Name)
	if errors.Is(err, ErrNoRollout) {
		stored = &keelsonv1.Rollout{}
	} else if err != nil {
		return nil, err
	}
	record, err := manifest.ReadRecord(stored.Annotations)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Ref(wanted.Name), err)
	}
	verdict, prune := record.Judge(contents), wanted.Spec.Template.Prune
	missing := len(object.Without(s.delivered(ctx, stored), folder.refs())) > 0
	metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, manifest.RecordAnnotation, verdict.Next(missing && !prune).String())
	if missing && prune {
		return append(verdict.Broken, verdict.Unexplained...), nil
	}
	return verdict.Broken, nil
}

// Pruned lists the objects of earlier revisions that a Rollout would delete from its clusters, as its folder names them.
func (s Store) Pruned(ctx context.Context, wanted *keelsonv1.Rollout, folder *Folder) ([]object.Ref, error) {
	stored, err := s.Get(ctx, wanted.Name)
	if errors.Is(err, ErrNoRollout) || !wanted.Spec.Template.Prune {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return object.Without(object.Union(s.delivered(ctx, stored)), folder.refs()), nil
}

// delivered lists the objects that the clusters may have: those of each revision back to the last
// one that pruned everywhere.
func (s Store) delivered(ctx context.Context, stored *keelsonv1.Rollout) (refs []object.Ref) {
	add := func(template keelsonv1.RolloutTemplate) {
		revision := &keelsonv1.Rollout{ObjectMeta: stored.ObjectMeta, Spec: keelsonv1.RolloutSpec{Template: template}}
		// Applying again is the cure for content that is gone, so that must not stop it.
		if folder, err := ReadFolder(ctx, s.Hub, revision); err == nil {
			refs = append(refs, folder.refs()...)
		}
	}
	if stored.Spec.Template.Content != "" {
		add(stored.Spec.Template)
	}
	for _, revision := range stored.Status.History {
		add(revision.Template)
		if revision.Template.Prune {
			break
		}
	}
	return refs
}

func (f *Folder) refs() []object.Ref {
	refs := make([]object.Ref, len(f.Objects))
	for i, o := range f.Objects {
		refs[i] = object.RefOf(o.Unstructured)
	}
	return refs
}
