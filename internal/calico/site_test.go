package calico_test

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// A site is a cluster on which cases run one after the other.
type site struct {
	*keelsontest.Env
	// given holds the objects of the case.
	given *world
}

// newSite has the CRDs that the recordings started from.
func newSite(t *testing.T) *site {
	s := &site{Env: keelsontest.On(t, sandboxtest.New(t, sandboxtest.WithNodes(3)))}
	for _, pattern := range []string{"crds/tigera/*.yaml", "crds/calico/*.yaml"} {
		for _, text := range sharedFiles(t, pattern) {
			s.Create(text)
		}
	}
	s.Create(object("v1", "Namespace", "", home, ""))
	// Some cases place pods by the nodes' labels, and apply waits for those pods.
	for _, node := range s.list(schema.GroupVersionResource{Version: "v1", Resource: "nodes"}) {
		s.Object("v1", "Node", node.GetName()).Patch(`{"metadata":{"labels":{
			"kubernetes.azure.com/cluster":"test","eks.amazonaws.com/nodegroup":"system","node-role.example.com/infra":"true"}}}`)
	}
	return s
}

// visit puts a case's Installations in a folder, and its other objects in the cluster until the test ends.
func (s *site) visit(t *testing.T, text string) *site {
	v := &site{Env: keelsontest.On(t, s.Cluster), given: newWorld(t, text)}
	for i, document := range strings.Split(text, "\n---\n") {
		if strings.Contains(document, "\nkind: Installation\n") {
			v.Write(fmt.Sprint(i, ".yaml"), document)
		} else {
			v.Create(document)
		}
	}
	// The test's own context has ended by then.
	t.Cleanup(func() { s.wipe(parse(t, text)) })
	return v
}

func (s *site) installation() keelsontest.Object {
	return s.Object("operator.tigera.io/v1", "Installation", "default")
}

func (s *site) client(o *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	return s.Dynamic.Resource(resource).Namespace(o.GetNamespace())
}

func (s *site) list(resource schema.GroupVersionResource) []unstructured.Unstructured {
	found, err := s.Dynamic.Resource(resource).List(s.T.Context(), metav1.ListOptions{})
	if err != nil {
		s.T.Fatal(err)
	}
	return found.Items
}

// installed returns what a recording holds: everything that the Installation owns, and Calico's settings.
func (s *site) installed() objects {
	all := objects{}
	for _, name := range strings.Fields(`namespaces.v1. configmaps.v1. secrets.v1. services.v1. serviceaccounts.v1. resourcequotas.v1.
		daemonsets.v1.apps deployments.v1.apps jobs.v1.batch poddisruptionbudgets.v1.policy csidrivers.v1.storage.k8s.io
		roles.v1.rbac.authorization.k8s.io rolebindings.v1.rbac.authorization.k8s.io
		clusterroles.v1.rbac.authorization.k8s.io clusterrolebindings.v1.rbac.authorization.k8s.io
		ippools.v1.crd.projectcalico.org felixconfigurations.v1.crd.projectcalico.org bgpconfigurations.v1.crd.projectcalico.org`) {
		resource, _ := schema.ParseResourceArg(name)
		for _, o := range s.list(*resource) {
			if owner := metav1.GetControllerOf(&o); (owner != nil && owner.Kind == "Installation") || resource.Group == "crd.projectcalico.org" {
				all[id(&o)] = &o
			}
		}
	}
	return all
}

// leaveAsTigeraOperator stores a recording, with keys that another tool made.
func (s *site) leaveAsTigeraOperator(recorded objects) {
	t := s.given.T
	current := func(template *x509.Certificate) *x509.Certificate {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(400*day)
		return template
	}
	ca := makePair(t, nil, current(caTemplate("tigera-operator-signer")))
	pairs := map[string]pki.Pair{"tigera-ca-private": ca}
	for secret, name := range map[string]string{
		"node-certs": "typha-client", "typha-certs": "typha-server", "typha-certs-noncluster-host": "typha-server-noncluster-host",
	} {
		pairs[secret] = makePair(t, &ca, current(peerTemplate(name)))
	}
	fillPlaceholders(s.given, recorded, pairs, "the roots of another machine\n")

	var uid types.UID
	rank := func(o *unstructured.Unstructured) int {
		return -slices.Index([]string{"ServiceAccount", "Namespace", "Installation"}, o.GetKind())
	}
	for _, o := range slices.SortedFunc(maps.Values(recorded), func(a, b *unstructured.Unstructured) int { return cmp.Compare(rank(a), rank(b)) }) {
		o = o.DeepCopy()
		if owners := o.GetOwnerReferences(); len(owners) > 0 {
			owners[0].UID = uid
			o.SetOwnerReferences(owners)
		}
		stored, err := s.client(o).Create(t.Context(), o, metav1.CreateOptions{FieldManager: "operator"})
		if apierrors.IsAlreadyExists(err) {
			stored, err = s.client(o).Update(t.Context(), o, metav1.UpdateOptions{FieldManager: "operator"})
		}
		must.Succeed(t, err)
		uid = cmp.Or(uid, stored.GetUID())
	}
}

// wipe removes a case far sooner than a teardown would. It only strips the namespace, which is slow to delete.
func (s *site) wipe(given objects) {
	all := s.installed()
	maps.Copy(all, given)
	for _, set := range s.list(schema.GroupVersionResource{Group: "keelson.dev", Version: "v1alpha1", Resource: "addonsets"}) {
		all[id(&set)] = &set
	}
	ctx, background := s.T.Context(), metav1.DeletePropagationBackground
	if namespace := all["Namespace "+calico.Namespace]; namespace != nil {
		const bare = `{"metadata":{"ownerReferences":null,"labels":null,"annotations":null}}`
		s.Object("v1", "Namespace", calico.Namespace).Patch(bare)
		delete(all, id(namespace))
	}
	// Definitions go last, with their objects.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(all))) {
		o := all[name]
		_, err := s.client(o).Patch(ctx, o.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		if err == nil {
			err = s.client(o).Delete(ctx, o.GetName(), metav1.DeleteOptions{PropagationPolicy: &background})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			s.T.Fatal(err)
		}
	}
	sandboxtest.Eventually(s.T, func() error {
		if left := s.list(schema.GroupVersionResource{Version: "v1", Resource: "pods"}); len(left) > 0 {
			return fmt.Errorf("%d pods are left", len(left))
		}
		return nil
	})
}
