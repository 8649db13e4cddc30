package apply

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// expectRefusal checks that Check, Preview and Delete all refuse with the same loss, and that the object stays.
func (e *env) expectRefusal(pruner Pruner, ref object.Ref, want DataLossError) {
	e.t.Helper()
	ctx := e.t.Context()
	removal, err := pruner.Preview(ctx, ref)
	must.Succeed(e.t, err)
	checked := pruner.Check(ctx, []object.Ref{ref})
	_, deleted := pruner.Delete(ctx, ref)
	for method, err := range map[string]error{"Preview": removal.Refusal, "Check": checked, "Delete": deleted} {
		got := DataLosses(err)
		if len(got) != 1 || *got[0] != want || !errors.Is(err, ErrDataLoss) || !fault.IsStall(err) || fault.CauseOf(err).Type != fault.DataLoss {
			e.t.Errorf("%s of %s: got %v, want %v", method, ref, err, &want)
		}
	}
	if e.get(ref) == nil {
		e.t.Errorf("%s was deleted", ref)
	}
}

func (e *env) expectDeleted(pruner Pruner, ref object.Ref) {
	e.t.Helper()
	must.Succeed(e.t, pruner.Check(e.t.Context(), []object.Ref{ref}))
	if deleted, err := pruner.Delete(e.t.Context(), ref); deleted == nil || e.get(ref) != nil {
		e.t.Errorf("%s was not deleted: %v", ref, err)
	}
}

// expectWithdrawn checks that Preview and Delete agree, and returns what is left.
func (e *env) expectWithdrawn(ref object.Ref) *unstructured.Unstructured {
	e.t.Helper()
	removal, err := e.pruner().Preview(e.t.Context(), ref)
	must.Succeed(e.t, err)
	deleted, err := e.pruner().Delete(e.t.Context(), ref)
	must.Succeed(e.t, err)
	left := e.get(ref)
	if removal.Action != ActionWithdraw || deleted != nil || left == nil {
		e.t.Fatalf("%s: the action is %d, and %v is left", ref, removal.Action, left)
	}
	if marks := fmt.Sprint(left.GetLabels(), left.GetAnnotations(), object.FromUnstructured(left).Managers); strings.Contains(marks, "keelson") {
		e.t.Errorf("%s still has marks: %s", ref, marks)
	}
	for _, field := range []string{"data", "spec"} {
		if !reflect.DeepEqual(removal.Withdrawn.Object[field], left.Object[field]) {
			e.t.Errorf("%s: Preview gave %v, and Delete left %v", ref, removal.Withdrawn.Object[field], left.Object[field])
		}
	}
	return left
}

func TestTheGuardFollowsOwnerReferences(t *testing.T) {
	e := newEnv(t)
	databases := e.define("Database", "Namespaced")
	e.define("Tenant", "Cluster")
	database := e.apply("NAMESPACE.test/v1/Database", "metadata: {name: db}")
	claim := e.create(pvcKind, "metadata: {name: data}, "+pvcSpec, e.create("ConfigMap", "metadata: {name: instance}", database))
	e.expectRefusal(e.pruner(), database, DataLossError{database, Loss{Type: LossVolume, Object: claim}})
	// What is refused does not go with its CRD instead.
	e.expectRefusal(e.pruner(database, databases), databases, DataLossError{databases, Loss{Type: LossContent, Object: database}})

	tenant := e.apply("NAMESPACE.test/v1/Tenant", "metadata: {name: team}")
	e.create("Namespace", "metadata: {name: NAMESPACE-team}", tenant)
	e.create("ConfigMap", "metadata: {name: collected, namespace: NAMESPACE-team, labels: {keelson.dev/managed: 'true'}}", tenant)
	content := e.create("Secret", "metadata: {name: key, namespace: NAMESPACE-team}")
	e.expectRefusal(e.pruner(), tenant, DataLossError{tenant, Loss{Type: LossContent, Object: content}})

	consenting := e.pruner()
	consenting.AllowDataLoss = func(ref object.Ref) bool { return ref == tenant }
	if got := DataLosses(consenting.Check(t.Context(), []object.Ref{tenant, database, databases})); len(got) != 2 || got[0].Ref != database {
		t.Errorf("with consent for the Tenant, Check refuses %v", got)
	}
	if removal := must.Get(consenting.Preview(t.Context(), tenant)); removal.Loss == nil || removal.Refusal != nil {
		t.Errorf("with consent, Preview gives the loss %v and the refusal %v", removal.Loss, removal.Refusal)
	}
	e.expectDeleted(consenting, tenant)

	if err := e.pruner().CheckDependents(t.Context(), object.FromUnstructured(e.get(database))); !errors.Is(err, ErrDataLoss) {
		t.Errorf("CheckDependents: %v", err)
	}
	orphaning := e.pruner()
	orphaning.Propagation = metav1.DeletePropagationOrphan
	e.expectDeleted(orphaning, database)
}

