package apply

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestLossOf(t *testing.T) {
	named := func(kind, more string) *object.Object { return objectOf(t, kind, "metadata: {name: x}, "+more) }
	statefulSet := func(whenDeleted, templates string) *object.Object {
		return named("apps/v1/StatefulSet", "spec: {persistentVolumeClaimRetentionPolicy: {"+whenDeleted+"}, volumeClaimTemplates: ["+templates+"]}")
	}
	blocks := []*object.Object{
		objectOf(t, "crd.projectcalico.org/v1/IPAMBlock", "metadata: {name: v6}, spec: {cidr: 'fd00::/122'}"),
		objectOf(t, "crd.projectcalico.org/v1/IPAMBlock", "metadata: {name: v4}, spec: {cidr: 10.1.2.0/26}"),
	}
	pool := func(cidr string) dataFacts {
		return dataFacts{object: named("crd.projectcalico.org/v1/IPPool", "spec: {cidr: '"+cidr+"'}"), blocks: blocks}
	}
	owning := func(dependents ...dataFacts) dataFacts {
		return dataFacts{object: named("db.test/v1/Database", ""), dependents: dependents}
	}
	claim, other := dataFacts{object: named(pvcKind, "")}, &object.Ref{Kind: "Pod", Name: "other"}
	consenting := dataFacts{object: objectOf(t, pvcKind, "metadata: {name: x, annotations: {keelson.dev/allow-data-loss: 'true'}}")}
	terminating := dataFacts{object: objectOf(t, pvcKind, "metadata: {name: x, deletionTimestamp: '2026-01-01T00:00:00Z'}")}

	for name, c := range map[string]struct {
		facts dataFacts
		want  string
	}{
		"a ConfigMap":                  {dataFacts{object: named("ConfigMap", "")}, ""},
		"a PVC":                        {claim, "deleting PersistentVolumeClaim x would lose its volume"},
		"a PVC that consents":          {consenting, ""},
		"a PersistentVolume":           {dataFacts{object: named("PersistentVolume", "")}, "deleting PersistentVolume x would lose its volume"},
		"whenDeleted: Delete":          {dataFacts{object: statefulSet("whenDeleted: Delete", "{}")}, "deleting StatefulSet x would also delete its PersistentVolumeClaims"},
		"whenDeleted: Retain":          {dataFacts{object: statefulSet("whenDeleted: Retain, whenScaled: Delete", "{}")}, ""},
		"a StatefulSet with no claims": {dataFacts{object: statefulSet("whenDeleted: Delete", "")}, ""},
		"an empty Namespace":           {dataFacts{object: named("Namespace", "")}, ""},
		"a Namespace with content":     {dataFacts{object: named("Namespace", ""), content: other}, "deleting Namespace x would also delete Pod other, and whatever else is in it"},
		"the network in use":           {dataFacts{object: named(daemonSetKind, ""), networkUser: other}, "deleting DaemonSet x would remove the pod network, which Pod other uses"},
		"a pool with a block":          {pool("10.1.0.0/16"), "deleting IPPool x would leave the addresses of IPAMBlock v4 without a pool"},
		"an IPv6 pool with a block":    {pool("fd00::/64"), "deleting IPPool x would leave the addresses of IPAMBlock v6 without a pool"},
		"a pool beside the blocks":     {pool("10.2.0.0/16"), ""},
		"the owner of a PVC":           {owning(consenting, claim), "deleting Database x would also delete PersistentVolumeClaim x"},
		"the owner of spent PVCs":      {owning(consenting, terminating), ""},
		"the owner of a Namespace":     {owning(dataFacts{object: named("Namespace", ""), content: other}), "deleting Database x would also delete Pod other"},
		"the owner of a StatefulSet": {
			owning(dataFacts{object: statefulSet("whenDeleted: Delete", "{}")}), "deleting Database x would also delete the PersistentVolumeClaims of StatefulSet x",
		},
	} {
		got := ""
		if loss := lossOf(c.facts); loss != nil {
			got = (&DataLossError{Ref: c.facts.object.Ref(), Loss: *loss}).Consequence()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOwnerGraphFollowsUIDs(t *testing.T) {
	node := func(kind, name, owners string) *object.Object {
		return objectOf(t, kind, "metadata: {name: "+name+", uid: "+name+", ownerReferences: ["+owners+"]}")
	}
	g, apis := newOwnerGraph(), cluster.NewAPIs(version.Info{}, nil)
	for _, o := range []*object.Object{
		node(pvcKind, "deep", "{name: pod, uid: pod}"), node("Pod", "pod", "{name: middle, uid: middle}"),
		node("X", "middle", "{name: top, uid: top}, {name: pod, uid: pod}"),
		node(pvcKind, "former", "{name: top, uid: an-earlier-top}"),
		node(pvcKind, "behind", "{name: moving, uid: moving}"), node("X", "moving", "{name: top, uid: top}"),
	} {
		g.add(o, apis)
	}
	below := g.below(node("X", "top", ""), func(_, dependent *object.Object) bool { return dependent.Name == "moving" })
	if want := []object.Ref{{Kind: pvcKind, Name: "deep"}}; !slices.Equal(object.Refs(below), want) {
		t.Errorf("got %v, want %v", object.Refs(below), want)
	}
}

func TestProvidesNetwork(t *testing.T) {
	for name, c := range map[string]struct {
		kind, own, pod, addon string
		want                  bool
	}{
		"a CNI's DaemonSet":       {daemonSetKind, "", cniPod, "", true},
		"another DaemonSet":       {daemonSetKind, "", "hostNetwork: true,", "", false},
		"the add-on denies it":    {daemonSetKind, "", cniPod, "false", false},
		"the add-on declares it":  {deploymentKind, "", "", "true", true},
		"the workload overrules":  {deploymentKind, "false", "", "true", false},
		"a hook of such an addon": {"batch/v1/Job", "", "", "true", false},
	} {
		o := objectOf(t, c.kind, "metadata: {annotations: {keelson.dev/network: '"+c.own+"'}}, "+workloadSpec("x", c.pod))
		if got := providesNetwork(o, c.addon); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestUsesNetwork(t *testing.T) {
	running := corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "10.0.0.1"}
	for name, c := range map[string]struct {
		pod  corev1.Pod
		want bool
	}{
		"running":      {corev1.Pod{Status: running}, true},
		"host network": {corev1.Pod{Spec: corev1.PodSpec{HostNetwork: true}, Status: running}, false},
		"no address":   {corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodPending}}, false},
		"finished":     {corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodSucceeded, PodIP: "10.0.0.1"}}, false},
		"terminating":  {corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}, Status: running}, false},
	} {
		if got := usesNetwork(&c.pod); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhatAPlatformPutsInEveryNamespaceIsIncidental(t *testing.T) {
	const (
		configMap, account, secret = "v1/ConfigMap", "v1/ServiceAccount", "v1/Secret"
		binding                    = "rbac.authorization.k8s.io/v1/RoleBinding"
	)
	for _, c := range []struct {
		kind, metadata string
		want           bool
	}{
		{configMap, "name: kube-root-ca.crt", true},
		{configMap, "name: istio-ca-root-cert", true},
		{configMap, "name: istio-ca-crl", true},
		{configMap, "name: mesh-two-root, labels: {istio.io/config: 'true'}", true},
		{configMap, "name: openshift-service-ca.crt", true},
		{configMap, "name: settings", false},
		{configMap, "name: istio-ca-root-cert-backup", false},
		{configMap, "name: mine, annotations: {service.beta.openshift.io/inject-cabundle: 'true'}", false},
		{configMap, "name: istio-ca-root-cert, labels: {keelson.dev/managed: 'true'}", false},
		{configMap, "name: istio-ca-root-cert, annotations: {meta.helm.sh/release-name: mesh}", false},
		{secret, "name: istio-ca-root-cert, labels: {istio.io/config: 'true'}", false},
		{"other.test/v1/ConfigMap", "name: istio-ca-root-cert", false},
		{account, "name: default, labels: {keelson.dev/managed: 'true'}", true},
		{account, "name: deployer", false},
		{account, "name: deployer, annotations: {openshift.io/internal-registry-pull-secret-ref: deployer-dockercfg-x}", true},
		{account, "name: mine, annotations: {openshift.io/internal-registry-pull-secret-ref: mine-dockercfg-x}", false},
		{secret, "name: builder-token-x, annotations: {kubernetes.io/created-by: openshift.io/create-dockercfg-secrets}", true},
		{secret, "name: mine, annotations: {kubernetes.io/created-by: me}", false},
		{binding, "name: 'system:image-pullers'", true},
		{binding, "name: admin", false},
		{"v1/ResourceQuota", "name: gke-resource-quotas", true},
		{"operators.coreos.com/v1alpha1/ClusterServiceVersion", "name: a.v1, labels: {olm.copiedFrom: operators}", true},
		{"operators.coreos.com/v1alpha1/ClusterServiceVersion", "name: a.v1", false},
	} {
		if got := incidental(objectOf(t, c.kind, "metadata: {"+c.metadata+"}"), ""); got != c.want {
			t.Errorf("%s {%s}: incidental is %t", c.kind, c.metadata, got)
		}
	}
}
