package calico_test

import (
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const (
	day  = 24 * time.Hour
	home = calico.DefaultOperatorNamespace

	nodeID            = "DaemonSet calico-system/calico-node"
	csiID             = "DaemonSet calico-system/csi-node-driver"
	typhaID           = "Deployment calico-system/calico-typha"
	kubeControllersID = "Deployment calico-system/calico-kube-controllers"
	bundleID          = "ConfigMap calico-system/tigera-ca-bundle"
	cniID             = "ConfigMap calico-system/cni-config"
	felixID           = "FelixConfiguration default"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// objects are keyed by id.
type objects map[string]*unstructured.Unstructured

func id(o *unstructured.Unstructured) string {
	return o.GetKind() + " " + strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")
}

// A world is the input of the package under test: stored objects and a clock.
type world struct {
	*testing.T
	stored  objects
	kinds   []schema.GroupKind
	offline bool
	roots   string
	now     time.Time
}

// newWorld has three Linux nodes and the given YAML documents.
func newWorld(t *testing.T, documents ...string) *world {
	t.Helper()
	w := &world{T: t, stored: objects{}, now: start}
	w.add(node("a", ""), node("b", ""), node("c", ""))
	w.add(documents...)
	return w
}

func installation(spec string) string { return namedInstallation("name: default", spec) }
func overlay(spec string) string      { return namedInstallation("name: overlay", spec) }

func namedInstallation(metadata, spec string) string {
	return "{apiVersion: operator.tigera.io/v1, kind: Installation, metadata: {" + metadata + "}, spec: {" + spec + "}}"
}

func network(fields string) string { return installation("calicoNetwork: {" + fields + "}") }

func node(name, moreLabels string) string {
	return "{apiVersion: v1, kind: Node, metadata: {name: " + name + ", labels: {kubernetes.io/os: linux, " + moreLabels + "}}}"
}

func object(apiVersion, kind, namespace, name, rest string) string {
	return "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {namespace: '" + namespace + "', name: " + name + "}, " + rest + "}"
}

func configMap(namespace, name, data string) string {
	return object("v1", "ConfigMap", namespace, name, "data: {"+data+"}")
}

func calicoObject(kind, metadata, spec string) string {
	return "{apiVersion: crd.projectcalico.org/v1, kind: " + kind + ", metadata: {" + metadata + "}, spec: {" + spec + "}}"
}

func parse(t *testing.T, text string) objects {
	t.Helper()
	parsed := objects{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(strings.ReplaceAll(text, "\t", " "))); ; {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return parsed
		} else if err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		if raw.Raw == nil {
			continue
		}
		o := &unstructured.Unstructured{}
		must.Succeed(t, o.UnmarshalJSON(raw.Raw))
		parsed[id(o)] = o
	}
}

func as[T any](t *testing.T, o *unstructured.Unstructured) *T {
	t.Helper()
	if o == nil {
		return nil
	}
	typed := new(T)
	must.Succeed(t, runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed))
	return typed
}

func untyped(t *testing.T, typed any) *unstructured.Unstructured {
	t.Helper()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	must.Succeed(t, err)
	return &unstructured.Unstructured{Object: content}
}

func (w *world) add(documents ...string) {
	w.Helper()
	for _, document := range documents {
		maps.Copy(w.stored, parse(w.T, document))
	}
}

func (w *world) installations() (base, overlay *operatorv1.Installation) {
	for _, o := range w.stored {
		if o.GetKind() == "Installation" && o.GetName() != "overlay" {
			base = as[operatorv1.Installation](w.T, o)
			base.UID = "installation-uid"
		}
	}
	return base, as[operatorv1.Installation](w.T, w.stored["Installation overlay"])
}

func (w *world) facts() *calico.Facts { return w.factsFor((*calico.Facts).Inputs) }

// factsFor holds only what is asked for, so a test fails if the package reads anything that it does not list.
func (w *world) factsFor(list func(*calico.Facts, *operatorv1.Installation, *operatorv1.Installation) []calico.Input) *calico.Facts {
	facts := &calico.Facts{Kinds: w.kinds, Offline: w.offline, SystemRoots: []byte(w.roots)}
	base, overlay := w.installations()
	inputs := list(facts, base, overlay)
	for _, o := range w.stored {
		facts.Kinds = append(slices.Clip(facts.Kinds), o.GroupVersionKind().GroupKind())
		if slices.ContainsFunc(inputs, func(in calico.Input) bool {
			return in.Kind == o.GroupVersionKind() && in.Namespace == o.GetNamespace() && (in.Name == "" || in.Name == o.GetName()) &&
				labels.SelectorFromSet(in.Labels).Matches(labels.Set(o.GetLabels()))
		}) {
			must.Succeed(w.T, facts.Add(o))
		}
	}
	return facts
}

func (w *world) compute() (*calico.Computed, []calico.Warning, field.ErrorList) {
	base, overlay := w.installations()
	return calico.Compute(base, overlay, w.facts())
}

func (w *world) computed() *calico.Computed {
	w.Helper()
	computed, _, errs := w.compute()
	must.Succeed(w.T, errs.ToAggregate())
	return computed
}

func (w *world) plan() (*calico.Certificates, []calico.Object) {
	w.Helper()
	facts := w.facts()
	certificates, err := calico.PlanCertificates(facts, w.now)
	must.Succeed(w.T, err)
	return certificates, calico.Render(w.computed(), facts, certificates)
}

// applied returns an object as it will be stored: a shared one is merged into what is there.
func (w *world) applied(o calico.Object) *unstructured.Unstructured {
	u := untyped(w.T, o.KubeObject)
	if old := w.stored[id(u)]; old != nil && o.Ownership == calico.Shared {
		before, _ := old.MarshalJSON()
		patch, _ := u.MarshalJSON()
		after, err := jsonpatch.MergePatch(before, patch)
		must.Succeed(w.T, errors.Join(err, u.UnmarshalJSON(after)))
	}
	return u
}

func (w *world) index(rendered []calico.Object) objects {
	indexed := objects{}
	for _, o := range rendered {
		u := w.applied(o)
		if indexed[id(u)] != nil {
			w.Fatalf("%s is rendered twice", id(u))
		}
		if o.Ownership != calico.Shared {
			delete(u.Object, "status")
		}
		indexed[id(u)] = u
	}
	return indexed
}

// anyCertificates saves the tests that are not about keys from making their own.
var anyCertificates = sync.OnceValues(func() (*calico.Certificates, error) { return calico.PlanCertificates(&calico.Facts{}, start) })

func (w *world) render() objects {
	w.Helper()
	certificates, err := anyCertificates()
	must.Succeed(w.T, err)
	return w.index(calico.Render(w.computed(), w.facts(), certificates))
}

// settle stores the rendered objects and status.computed.
func (w *world) settle() {
	w.Helper()
	computed := w.computed()
	maps.Copy(w.stored, w.render())
	w.stored["Installation default"].Object["status"] = untyped(w.T, &operatorv1.InstallationStatus{Computed: &computed.Spec}).Object
}

// edit replaces the Installation's spec and keeps its status.
func (w *world) edit(document string) {
	status := w.stored["Installation default"].Object["status"]
	w.add(document)
	w.stored["Installation default"].Object["status"] = status
}
