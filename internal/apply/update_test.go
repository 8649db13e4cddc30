package apply

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

// A variant is two manifests of one object, neither of which a plain apply turns into the other if somebody else wrote it.
type variant struct{ kind, a, b string }

func deploymentWith(spec, pod, container string) string {
	return "spec: {replicas: 0, " + spec + " selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {" + pod +
		" containers: [{name: main, image: example.test/app, " + container + "}]}}}"
}

func inContainer(a, b string) variant {
	return variant{deploymentKind, deploymentWith("", "", a), deploymentWith("", "", b)}
}

const issuerKind = "NAMESPACE.test/v1/Issuer"

var variants = map[string]variant{
	"port":           {"Service", "spec: {ports: [{name: http, port: 80}, {name: b, port: 9}]}", "spec: {ports: [{name: http, port: 83}, {name: b, port: 9}]}"},
	"target":         {"Service", "spec: {ports: [{name: http, port: 80, targetPort: 1}]}", "spec: {ports: [{name: http, port: 83, targetPort: 2}]}"},
	"unnamed-port":   {"Service", "spec: {ports: [{port: 80}]}", "spec: {ports: [{port: 83}]}"},
	"protocol":       {"Service", "spec: {ports: [{name: dns, port: 53}]}", "spec: {ports: [{name: dns, port: 53, protocol: UDP}]}"},
	"container-port": inContainer("ports: [{containerPort: 80}]", "ports: [{containerPort: 83}]"),
	"value-from":     inContainer("env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]", "env: [{name: A, value: a}]"),
	"probe":          inContainer("livenessProbe: {httpGet: {port: 80}}", "livenessProbe: {exec: {command: [a]}}"),
	"strategy": {
		deploymentKind, deploymentWith("strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 2}},", "", ""), deploymentWith("strategy: {type: Recreate},", "", ""),
	},
	"volume": {deploymentKind, deploymentWith("", "volumes: [{name: v, emptyDir: {}}],", ""), deploymentWith("", "volumes: [{name: v, secret: {secretName: s}}],", "")},
	"mount": {
		deploymentKind, deploymentWith("", "volumes: [{name: v, emptyDir: {}}],", "volumeMounts: [{name: v, mountPath: /a}]"),
		deploymentWith("", "volumes: [{name: v, emptyDir: {}}],", "volumeMounts: [{name: v, mountPath: /b}]"),
	},
	"budget": {"policy/v1/PodDisruptionBudget", "spec: {minAvailable: 1}", "spec: {maxUnavailable: 1}"},
	"custom": {issuerKind, "spec: {ca: {name: a}}", "spec: {vault: {name: a}}"},
}

// newVariantEnv serves a kind whose spec has one of two fields.
func newVariantEnv(t *testing.T) *env {
	e := newEnv(t)
	const source = "{type: object, properties: {name: {type: string}}}"
	e.apply(crdKind, definition("NAMESPACE.test", "Issuer", "Namespaced",
		"properties: {ca: "+source+", vault: "+source+"}, x-kubernetes-validations: [{rule: 'has(self.ca) != has(self.vault)'}]"))
	return e
}

func (e *env) named(name, kind, fields string) *unstructured.Unstructured {
	e.t.Helper()
	return e.manifest(kind, "metadata: {name: "+name+"}, "+fields)
}

// contentOf leaves out the metadata, and what differs between two objects of one manifest.
func contentOf(u *unstructured.Unstructured) map[string]any {
	content := u.DeepCopy().Object
	for _, path := range []string{"metadata", "status", "spec.clusterIP", "spec.clusterIPs"} {
		unstructured.RemoveNestedField(content, strings.Split(path, ".")...)
	}
	return content
}

// expectContent compares an object with a new one of the manifest.
func (e *env) expectContent(what string, got, manifest *unstructured.Unstructured) {
	e.t.Helper()
	fresh := manifest.DeepCopy()
	fresh.SetName("fresh")
	if diff := cmp.Diff(contentOf(must.Get(e.applier().Apply(e.t.Context(), fresh, Options{DryRun: true}))), contentOf(got)); diff != "" {
		e.t.Errorf("%s, %s: %s", got.GetName(), what, diff)
	}
}