func TestTheGuardListsOnceAndWithItsOwnRights(t *testing.T) {
	e := newEnv(t)
	e.create("rbac.authorization.k8s.io/v1/Role", "metadata: {name: tenant}, rules: [{apiGroups: [''], resources: [configmaps], verbs: [get, delete]}]")
	e.create("rbac.authorization.k8s.io/v1/RoleBinding",
		"metadata: {name: tenant}, roleRef: {kind: Role, name: tenant}, subjects: [{kind: ServiceAccount, name: tenant}]")
	var refs []object.Ref
	for i := range 10 {
		refs = append(refs, e.apply("ConfigMap", fmt.Sprintf("metadata: {name: c%d}", i)))
	}
	claim := e.create(pvcKind, "metadata: {name: data}, "+pvcSpec, refs[0])
	pruner := e.pruner()
	pruner.Cluster = must.Get(e.cluster.As(e.namespace, "tenant"))
	sandboxtest.Eventually(t, func() error { return pruner.Cluster.Permit(t.Context(), "delete", refs[0]) })
	e.expectRefusal(pruner, refs[0], DataLossError{refs[0], Loss{Type: LossVolume, Object: claim}})

	mark, batch := e.sandbox.Mark(t), pruner.Batch()
	for _, ref := range refs[1:] {
		e.expectDeleted(batch, ref)
	}
	lists := slices.DeleteFunc(e.sandbox.RequestsSince(t, mark), func(r sandbox.Request) bool { return r.Resource != "persistentvolumeclaims" })
	// A second list is due if the machine is so slow that the first has grown old.
	if len(lists) == 0 || len(lists) > 2 || lists[0].Namespace != e.namespace {
		t.Errorf("want one list of the namespace's PVCs, got %v", lists)
	}
}

func TestTheGuardKeepsThePodNetwork(t *testing.T) {
	e := newEnv(t)
	cni := e.apply(daemonSetKind, "metadata: {name: cni}, "+workloadSpec("cni", cniPod))
	account := e.apply("ServiceAccount", "metadata: {name: cni}")
	own := e.apply(deploymentKind, "metadata: {name: own}, "+workloadSpec("own", ""))
	pod := e.create("Pod", "metadata: {name: user}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: example.test/app}]}")
	sandboxtest.Eventually(t, func() error {
		pods := must.Get(e.sandbox.Client.CoreV1().Pods(e.namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "spec.hostNetwork=false,status.phase=Running"}))
		if len(pods.Items) != 2 {
			return fmt.Errorf("%d pods run", len(pods.Items))
		}
		return nil
	})
	pruner, refusal := e.pruner(cni, account, own), DataLossError{cni, Loss{Type: LossPodNetwork, Object: pod}}
	for _, ref := range pruner.DeletedWith {
		e.expectRefusal(pruner, ref, refusal)
	}
	must.Succeed(t, e.cluster.Delete(t.Context(), pod, metav1.Preconditions{}))
	for _, ref := range pruner.DeletedWith {
		e.expectDeleted(pruner, ref)
	}
}

func TestTheGuardKeepsAPoolWithBlocks(t *testing.T) {
	e := newEnv(t)
	for _, kind := range []string{"IPPool", "IPAMBlock"} {
		e.apply(crdKind, definition(calicoCRDGroup, kind, "Cluster", "properties: {cidr: {type: string}}"))
	}
	used := e.apply(calicoCRDGroup+"/v1/IPPool", "metadata: {name: used}, spec: {cidr: 10.1.0.0/16}")
	block := e.create(calicoCRDGroup+"/v1/IPAMBlock", "metadata: {name: block}, spec: {cidr: 10.1.0.64/26}")
	e.expectRefusal(e.pruner(), used, DataLossError{used, Loss{Type: LossAddresses, Object: block}})
	e.expectDeleted(e.pruner(), e.apply(calicoCRDGroup+"/v1/IPPool", "metadata: {name: unused}, spec: {cidr: 10.2.0.0/16}"))
}

func TestAFinishedPodsEphemeralVolumeIsNoData(t *testing.T) {
	e := newEnv(t)
	pod := e.apply("Pod", "metadata: {name: hook}, spec: {schedulerName: none, containers: [{name: main, image: example.test/app}]}")
	claim := e.create(pvcKind, "metadata: {name: hook-scratch}, "+pvcSpec, pod)
	e.expectRefusal(e.pruner(), pod, DataLossError{pod, Loss{Type: LossVolume, Object: claim}})
	e.patch("kubelet", pod, `{"status": {"phase": "Succeeded"}}`, "status")
	e.expectDeleted(e.pruner(), pod)
}

