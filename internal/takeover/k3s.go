package takeover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// assignedName, as a chart's manager, has k3s ignore it and Keelson serve it.
	assignedName = "keelson"
	// markPrefix begins the annotations and the label by which k3s knows what it has generated.
	markPrefix = "objectset.rio.cattle.io/"
)

func k3sFlags(s settings) (flags []string) {
	for _, name := range []string{"controller-name", "namespace", "job-cluster-role", "job-resources", "job-tolerations"} {
		if value := k3sSetting(s, name); value != "" {
			flags = append(flags, "--"+name+"="+value)
		}
	}
	return flags
}

func k3sSetting(s settings, name string) string {
	return cmp.Or(s.Flag(name), s.Variable(strings.ToUpper(strings.ReplaceAll(name, "-", "_"))))
}

// inspectK3s takes the charts one by one from a server, whose embedded controller only a restart can stop.
func (t *Takeover) inspectK3s(ctx context.Context) error {
	name, namespace := helmv1.ManagedByK3s, ""
	for _, w := range t.Workloads {
		name, namespace = cmp.Or(k3sSetting(w.settings, "controller-name"), name), k3sSetting(w.settings, "namespace")
	}
	t.addons = slices.DeleteFunc(t.addons, func(chart *object.Object) bool {
		_, unmanaged := chart.Annotations[helmv1.AnnotationUnmanaged]
		ours := slices.Contains([]string{"", name, assignedName}, chart.Annotations[helmv1.AnnotationManagedBy])
		return unmanaged || !ours || (namespace != "" && chart.Namespace != namespace)
	})
	t.WayBack = slices.Insert(t.WayBack, 0, "# first fix any chart that has failed: by default k3s uninstalls a release whose upgrade fails")
	rival := t.rivals[k3sController.api]
	if t.sideBySide = rival != "" && len(t.Workloads) == 0; t.sideBySide {
		t.note("%s keeps running, and manages new charts and those whose manifests name it; to stop it, start every server with --disable-helm-controller", rival)
	}
	for i, chart := range t.addons {
		if t.sideBySide {
			t.annotate(i, helmv1.AnnotationManagedBy, assignedName)
		}
		if t.addons[i].Annotations[helmv1.AnnotationManagedBy] == assignedName {
			t.WayBack = append(t.WayBack, fmt.Sprintf("kubectl -n %s annotate helmcharts.helm.cattle.io %s %s-", chart.Namespace, chart.Name, helmv1.AnnotationManagedBy))
		}
		if err := t.findGenerated(ctx, chart); err != nil {
			return err
		}
	}
	if rival == "" && len(t.Workloads) == 0 {
		t.WayBack = append(t.WayBack, "# start every server without --disable-helm-controller")
	}
	return nil
}

// findGenerated lists the objects of a chart's Jobs, among them a binding to cluster-admin.
func (t *Takeover) findGenerated(ctx context.Context, chart *object.Object) error {
	namespace, name := chart.Namespace, chart.Name
	for _, ref := range []object.Ref{
		object.NewRef(object.Job, namespace, "helm-install-"+name), object.NewRef(object.Job, namespace, "helm-delete-"+name),
		{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding", Name: "helm-" + namespace + "-" + name},
		{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: "helm-" + name},
		object.NewRef(object.Secret, namespace, "chart-values-"+name), object.NewRef(object.ConfigMap, namespace, "chart-content-"+name),
	} {
		live, err := t.cluster.Fetch(ctx, ref, "")
		if err != nil {
			return err
		} else if live == nil || live.GetAnnotations()[markPrefix+"owner-name"] != name || live.GetAnnotations()[markPrefix+"owner-namespace"] != namespace {
			continue
		}
		t.Leftovers = append(t.Leftovers, ref)
		if ref.GroupKind() == object.Job && !finished(object.FromUnstructured(live)) {
			t.Refuse("%s has not finished; wait for it, or fix or delete %s", ref, chart.Ref())
		}
	}
	return nil
}

func finished(o *object.Object) bool {
	var job batchv1.Job
	return o.Decode(&job) == nil && slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
	})
}

// removeLeftover deletes a generated object. One that Keelson's own Job has come to use loses only
// the marks, by which k3s would delete it.
func (t *Takeover) removeLeftover(ctx context.Context, ref object.Ref) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := t.cluster.Fetch(ctx, ref, "")
		if live == nil {
			return err
		}
		if apply.OwnerOf(live) != "" {
			_, err = t.cluster.PatchMetadata(ctx, ref, metav1.ObjectMeta{Labels: withoutMarks(live.GetLabels()), Annotations: withoutMarks(live.GetAnnotations())})
			return err
		}
		return t.cluster.Delete(ctx, ref, metav1.Preconditions{ResourceVersion: new(live.GetResourceVersion())})
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove %s: %w", ref, err)
	}
	return nil
}

// withoutMarks returns the changes that remove k3s's keys.
func withoutMarks(entries map[string]string) map[string]string {
	changes := map[string]string{}
	for key := range entries {
		if strings.HasPrefix(key, markPrefix) {
			changes[key] = ""
		}
	}
	return changes
}
