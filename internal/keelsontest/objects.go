package keelsontest

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/jsonpath"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func asTest(cluster *sandboxtest.Cluster) *rest.Config {
	config := rest.CopyConfig(cluster.Config)
	config.UserAgent = sandboxtest.UserAgent
	return config
}

// Object is a handle on an object that may or may not exist.
type Object struct {
	env                   *Env
	apiVersion, kind      string
	namespace, objectName string
}

// Object names an object in the test's namespace, or as "namespace/name" in another one. The
// namespace is ignored for a cluster-scoped kind.
func (e *Env) Object(apiVersion, kind, name string) Object {
	o := Object{env: e, apiVersion: apiVersion, kind: kind, namespace: e.Namespace, objectName: e.Expand(name)}
	if namespace, rest, qualified := strings.Cut(o.objectName, "/"); qualified {
		o.namespace, o.objectName = namespace, rest
	}
	return o
}

func (o Object) String() string { return o.kind + " " + o.objectName }

// client fails with a NotFound error while the kind is not served.
func (o Object) client() (dynamic.ResourceInterface, error) {
	served, err := o.env.Cluster.Client.Discovery().ServerResourcesForGroupVersion(o.apiVersion)
	if err != nil {
		return nil, err
	}
	kind := schema.FromAPIVersionAndKind(o.apiVersion, o.kind)
	for _, resource := range served.APIResources {
		if resource.Kind == o.kind && !strings.Contains(resource.Name, "/") {
			client := o.env.Dynamic.Resource(kind.GroupVersion().WithResource(resource.Name))
			if resource.Namespaced {
				return client.Namespace(o.namespace), nil
			}
			return client, nil
		}
	}
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return nil, apierrors.NewNotFound(plural.GroupResource(), o.objectName)
}

