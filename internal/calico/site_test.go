package calico_test

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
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

var addonKind = regexp.MustCompile(`(?m)^kind: (Installation|APIServer|Goldmane|Whisker)$`)

func isAddon(kind string) bool { return addonKind.MatchString("kind: " + kind) }

// visit puts a case's Installations and companions in a folder, and its other objects in the cluster until the test ends.
func (s *site) visit(t *testing.T, text string) *site {
	v := &site{Env: keelsontest.On(t, s.Cluster), given: newWorld(t, text)}
	for i, document := range strings.Split(text, "\n---\n") {
		if addonKind.MatchString(document) {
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

// installed returns what a recording holds: everything that the Installation and its companions own, and Calico's settings.
func (s *site) installed() objects {
	all := objects{}
	for _, name := range strings.Fields(`namespaces.v1. configmaps.v1. secrets.v1. services.v1. serviceaccounts.v1. resourcequotas.v1.
		daemonsets.v1.apps deployments.v1.apps jobs.v1.batch poddisruptionbudgets.v1.policy csidrivers.v1.storage.k8s.io
		roles.v1.rbac.authorization.k8s.io rolebindings.v1.rbac.authorization.k8s.io
		clusterroles.v1.rbac.authorization.k8s.io clusterrolebindings.v1.rbac.authorization.k8s.io
		apiservices.v1.apiregistration.k8s.io tiers.v1.crd.projectcalico.org networkpolicies.v1.crd.projectcalico.org
		ippools.v1.crd.projectcalico.org felixconfigurations.v1.crd.projectcalico.org bgpconfigurations.v1.crd.projectcalico.org`) {
		resource, _ := schema.ParseResourceArg(name)
		for _, o := range s.list(*resource) {
			if owner := metav1.GetControllerOf(&o); (owner != nil && isAddon(owner.Kind)) || resource.Group == "crd.projectcalico.org" {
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
	for _, name := range []string{"calico-apiserver-certs", "goldmane-key-pair", "whisker-backend-key-pair"} {
		if secret := recorded[masterID(name)]; secret != nil {
			names := strings.Split(secret.GetAnnotations()["certificates.operator.tigera.io/dns-names"], ",")
			template := current(peerTemplate(slices.Min(names)))
			if template.DNSNames = names; name == "whisker-backend-key-pair" {
				template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
			}
			pairs[name] = makePair(t, &ca, template)
		}
	}
	fillPlaceholders(s.given, recorded, pairs, "the roots of another machine\n")

	uids := map[string]types.UID{}
	rank := func(o *unstructured.Unstructured) int {
		return -slices.Index([]string{"Service", "ServiceAccount", "Namespace", "Whisker", "Goldmane", "APIServer", "Installation"}, o.GetKind())
	}
	for _, o := range slices.SortedFunc(maps.Values(recorded), func(a, b *unstructured.Unstructured) int { return cmp.Compare(rank(a), rank(b)) }) {
		if id(o) == nodeID {
			s.fillAlias(recorded)
		}
		o = o.DeepCopy()
		if owners := o.GetOwnerReferences(); len(owners) > 0 {
			owners[0].UID = uids[owners[0].Kind]
			o.SetOwnerReferences(owners)
		}
		if o.GetAPIVersion() == "projectcalico.org/v3" {
			o = packed(t, o)
		}
		stored, err := s.client(o).Create(t.Context(), o, metav1.CreateOptions{FieldManager: "operator"})
		if apierrors.IsAlreadyExists(err) {
			stored, err = s.client(o).Update(t.Context(), o, metav1.UpdateOptions{FieldManager: "operator"})
		}
		must.Succeed(t, err)
		uids[o.GetKind()] = stored.GetUID()
	}
}

// fillAlias gives calico-node's recording the address of Goldmane's Service.
func (s *site) fillAlias(recorded objects) {
	path := []string{"spec", "template", "spec", "hostAliases"}
	if aliases, _, _ := unstructured.NestedSlice(recorded[nodeID].Object, path...); len(aliases) > 0 {
		aliases[0].(map[string]any)["ip"] = s.Object("v1", "Service", "calico-system/goldmane").Field("{.spec.clusterIP}")
		must.Succeed(s.T, unstructured.SetNestedSlice(recorded[nodeID].Object, aliases, path...))
	}
}

// asStored moves an object of Calico's API to the group that it is stored in, with the defaults that it gets on the way.
func asStored(o *unstructured.Unstructured) *unstructured.Unstructured {
	o = o.DeepCopy()
	o.SetAPIVersion("crd.projectcalico.org/v1")
	if tier := at(o, "spec.tier"); tier != "" {
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{"projectcalico.org/tier": tier}))
	} else {
		o.Object["spec"].(map[string]any)["defaultAction"] = "Deny"
	}
	return o
}

// packed is asStored as Calico's API server does it: all metadata but Calico's own labels goes into one annotation.
func packed(t *testing.T, o *unstructured.Unstructured) *unstructured.Unstructured {
	o = asStored(o)
	metadata, err := json.Marshal(o.Object["metadata"])
	must.Succeed(t, err)
	kept := o.GetLabels()
	maps.DeleteFunc(kept, func(key, _ string) bool { return !strings.HasPrefix(key, "projectcalico.org/") })
	o.SetLabels(kept)
	o.SetOwnerReferences(nil)
	o.SetAnnotations(map[string]string{"projectcalico.org/metadata": string(metadata)})
	return o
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