// expectWrite checks that a write and its dry run give what want would as a new object, and that the dry run
// changes nothing.
func (e *env) expectWrite(want *unstructured.Unstructured, write func(live *unstructured.Unstructured, options Options) (Written, error)) Written {
	e.t.Helper()
	var written Written
	before := e.get(object.RefOf(want))
	for _, options := range []Options{{DryRun: true}, {}} {
		var err error
		if written, err = write(e.get(object.RefOf(want)), options); err != nil {
			e.t.Errorf("%s, %+v: %v", want.GetName(), options, err)
			return written
		}
		e.expectContent(fmt.Sprintf("%+v", options), written.Object, want)
		after := e.get(object.RefOf(want))
		if options.DryRun && (!cmp.Equal(contentOf(before), contentOf(after)) || !cmp.Equal(writersOf(before), writersOf(after))) {
			e.t.Errorf("%s: the dry run has written", want.GetName())
		}
	}
	e.expectContent("stored", e.get(object.RefOf(want)), want)
	return written
}

func writersOf(live *unstructured.Unstructured) (entries []metav1.ManagedFieldsEntry) {
	for _, entry := range live.GetManagedFields() {
		if entry.Subresource == "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (e *env) marked(u *unstructured.Unstructured) *unstructured.Unstructured {
	return e.owner.WithMetadata(WithDigest(object.FromUnstructured(u), u.GetNamespace()))
}

func (e *env) writing(u *unstructured.Unstructured) func(*unstructured.Unstructured, Options) (Written, error) {
	return func(live *unstructured.Unstructured, options Options) (Written, error) {
		return e.applier().Write(e.t.Context(), e.marked(u), object.FromUnstructured(live), options)
	}
}

func (e *env) repairing(marked *unstructured.Unstructured) func(*unstructured.Unstructured, Options) (Written, error) {
	return func(live *unstructured.Unstructured, options Options) (Written, error) {
		return e.applier().Repair(e.t.Context(), marked, live, options)
	}
}

// replace gives an object the content of another manifest, as kubectl edit does.
func (e *env) replace(manager string, u *unstructured.Unstructured) {
	e.t.Helper()
	must.Succeed(e.t, retryIfChanged(func() error {
		live := e.get(object.RefOf(u))
		edited := u.DeepCopy()
		edited.Object["metadata"] = live.Object["metadata"]
		_, err := must.Get(e.cluster.Client(object.RefOf(u), "")).Update(e.t.Context(), edited, metav1.UpdateOptions{FieldManager: manager})
		return err
	}))
}

// creators make an object as other tools do.
var creators = map[string]func(e *env, u *unstructured.Unstructured){
	"create":  func(e *env, u *unstructured.Unstructured) { e.createAs("kubectl-create", u) },
	"program": func(e *env, u *unstructured.Unstructured) { e.createAs("Terraform", u) },
	"client-side": func(e *env, u *unstructured.Unstructured) {
		annotate(u, corev1.LastAppliedConfigAnnotation, string(must.Get(u.MarshalJSON())))
		e.createAs("kubectl-client-side-apply", u)
	},
	"server-side": func(e *env, u *unstructured.Unstructured) { e.applyAs("kubectl", u) },
	"flux":        func(e *env, u *unstructured.Unstructured) { e.applyAs("kustomize-controller", u) },
	"unmanaged": func(e *env, u *unstructured.Unstructured) {
		e.createAs("restore", u)
		e.patch("restore", object.RefOf(u), `{"metadata": {"managedFields": [{}]}}`)
	},
}

func (e *env) createAs(manager string, u *unstructured.Unstructured) {
	e.t.Helper()
	_, err := Applier{Cluster: e.cluster, Owner: Owner{Manager: manager}}.Create(e.t.Context(), object.FromUnstructured(u))
	must.Succeed(e.t, err)
}

func (e *env) applyAs(manager string, u *unstructured.Unstructured) {
	e.t.Helper()
	_, err := Applier{Cluster: e.cluster, Owner: Owner{Manager: manager}}.Apply(e.t.Context(), u, Options{})
	must.Succeed(e.t, err)
}

// eachVariant runs a test for each variant, in both directions.
func (e *env) eachVariant(prefix string, test func(from, to *unstructured.Unstructured)) {
	for name, v := range variants {
		test(e.named(prefix+"-"+name, v.kind, v.a), e.named(prefix+"-"+name, v.kind, v.b))
		test(e.named(prefix+"-"+name+"-back", v.kind, v.b), e.named(prefix+"-"+name+"-back", v.kind, v.a))
	}
}

func TestAnEditOfAnotherShapeIsRepaired(t *testing.T) {
	e := newVariantEnv(t)
	e.eachVariant("edit", func(from, to *unstructured.Unstructured) {
		must.Get(e.applier().Write(t.Context(), e.marked(from), nil, Options{}))
		e.replace("kubectl-edit", to)
		if drift, err := e.applier().FindDrift(t.Context(), e.marked(from)); drift.Repair == nil {
			t.Errorf("%s: no drift is found: %v", from.GetName(), err)
		}
		e.expectWrite(from, e.repairing(e.marked(from)))
		if Differs(e.marked(from), object.FromUnstructured(e.get(object.RefOf(from)))) {
			t.Errorf("%s still differs", from.GetName())
		}
	})
}

func TestAnEditOfAnotherShapeBlocksNoRevision(t *testing.T) {
	e := newVariantEnv(t)
	e.owner = ReleaseOwner(e.namespace, "app", "helm")
	e.eachVariant("edit", func(from, to *unstructured.Unstructured) {
		previous := object.FromUnstructured(from)
		must.Get(e.applier().WriteRevision(t.Context(), e.owner.WithMetadata(previous), nil, Options{}))
		e.replace("kubectl-edit", to)
		from.SetLabels(map[string]string{"revision": "2"})
		e.expectWrite(from, func(_ *unstructured.Unstructured, options Options) (Written, error) {
			return e.applier().WriteRevision(t.Context(), e.owner.WithMetadata(object.FromUnstructured(from)), previous, options)
		})
	})
}

func TestAnEditOfAnotherShapeBlocksNoManifest(t *testing.T) {
	e := newVariantEnv(t)
	e.eachVariant("edit", func(from, to *unstructured.Unstructured) {
		must.Get(e.applier().Write(t.Context(), e.marked(from), nil, Options{}))
		e.replace("kubectl-edit", to)
		from.SetLabels(map[string]string{"revision": "2"})
		e.expectWrite(from, e.writing(from))
	})
}

func TestAnEditOfAnotherShapeBlocksNoPatch(t *testing.T) {
	e := newVariantEnv(t)
	e.owner = ReleaseOwner(e.namespace, "app", "helm")
	refusal := apierrors.NewInvalid(object.Secret, "any", nil)
	e.eachVariant("edit", func(from, to *unstructured.Unstructured) {
		previous := object.FromUnstructured(from)
		e.createAs("helm", e.owner.WithMetadata(previous))
		e.replace("kubectl-edit", to)
		next := e.owner.WithMetadata(previous)
		next.Object["stray"] = "field"
		e.expectWrite(from, func(_ *unstructured.Unstructured, options Options) (Written, error) {
			patched, err := e.applier().PatchRevision(t.Context(), next, previous, refusal, options)
			return Written{Object: patched}, err
		})
	})
}

func TestAControllerKeepsAChangeOfShape(t *testing.T) {
	e := newVariantEnv(t)
	e.eachVariant("tuned", func(from, to *unstructured.Unstructured) {
		must.Get(e.applier().Write(t.Context(), e.marked(from), nil, Options{}))
		e.replace("tuner", to)
		live := e.get(object.RefOf(from))
		if !Differs(e.marked(from), object.FromUnstructured(live)) || !e.owner.DriftOf(e.marked(from), live).Kept.Drifted() {
			t.Errorf("%s: an observer sees no drift", from.GetName())
		}
		from.SetLabels(map[string]string{"revision": "2"})
		if written := e.expectWrite(to, e.writing(from)); !written.Kept.Drifted() {
			t.Errorf("%s: no drift is reported", from.GetName())
		}
		e.patch("kubectl-label", object.RefOf(from), `{"metadata": {"labels": {"revision": null}}}`)
		if repaired := e.expectWrite(to, e.repairing(e.marked(from))); repaired.Object != nil && repaired.Object.GetLabels()["revision"] != "2" {
			t.Errorf("%s: the label is not restored", from.GetName())
		}
	})
}

func TestAnAdoptedObjectChangesItsShape(t *testing.T) {
	e := newVariantEnv(t)
	for i, creator := range slices.Sorted(maps.Keys(creators)) {
		e.eachVariant(creator, func(from, to *unstructured.Unstructured) {
			creators[creator](e, from.DeepCopy())
			// One direction changes at the adoption and the other after it, by turns.
			if strings.HasSuffix(from.GetName(), "-back") == (i%2 == 0) {
				must.Get(e.writing(from)(e.get(object.RefOf(from)), Options{}))
			}
			e.expectWrite(to, e.writing(to))
		})
	}
}

// shrinking has manifests that drop fields, and keep some.
var shrinking = map[string]variant{
	"keys":     {"Secret", "stringData: {user: a, token: b}", "stringData: {user: a}"},
	"probe":    inContainer("args: [a], readinessProbe: {httpGet: {port: 80}}, env: [{name: A, value: a}, {name: B}]", "env: [{name: B}]"),
	"strategy": {deploymentKind, deploymentWith("minReadySeconds: 3,", "nodeSelector: {a: b},", ""), deploymentWith("strategy: {type: Recreate},", "", "")},
}

func TestAnAdoptedObjectLosesWhatItsManifestDrops(t *testing.T) {
	e := newEnv(t)
	for creator, create := range creators {
		for name, v := range shrinking {
			from, to := e.named(creator+"-"+name, v.kind, v.a), e.named(creator+"-"+name, v.kind, v.b)
			create(e, from.DeepCopy())
			must.Get(e.writing(from)(e.get(object.RefOf(from)), Options{}))
			e.expectWrite(to, e.writing(to))
		}
	}
	for _, creator := range []string{"client-side", "server-side", "flux"} {
		for name, v := range shrinking {
			creators[creator](e, e.named("first-"+creator+"-"+name, v.kind, v.a))
			to := e.named("first-"+creator+"-"+name, v.kind, v.b)
			e.expectWrite(to, e.writing(to))
		}
	}
}

func TestAReleaseOfAnotherProgramChangesItsShape(t *testing.T) {
	e := newVariantEnv(t)
	e.owner = ReleaseOwner(e.namespace, "app", "helm-controller")
	upgrade := func(from, to *unstructured.Unstructured) {
		e.createAs("helm", e.owner.WithMetadata(object.FromUnstructured(from)))
		e.expectWrite(to, func(_ *unstructured.Unstructured, options Options) (Written, error) {
			return e.applier().WriteRevision(t.Context(), e.owner.WithMetadata(object.FromUnstructured(to)), object.FromUnstructured(from), options)
		})
	}
	e.eachVariant("helm", upgrade)
	for name, v := range shrinking {
		upgrade(e.named(name, v.kind, v.a), e.named(name, v.kind, v.b))
	}
}

func TestWhatOthersHaveOnAnAdoptedObjectStays(t *testing.T) {
	e := newEnv(t)
	const theirs = "data: {a: '1', b: '2'}"
	probe := func(handler, more string) string {
		return deploymentWith("", "", "livenessProbe: {"+handler+"}, "+more)
	}
	mounts := func(items string) string {
		return deploymentWith("", "volumes: [{name: v, emptyDir: {}}],", "volumeMounts: ["+items+"]")
	}
	for name, c := range map[string]struct{ creator, kind, before, manifest, want string }{
		"added":      {"client-side", "ConfigMap", theirs, "data: {c: '3'}", "data: {a: '1', b: '2', c: '3'}"},
		"overridden": {"server-side", "ConfigMap", theirs, "data: {a: '3'}", "data: {a: '3', b: '2'}"},
		"created":    {"create", "ConfigMap", theirs, "data: {a: '1'}", theirs},
		"a-part":     {"client-side", deploymentKind, deploymentWith("", "", ""), "spec: {replicas: 0, paused: true}", deploymentWith("paused: true,", "", "")},
		"a-port":     {"program", "Service", "spec: {ports: [{name: a, port: 1}]}", "spec: {ports: [{name: b, port: 2}]}", "spec: {ports: [{name: a, port: 1}, {name: b, port: 2}]}"},
		"a-mount": {
			"create", deploymentKind, mounts("{name: v, mountPath: /a, subPath: a}"),
			mounts("{name: v, mountPath: /b, subPath: b}"), mounts("{name: v, mountPath: /a, subPath: a}, {name: v, mountPath: /b, subPath: b}"),
		},
		"beside": {
			"create", deploymentKind, probe("httpGet: {port: 80}, periodSeconds: 7", "args: [a]"),
			probe("exec: {command: [a]}", "workingDir: /a"), probe("exec: {command: [a]}, periodSeconds: 7", "args: [a], workingDir: /a"),
		},
	} {
		creators[c.creator](e, e.named(name, c.kind, c.before))
		e.expectWrite(e.named(name, c.kind, c.want), e.writing(e.named(name, c.kind, c.manifest)))
	}

	creators["client-side"](e, e.named("merged", "ConfigMap", theirs))
	e.expectWrite(e.named("merged", "ConfigMap", theirs), func(live *unstructured.Unstructured, options Options) (Written, error) {
		options.Merge = true
		return e.writing(e.named("merged", "ConfigMap", "data: {a: '1'}"))(live, options)
	})
}

func TestAControllerKeepsWhatTheManifestDrops(t *testing.T) {
	e := newEnv(t)
	both := e.named("c", "ConfigMap", "data: {a: '1', b: '2', c: '3'}")
	must.Get(e.applier().Write(t.Context(), e.marked(both), nil, Options{}))
	e.applyAs("operator", e.named("c", "ConfigMap", "data: {b: '2'}"))
	e.patch("tuner", object.RefOf(both), `{"data": {"c": "4"}}`)
	e.expectWrite(e.named("c", "ConfigMap", "data: {a: '1', b: '2', c: '4'}"), e.writing(e.named("c", "ConfigMap", "data: {a: '1'}")))
}

func TestAnInvalidManifestTakesNoFields(t *testing.T) {
	e := newEnv(t)
	from := e.named("d", deploymentKind, variants["probe"].a)
	e.createAs("kubectl-create", from)
	before := e.get(object.RefOf(from))
	_, err := e.writing(e.named("d", deploymentKind, deploymentWith("minReadySeconds: -1,", "", "livenessProbe: {exec: {command: [a]}}")))(before, Options{})
	if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "minReadySeconds") {
		t.Errorf("got %v", err)
	}
	if diff := cmp.Diff(writersOf(before), writersOf(e.get(object.RefOf(from)))); diff != "" {
		t.Error(diff)
	}
}

