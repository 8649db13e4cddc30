package apply

import (
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m)) }

// manifest reads an object from the inside of a YAML flow mapping. The kind is "Kind" or "group/version/Kind".
func manifest(t *testing.T, kind, fields string) *unstructured.Unstructured {
	t.Helper()
	apiVersion := "v1"
	if at := strings.LastIndex(kind, "/"); at >= 0 {
		apiVersion, kind = kind[:at], kind[at+1:]
	}
	var u unstructured.Unstructured
	must.Succeed(t, yaml.Unmarshal([]byte("{apiVersion: "+apiVersion+", kind: "+kind+", "+fields+"}"), &u))
	return &u
}

func objectOf(t *testing.T, kind, fields string) *object.Object {
	t.Helper()
	return object.FromUnstructured(manifest(t, kind, fields))
}

const (
	crdKind        = "apiextensions.k8s.io/v1/CustomResourceDefinition"
	pvcKind        = "PersistentVolumeClaim"
	deploymentKind = "apps/v1/Deployment"
	daemonSetKind  = "apps/v1/DaemonSet"

	pvcSpec = "spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	cniPod  = "hostNetwork: true, volumes: [{name: cni, hostPath: {path: /etc/cni/net.d}}],"
)

// workloadSpec has one container, and more fields in the pod's spec.
func workloadSpec(name, pod string) string {
	return "spec: {selector: {matchLabels: {app: " + name + "}}, template: {metadata: {labels: {app: " + name + "}}, " +
		"spec: {" + pod + " containers: [{name: main, image: example.test/app}]}}}"
}

// env is a namespace of the shared cluster, and a set that writes to it.
type env struct {
	t         *testing.T
	sandbox   *sandboxtest.Cluster
	cluster   *cluster.Cluster
	namespace string
	owner     Owner
}

func newEnv(t *testing.T) *env {
	sandbox := sandboxtest.Shared(t)
	c, err := cluster.Connect(t.Context(), sandbox.Config)
	must.Succeed(t, err)
	namespace := sandbox.Namespace(t)
	return &env{t, sandbox, c, namespace, SetOwner(object.Ref{Group: "keelson.dev", Kind: "AddonSet", Name: namespace})}
}

func (e *env) applier() Applier { return Applier{Cluster: e.cluster, Owner: e.owner} }

func (e *env) pruner(deletedWith ...object.Ref) Pruner {
	return Pruner{Cluster: e.cluster, Owner: e.owner, Claimant: Unclaimed, DeletedWith: deletedWith}
}

// manifest replaces the word NAMESPACE, and waits until the kind is served.
func (e *env) manifest(kind, fields string) *unstructured.Unstructured {
	e.t.Helper()
	u := manifest(e.t, strings.ReplaceAll(kind, "NAMESPACE", e.namespace), strings.ReplaceAll(fields, "NAMESPACE", e.namespace))
	sandboxtest.Eventually(e.t, func() error {
		_, err := e.cluster.APIs().Resource(u.GroupVersionKind())
		return err
	})
	u.SetNamespace(e.cluster.APIs().Place(object.RefOf(u), e.namespace).Namespace)
	return u
}

// apply writes an object with the set's marks and no record, as releases and earlier versions do.
func (e *env) apply(kind, fields string) object.Ref {
	e.t.Helper()
	u := e.owner.WithMetadata(object.FromUnstructured(e.manifest(kind, fields)))
	_, err := e.applier().Apply(e.t.Context(), u, Options{Force: true})
	must.Succeed(e.t, err)
	return object.RefOf(u)
}

// create is somebody else's create request, of an object that the owners own.
func (e *env) create(kind, fields string, owners ...object.Ref) object.Ref {
	e.t.Helper()
	u := e.manifest(kind, fields)
	for _, ref := range owners {
		owner := e.get(ref)
		u.SetOwnerReferences(append(u.GetOwnerReferences(), *metav1.NewControllerRef(owner, owner.GroupVersionKind())))
	}
	_, err := Applier{Cluster: e.cluster, Owner: Owner{Manager: "Terraform"}}.Create(e.t.Context(), object.FromUnstructured(u))
	must.Succeed(e.t, err)
	return object.RefOf(u)
}

func (e *env) patch(manager string, ref object.Ref, patch string, subresource ...string) {
	e.t.Helper()
	client, err := e.cluster.Client(ref, "")
	must.Succeed(e.t, err)
	_, err = client.Patch(e.t.Context(), ref.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager}, subresource...)
	must.Succeed(e.t, err)
}

// get returns nil for an object that is absent or is being deleted.
func (e *env) get(ref object.Ref) *unstructured.Unstructured {
	e.t.Helper()
	live, err := e.cluster.Fetch(e.t.Context(), ref, "")
	must.Succeed(e.t, err)
	if live == nil || live.GetDeletionTimestamp() != nil {
		return nil
	}
	return live
}

// define creates the CRD of a kind in the group NAMESPACE.test, with any fields.
func (e *env) define(kind, scope string) object.Ref {
	e.t.Helper()
	return e.apply(crdKind, definition("NAMESPACE.test", kind, scope, "x-kubernetes-preserve-unknown-fields: true"))
}

func definition(group, kind, scope, spec string) string {
	plural := strings.ToLower(kind) + "s"
	return "metadata: {name: " + plural + "." + group + "}, spec: {group: " + group + ", scope: " + scope + ", names: {kind: " + kind + ", plural: " + plural +
		"}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, " + spec + "}}}}}]}"
}