func TestOnlyOwnFieldsAreWithdrawn(t *testing.T) {
	e := newEnv(t)
	namespace := e.apply("Namespace", "metadata: {name: NAMESPACE-made}")
	e.create("Secret", "metadata: {name: ca, namespace: NAMESPACE-made}, data: {key: eA==}")
	secret := e.apply("Secret", "metadata: {name: ca, namespace: NAMESPACE-made, labels: {backup: 'yes'}}, stringData: {mine: x}")
	e.expectRefusal(e.pruner(namespace, secret), namespace, DataLossError{namespace, Loss{Type: LossContent, Object: secret}})
	if _, err := e.pruner().DeleteToRecreate(t.Context(), secret); !fault.IsStall(err) {
		t.Errorf("DeleteToRecreate: %v", err)
	}
	if left := e.expectWithdrawn(secret); fmt.Sprint(left.Object["data"], left.GetLabels()) != "map[key:eA==] map[]" {
		t.Errorf("left: %v", left)
	}

	// A PVC that stays needs no consent.
	e.create(pvcKind, "metadata: {name: data}, "+pvcSpec)
	e.expectWithdrawn(e.apply(pvcKind, "metadata: {name: data, labels: {backup: 'yes'}}"))

	// A Deployment cannot be without an image.
	e.create(deploymentKind, "metadata: {name: patched}, "+workloadSpec("patched", "schedulerName: none,"))
	patched := e.apply(deploymentKind, "metadata: {name: patched}, spec: {template: {spec: {containers: [{name: main, image: mine}]}}}")
	if left := e.expectWithdrawn(patched); object.FromUnstructured(left).PodSpec().Containers[0].Image != "mine" {
		t.Errorf("left: %v", left)
	}

	e.apply(crdKind, definition("NAMESPACE.test", "Cache", "Namespaced", "properties: {name: {type: string}, size: {type: integer, default: 1}}"))
	e.create("NAMESPACE.test/v1/Cache", "metadata: {name: sized}, spec: {size: 2}")
	e.expectWithdrawn(e.apply("NAMESPACE.test/v1/Cache", "metadata: {name: sized}, spec: {name: x}"))
}

// The creator of an object owns the defaults that the server filled in, and those are no content.
func TestWhatWasAdoptedWholeIsDeleted(t *testing.T) {
	e := newEnv(t)
	e.apply(crdKind, definition("NAMESPACE.test", "Cache", "Namespaced", "properties: {name: {type: string}, size: {type: integer, default: 1}}"))
	const pod = `schedulerName: none, serviceAccountName: default, volumes: [{name: a, configMap: {name: a}}, {name: b, hostPath: {path: /b}}],
		initContainers: [{name: side, image: a, restartPolicy: Always, ports: [{containerPort: 80}], readinessProbe: {httpGet: {port: 80}},
		env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}],`
	const template = "template: {spec: {" + pod + " restartPolicy: Never, containers: [{name: main, image: a}]}}"
	const webhooks = `webhooks: [{name: a.example.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: a, name: a}},
		rules: [{apiGroups: [none.test], apiVersions: [v1], resources: [none], operations: [CREATE]}]}]`
	for kind, fields := range map[string]string{
		"Secret": "stringData: {a: b}", "ServiceAccount": "", "Service": "spec: {ports: [{port: 80}]}", pvcKind: pvcSpec,
		deploymentKind: workloadSpec("a", pod), daemonSetKind: workloadSpec("b", pod), "apps/v1/StatefulSet": workloadSpec("c", pod),
		"batch/v1/Job": "spec: {" + template + "}", "batch/v1/CronJob": "spec: {schedule: '0 0 1 1 *', jobTemplate: {spec: {" + template + "}}}",
		"Pod":                                    "spec: {schedulerName: none, automountServiceAccountToken: false, containers: [{name: main, image: a}]}",
		"PersistentVolume":                       "spec: {storageClassName: other, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /a}}",
		"autoscaling/v2/HorizontalPodAutoscaler": "spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}}",
		"networking.k8s.io/v1/NetworkPolicy":     "spec: {podSelector: {}}",
		"storage.k8s.io/v1/StorageClass":         "provisioner: a.test", "storage.k8s.io/v1/CSIDriver": "spec: {}",
		"scheduling.k8s.io/v1/PriorityClass":                           "value: 1",
		"rbac.authorization.k8s.io/v1/RoleBinding":                     "roleRef: {kind: Role, name: a}, subjects: [{kind: User, name: a}]",
		"admissionregistration.k8s.io/v1/MutatingWebhookConfiguration": webhooks,
		"NAMESPACE.test/v1/Cache":                                      "spec: {name: x}",
	} {
		e.create(kind, "metadata: {name: NAMESPACE}, "+fields)
		pruner := e.pruner()
		pruner.AllowDataLoss = func(object.Ref) bool { return true }
		e.expectDeleted(pruner, e.apply(kind, "metadata: {name: NAMESPACE}, "+fields))
	}
	crd := definition("NAMESPACE.test", "Other", "Cluster", "properties: {}")
	e.create(crdKind, crd)
	e.manifest("NAMESPACE.test/v1/Other", "")
	e.expectDeleted(e.pruner(), e.apply(crdKind, crd))
}
