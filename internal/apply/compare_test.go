package apply

import (
	"errors"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// observers returns an applier that may make dry runs, and one that may only read the namespace.
func (e *env) observers() map[string]Applier {
	e.create("rbac.authorization.k8s.io/v1/Role", "metadata: {name: reader}, rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]}]")
	e.create("rbac.authorization.k8s.io/v1/RoleBinding", "metadata: {name: reader}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader},"+
		" subjects: [{kind: ServiceAccount, name: reader, namespace: NAMESPACE}]")
	sandboxtest.Eventually(e.t, func() error {
		review, err := e.sandbox.Client.AuthorizationV1().SubjectAccessReviews().Create(e.t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:" + e.namespace + ":reader",
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: e.namespace, Verb: "get", Resource: "secrets"},
			},
		}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			return errors.New("the reader has no rights yet")
		}
		return err
	})
	return map[string]Applier{"writer": e.applier(), "reader": {Cluster: must.Get(e.cluster.As(e.namespace, "reader")), Owner: e.owner}}
}

// verdictOf says who has changed an object, if anyone has. It checks that the drift has two sides that differ.
func (e *env) verdictOf(observer Applier, manifest *unstructured.Unstructured) string {
	e.t.Helper()
	drift := must.Get(observer.Compare(e.t.Context(), manifest))
	verdict := "none"
	if drift.Repair != nil {
		verdict = "person"
	} else if drift.Kept.Drifted() {
		verdict = "controller"
	}
	if differs := changed(withoutMarks(drift.Live), withoutMarks(drift.Wanted(manifest))); differs != (verdict != "none") {
		e.t.Errorf("%s: the verdict is %s, and the two sides differ: %t", manifest.GetName(), verdict, differs)
	}
	return verdict
}

func TestCompareFindsEachChangeOfShapeWithAndWithoutADryRun(t *testing.T) {
	e := newVariantEnv(t)
	observers := e.observers()
	for manager, want := range map[string]string{"kubectl-edit": "person", "tuner": "controller"} {
		e.eachVariant(want, func(from, to *unstructured.Unstructured) {
			must.Get(e.applier().Write(t.Context(), e.marked(from), nil, Options{}))
			e.replace(manager, to)
			for name, observer := range observers {
				if got := e.verdictOf(observer, e.marked(from)); got != want {
					t.Errorf("%s, to a %s: got %s, want %s", from.GetName(), name, got, want)
				}
			}
		})
	}
}

func TestCompareTellsEditsFromWhatTheServerDoes(t *testing.T) {
	e := newEnv(t)
	e.owner = ReleaseOwner(e.namespace, "app", "helm")
	observers := e.observers()
	const note = `{"metadata": {"annotations": {"note": "looked at"}}}`
	for name, test := range map[string]struct{ kind, fields, patch, want string }{
		"quantities": {deploymentKind, deploymentWith("", "nodeSelector: {}, tolerations: [],", "resources: {limits: {cpu: 0.5, memory: 1024Mi}}"), note, "none"},
		"defaults":   {"Service", "spec: {type: '', clusterIP: '', sessionAffinity: '', ports: [{port: 80, targetPort: 0}]}", note, "none"},
		"dropped":    {"Service", "spec: {ports: [{port: 80}], sessionAffinityConfig: {clientIP: {timeoutSeconds: 5}}}", note, "none"},
		"subjects": {
			"rbac.authorization.k8s.io/v1/RoleBinding", "roleRef: {apiGroup: '', kind: Role, name: none}, subjects: [{apiGroup: '', kind: User, name: u}]", note, "none",
		},
		"marks":       {"ConfigMap", "data: {a: b}", `{"metadata": {"labels": null}}`, "none"},
		"added-key":   {"ConfigMap", "data: {a: b}", `{"data": {"c": "d"}}`, "none"},
		"changed-key": {"ConfigMap", "data: {a: b}", `{"data": {"a": "d"}}`, "person"},
		"removed-key": {"ConfigMap", "data: {a: b, c: d}", `{"data": {"a": null}}`, "person"},
		"same-secret": {"Secret", "stringData: {a: b}", note, "none"},
		"secret":      {"Secret", "stringData: {a: b}", `{"data": {"a": "eA=="}}`, "person"},
		"lost-secret": {"Secret", "stringData: {a: b, c: d}", `{"data": {"a": null}}`, "person"},
		"longer-list": {
			deploymentKind, deploymentWith("", "tolerations: [{key: a}],", ""), `{"spec": {"template": {"spec": {"tolerations": [{"key": "a"}, {"key": "b"}]}}}}`, "person",
		},
	} {
		for _, method := range []string{"applied", "created"} {
			manifest := e.owner.WithMetadata(object.FromUnstructured(e.named(name+"-"+method, test.kind, test.fields)))
			if method == "applied" {
				e.applyAs("helm", manifest.DeepCopy())
			} else {
				e.createAs("helm", manifest)
			}
			e.patch("kubectl-patch", object.RefOf(manifest), test.patch)
			for who, observer := range observers {
				if got := e.verdictOf(observer, manifest); got != test.want {
					t.Errorf("%s, to a %s: got %s, want %s", manifest.GetName(), who, got, test.want)
				}
			}
		}
	}
	gone := e.owner.WithMetadata(object.FromUnstructured(e.named("gone", "ConfigMap", "data: {}")))
	for who, observer := range observers {
		if drift := must.Get(observer.Compare(t.Context(), gone)); drift.Live != nil || drift.Repair == nil || !strings.HasSuffix(drift.Wanted(gone).GetName(), "gone") {
			t.Errorf("a %s sees no drift in an object that is gone", who)
		}
	}
}
