package differential_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

var comparedResources = []string{
	"configmaps.v1.", "secrets.v1.", "services.v1.", "serviceaccounts.v1.", "persistentvolumeclaims.v1.", "limitranges.v1.",
	"deployments.v1.apps", "statefulsets.v1.apps", "daemonsets.v1.apps", "jobs.v1.batch",
	"widgets.v1.NAMESPACE.example.com", "gadgets.v1.NAMESPACE.example.com",
}

// snapshot holds objects as YAML, by kind and name.
type snapshot map[string]string

// takeSnapshot reads the objects of the Env's namespace, and its CRDs, without what differs between any two
// namespaces and without the marks of each tool.
func takeSnapshot(e *keelsontest.Env) snapshot {
	e.T.Helper()
	objects := snapshot{}
	add := func(u *unstructured.Unstructured) {
		if u == nil || !isContent(u) {
			return
		}
		removeGenerated(u)
		text, err := yaml.Marshal(u.Object)
		if err != nil {
			e.T.Fatal(err)
		}
		objects[withoutNamespace(e, u.GetKind()+" "+u.GetName())] = withoutNamespace(e, string(text))
	}
	for _, name := range comparedResources {
		resource, _ := schema.ParseResourceArg(e.Expand(name))
		list, err := e.Dynamic.Resource(*resource).Namespace(e.Namespace).List(e.T.Context(), metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			e.T.Fatal(err)
		}
		for i := range list.Items {
			add(&list.Items[i])
		}
		if strings.Contains(name, "NAMESPACE") {
			add(e.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", resource.GroupResource().String()).Get())
		}
	}
	return objects
}

func withoutNamespace(e *keelsontest.Env, text string) string {
	return strings.ReplaceAll(text, e.Namespace, "NAMESPACE")
}

func isContent(u *unstructured.Unstructured) bool {
	return u.GetDeletionTimestamp() == nil && u.GetName() != "kube-root-ca.crt" && !slices.Contains([]string{"helm", "keelson"}, u.GetLabels()["owner"])
}

func removeGenerated(u *unstructured.Unstructured) {
	marks := []string{"keelson.dev/", "helm.toolkit.fluxcd.io/", "kubectl.kubernetes.io/", "deployment.kubernetes.io/", "deprecated.daemonset.", "batch.kubernetes.io/", "controller-uid", "job-name"}
	withoutMarks := func(all map[string]string) map[string]string {
		maps.DeleteFunc(all, func(key, _ string) bool {
			return slices.ContainsFunc(marks, func(mark string) bool { return strings.HasPrefix(key, mark) })
		})
		if len(all) == 0 {
			return nil
		}
		return all
	}
	name, labels, annotations := u.GetName(), withoutMarks(u.GetLabels()), withoutMarks(u.GetAnnotations())
	delete(u.Object, "metadata")
	u.SetName(name)
	u.SetLabels(labels)
	u.SetAnnotations(annotations)
	generated := []string{"status", "spec.clusterIP", "spec.clusterIPs"}
	if u.GetKind() == "Job" {
		generated = append(generated, "spec.selector", "spec.template.metadata")
	}
	for _, path := range generated {
		unstructured.RemoveNestedField(u.Object, strings.Split(path, ".")...)
	}
}

// expectSame fails the test unless Keelson's objects are those of the other program.
func expectSame(t *testing.T, program string, theirs, keelsons snapshot) {
	t.Helper()
	if len(theirs) == 0 {
		t.Fatalf("%s made no objects", program)
	}
	if diff := cmp.Diff(theirs, keelsons); diff != "" {
		t.Errorf("the objects differ (-%s +Keelson):\n%s", program, diff)
	}
}