func TestAWriteThatEndsAfterTakingFieldsIsFinishedByTheNext(t *testing.T) {
	e := newEnv(t)
	for name, v := range shrinking {
		to := e.named(name, v.kind, v.b)
		creators["server-side"](e, e.named(name, v.kind, v.a))
		live := e.get(object.RefOf(to))
		leftovers, _ := newUpdate(e.marked(to), live, e.owner, history{inherited: inheritedFields(to, live)}).leftovers()
		must.Succeed(t, e.applier().takeFields(t.Context(), live, leftovers))
		e.expectWrite(to, e.writing(to))
	}
}

func TestADroppedNumberOfReplicasTakesNoClaim(t *testing.T) {
	e := newEnv(t)
	set := func(replicas string) *unstructured.Unstructured {
		return e.named("db", "apps/v1/StatefulSet", strings.Replace(workloadSpec("db", "schedulerName: none,"), "spec: {", "spec: {"+replicas+
			"persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}, volumeClaimTemplates: [{metadata: {name: data}, "+pvcSpec+"}], ", 1))
	}
	e.create(pvcKind, "metadata: {name: data-db-1}, "+pvcSpec)
	creators["client-side"](e, set("replicas: 2, "))
	ref := object.RefOf(set(""))
	before := e.get(ref)
	if _, err := e.writing(set(""))(before, Options{}); !errors.Is(err, ErrDataLoss) {
		t.Errorf("got %v", err)
	}
	if diff := cmp.Diff(writersOf(before), writersOf(e.get(ref))); diff != "" {
		t.Error(diff)
	}
}
