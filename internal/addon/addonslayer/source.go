package addonslayer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

func (b *build) sourceOf(layer *kraan.AddonsLayer) object.Ref {
	source, kind := layer.Spec.Source, fluxapi.GitRepository
	if strings.HasPrefix(strings.ToLower(source.Kind), "ocirepositor") {
		kind = fluxapi.OCIRepository
	}
	return object.NewRef(kind.GroupKind(), cmp.Or(source.NameSpace, b.namespaceOf(layer)), source.Name)
}

// sourceStatus is what a stored source says of itself.
type sourceStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
	Artifact   fluxmeta.Artifact  `json:"artifact"`
}

func statusOfSource(source *object.Object) sourceStatus {
	var stored struct {
		Status sourceStatus `json:"status"`
	}
	if source != nil {
		_ = source.Decode(&stored) // A status of another shape says nothing.
	}
	return stored.Status
}

// trouble returns why the last attempt to fetch failed, or "".
func (s sourceStatus) trouble() string {
	if ready := meta.FindStatusCondition(s.Conditions, fluxmeta.ReadyCondition); ready != nil && ready.Status == metav1.ConditionFalse {
		return strings.TrimSuffix(ready.Message, ".")
	}
	return ""
}

func pending(source object.Ref, cause string) *verdict {
	return &verdict{kraan.PendingCondition, fmt.Sprintf("layer source: %s not ready, source state: %s.", source.Name, cause)}
}

// readSource fills the set from the layer's folder. A source that is out of reach goes on giving
// its last files, so that the objects are still looked after.
func (b *build) readSource(ctx context.Context) error {
	ref := b.sourceOf(b.layer)
	source, err := b.env.Get(ctx, ref)
	if err != nil {
		return err
	}
	if source == nil {
		b.stop = failed(fmt.Sprintf("its source %s does not exist", ref))
		return fault.AtField(fault.WaitForMissing(ref), "spec", "source")
	}
	trouble := statusOfSource(source).trouble()
	if trouble != "" {
		b.sourceTrouble = pending(ref, trouble)
	}
	artifact, err := flux.Artifact(ctx, b.env, ref)
	if err != nil {
		b.stop = pending(ref, cmp.Or(trouble, err.Error()))
		return fault.AtField(err, "spec", "source")
	}
	wanted := recipe{
		files: artifact.ContentDigest, path: b.layer.Spec.Source.Path, version: b.layer.Spec.Version,
		namespace: b.set.Namespace, kinds: b.layer.Annotations[kraan.AnnotationKinds], kubernetes: b.env.APIs().Version.GitVersion,
	}
	if b.content == nil || b.content.recipe != wanted {
		b.content = b.read(ctx, artifact, wanted)
	}
	content := b.content
	for _, warning := range content.warnings {
		b.warnf(pathField, "%s", warning)
	}
	if content.err != nil {
		return content.err
	}
	if err := b.set.JudgeFiles(b.stored, content.files); err != nil {
		return atPath(err)
	}
	// Were the default to change later, every object without a namespace would move.
	b.settings[kraan.AnnotationNamespace] = b.set.Namespace
	b.revision, b.set.Revision = artifact.Revision, content.digest
	b.set.Load = func(context.Context) ([]*object.Object, error) { return content.objects, nil }
	return nil
}

// newestRevision is the source's revision, also for an observer that does not have its files.
func (b *build) newestRevision(ctx context.Context) string {
	if b.revision != "" {
		return b.revision
	}
	source, _ := b.env.Get(ctx, b.sourceOf(b.layer)) // Build has reported the error.
	return statusOfSource(source).Artifact.Revision
}

var pathField = []string{"spec", "source", "path"}

// atPath marks each of the errors as one in the layer's folder.
func atPath(errs ...error) error {
	for i, err := range errs {
		errs[i] = fault.AtField(fault.Stall(err), pathField...)
	}
	return errors.Join(errs...)
}
