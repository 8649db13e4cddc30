package release

import (
	"errors"
	"fmt"
	"slices"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/object"
)

// prepare does what comes before Helm's install or upgrade, and returns the chart to give it.
func (s *session) prepare() (*chartv2.Chart, error) {
	if err := s.checkReplaced(); err != nil {
		return nil, err
	}
	if err := errors.Join(s.createNamespace(), s.clearHooks()); err != nil {
		return nil, err
	}
	if err := s.Rendering.ReplacePlaceholders(s.ctx, s.applier, s.options); err != nil {
		return nil, err
	}
	if err := s.applyCRDs(); err != nil {
		return nil, err
	}
	chart, err := s.Rendering.Chart.Load()
	post := s.Spec.finishing(new(string))
	if err != nil || post == nil {
		return chart, err
	}
	s.chart = chart
	return s.postRendered(chart, post)
}

func (s *session) createNamespace() error {
	if !s.CreateNamespace {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Spec.Namespace, Labels: map[string]string{"name": s.Spec.Namespace}}}
	for _, o := range s.Rendering.Objects {
		if o.Ref() == object.NewRef(object.Namespace, "", s.Spec.Namespace) {
			marked := s.applier.Owner.WithMetadata(o) // Or Helm would refuse it as somebody else's.
			namespace.Labels, namespace.Annotations = marked.GetLabels(), marked.GetAnnotations()
		}
	}
	_, err := s.Cluster.Typed.CoreV1().Namespaces().Create(s.ctx, namespace, metav1.CreateOptions{FieldManager: s.applier.Owner.Manager})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create Namespace %s: %w", s.Spec.Namespace, err)
	}
	return nil
}

// clearHooks deletes the hook objects that a failed or interrupted action would have deleted itself.
func (s *session) clearHooks() error {
	if s.Record.Uninstalled() || s.Record.Deployed() {
		return nil
	}
	stored, err := s.store.load(s.Record.key)
	if err != nil {
		return err
	}
	var left []*object.Object
	for _, hook := range stored.Hooks {
		temporary := (slices.Contains(hook.DeletePolicies, releasev1.HookSucceeded) && hook.LastRun.Phase != releasev1.HookPhaseFailed) ||
			(slices.Contains(hook.DeletePolicies, releasev1.HookFailed) && hook.LastRun.Phase == releasev1.HookPhaseFailed)
		if temporary && !hook.LastRun.StartedAt.IsZero() && hook.Kind != object.CRD.Kind {
			objects, err := s.parse(hook.Manifest)
			if err != nil {
				return err
			}
			left = append(left, objects...)
		}
	}
	if err := s.delete(left, ""); err != nil {
		return err
	}
	return s.awaitDeletion(left, s.options.timeout())
}