// Get returns the object, or nil if it does not exist.
func (o Object) Get() *unstructured.Unstructured {
	o.env.T.Helper()
	var live *unstructured.Unstructured
	client, err := o.client()
	if err == nil {
		live, err = client.Get(o.env.T.Context(), o.objectName, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	o.env.must(err)
	return live
}

// Field evaluates a JSONPath such as "{.spec.replicas}". It is "" for a missing field or object.
func (o Object) Field(path string) string {
	o.env.T.Helper()
	live := o.Get()
	if live == nil {
		return ""
	}
	var text strings.Builder
	query := jsonpath.New(path).AllowMissingKeys(true)
	o.env.must(query.Parse(path))
	o.env.must(query.Execute(&text, live.Object))
	return text.String()
}

// UID returns the object's UID, and fails the test if it does not exist.
func (o Object) UID() string {
	o.env.T.Helper()
	uid := o.Field("{.metadata.uid}")
	if uid == "" {
		o.env.T.Fatalf("%s does not exist", o)
	}
	return uid
}

// Expect fails the test unless a field has the value now.
func (o Object) Expect(path, want string) {
	o.env.T.Helper()
	if got := o.Field(path); got != o.env.Expand(want) {
		o.env.T.Fatalf("%s: %s is %q, want %q", o, path, got, o.env.Expand(want))
	}
}

// ExpectAbsent fails the test if the object exists.
func (o Object) ExpectAbsent() {
	o.env.T.Helper()
	o.Expect("{.metadata.uid}", "")
}

// Await waits until a field has the value.
func (o Object) Await(path, want string) {
	o.env.T.Helper()
	o.await(path, want, func(got string) bool { return got == o.env.Expand(want) })
}

// AwaitContains waits until a field contains the text.
func (o Object) AwaitContains(path, want string) {
	o.env.T.Helper()
	o.await(path, want, func(got string) bool { return strings.Contains(got, o.env.Expand(want)) })
}

// AwaitAbsent waits until the object is gone.
func (o Object) AwaitAbsent() {
	o.env.T.Helper()
	o.Await("{.metadata.uid}", "")
}

func (o Object) await(path, want string, holds func(string) bool) {
	o.env.T.Helper()
	sandboxtest.Eventually(o.env.T, func() error {
		if got := o.Field(path); !holds(got) {
			return fmt.Errorf("%s: %s is %q, want %q; its status: %s", o, path, got, o.env.Expand(want), o.Field("{.status}"))
		}
		return nil
	})
}

// Condition returns the JSONPath of a condition's field, such as Condition("Ready", "status").
func Condition(kind, field string) string {
	return fmt.Sprintf(`{.status.conditions[?(@.type==%q)].%s}`, kind, field)
}

// Patch sends a JSON merge patch as `kubectl patch` does.
func (o Object) Patch(patch string, subresource ...string) {
	o.env.T.Helper()
	o.PatchAs("kubectl-patch", patch, subresource...)
}

// PatchAs sends a JSON merge patch under a field manager.
func (o Object) PatchAs(manager, patch string, subresource ...string) {
	o.env.T.Helper()
	client, err := o.client()
	o.env.must(err)
	_, err = client.Patch(o.env.T.Context(), o.objectName, types.MergePatchType, []byte(o.env.Expand(patch)), metav1.PatchOptions{FieldManager: manager}, subresource...)
	o.env.must(err)
}

// Delete deletes the object, without waiting for its finalizers.
func (o Object) Delete() {
	o.env.T.Helper()
	client, err := o.client()
	o.env.must(err)
	background := metav1.DeletePropagationBackground
	o.env.must(client.Delete(o.env.T.Context(), o.objectName, metav1.DeleteOptions{PropagationPolicy: &background}))
}

// Create applies a YAML stream as `kubectl apply --server-side` does, into the test's namespace
// unless an object names another. It waits for kinds that are not served yet.
func (e *Env) Create(text string) {
	e.T.Helper()
	objects, problems := manifest.Parse("test.yaml", []byte(e.Expand(text)))
	e.must(problems.Err())
	for _, u := range objects {
		o := e.Object(u.GetAPIVersion(), u.GetKind(), u.GetName())
		if u.GetNamespace() != "" {
			o.namespace = u.GetNamespace()
		}
		var client dynamic.ResourceInterface
		sandboxtest.Eventually(e.T, func() (err error) {
			client, err = o.client()
			return err
		})
		_, err := client.Apply(e.T.Context(), o.objectName, u.Unstructured, metav1.ApplyOptions{FieldManager: "kubectl", Force: true})
		e.must(err)
	}
}

// Releases returns the revisions of a Helm release in the test's namespace, the oldest first.
func (e *Env) Releases(name string) []*releasev1.Release {
	e.T.Helper()
	storage := driver.NewSecrets(e.Cluster.Client.CoreV1().Secrets(e.Namespace))
	storage.SetLogger(slog.DiscardHandler)
	stored, _ := storage.Query(map[string]string{"owner": "helm", "name": name}) // It fails when there are none.
	var revisions []*releasev1.Release
	for _, revision := range stored {
		revisions = append(revisions, revision.(*releasev1.Release))
	}
	slices.SortFunc(revisions, func(a, b *releasev1.Release) int { return a.Version - b.Version })
	return revisions
}

// History describes a release as "1 superseded, 2 deployed".
func (e *Env) History(name string) string {
	e.T.Helper()
	var parts []string
	for _, revision := range e.Releases(name) {
		parts = append(parts, fmt.Sprint(revision.Version, " ", revision.Info.Status))
	}
	return strings.Join(parts, ", ")
}

// ExpectHistory fails the test unless History is as given.
func (e *Env) ExpectHistory(name, want string) {
	e.T.Helper()
	if got := e.History(name); got != want {
		e.T.Fatalf("release %s has the history %q, want %q", name, got, want)
	}
}

// Writes returns Keelson's writes during work, dry runs included, but for those of its lease. On a
// shared cluster it sees those of parallel tests too.
func (e *Env) Writes(work func()) []sandbox.Request {
	e.T.Helper()
	mark := e.Cluster.Mark(e.T)
	work()
	return slices.DeleteFunc(e.Cluster.RequestsSince(e.T, mark), func(request sandbox.Request) bool {
		return !request.IsWrite() || !strings.HasPrefix(request.UserAgent, "keelson") || request.Resource == "leases"
	})
}

// ExpectNoWrites fails the test if Keelson writes anything but its lease during work.
func (e *Env) ExpectNoWrites(work func()) {
	e.T.Helper()
	if writes := e.Writes(work); len(writes) > 0 {
		e.T.Fatalf("Keelson wrote %d times, first %s %s", len(writes), writes[0].Verb, writes[0].URI)
	}
}
