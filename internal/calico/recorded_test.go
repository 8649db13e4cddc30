package calico_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
)

// sharedFiles returns the content of the matching files beside the checkout, by base name.
func sharedFiles(t *testing.T, pattern string) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join("../../../shared", pattern))
	if len(paths) == 0 {
		t.Skipf("no ../shared/%s beside the checkout", pattern)
	}
	files := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must.Succeed(t, err)
		files[strings.TrimSuffix(filepath.Base(path), ".yaml")] = string(data)
	}
	return files
}

// TestRecordings runs the keelson command on each case that tigera-operator was recorded on.
func TestRecordings(t *testing.T) {
	t.Parallel()
	files := sharedFiles(t, "cases/installation/valid/*.yaml")
	maps.Copy(files, sharedFiles(t, "cases/companions/*.yaml"))
	server := newSite(t)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		recording, ok := files[name+".expected"]
		if !ok {
			continue
		}
		t.Run(name+"/installs what was recorded", func(t *testing.T) {
			s, recorded := server.visit(t, files[name]), parse(t, recording)
			s.Apply()
			got := s.installed()
			if s.given.stored["Installation overlay"] == nil {
				want := as[operatorv1.Installation](t, recorded["Installation default"]).Spec
				if diff := cmp.Diff(&want, as[operatorv1.Installation](t, s.installation().Get()).Status.Computed); diff != "" {
					t.Errorf("defaults (-recorded +computed):\n%s", diff)
				}
			}
			pairs := map[string]pki.Pair{}
			for _, o := range got {
				if o.GetKind() == "Secret" && o.GetNamespace() == home {
					pairs[o.GetName()] = pki.FromSecret(as[corev1.Secret](t, o))
				}
			}
			fillPlaceholders(s.given, recorded, pairs, as[corev1.ConfigMap](t, got[bundleID]).Data["ca-bundle.crt"])
			s.fillAlias(recorded)
			compare(t, recorded, got)
			if s.given.stored["Network cluster"] != nil {
				s.Object("config.openshift.io/v1", "Network", "cluster").Expect("{.status}",
					`{"clusterNetwork":[{"cidr":"10.128.0.0/14","hostPrefix":23}],"networkType":"Calico","serviceNetwork":["172.30.0.0/16"]}`)
			}
		})
		t.Run(name+"/adopts it unchanged", func(t *testing.T) {
			s, recorded := server.visit(t, files[name]), parse(t, recording)
			s.leaveAsTigeraOperator(recorded)
			if s.given.stored["Installation overlay"] == nil { // An overlay is only in the folder as yet.
				s.OK("takeover", "tigera", "--dry-run")
			}
			s.Apply()
			got := s.installed()
			compare(t, recorded, got)
			for _, id := range []string{nodeID, csiID} {
				if o := got[id]; o != nil && o.GetGeneration() != 1 {
					t.Errorf("%s has been changed and changed back", id)
				}
			}
			deployments := slices.DeleteFunc(slices.Collect(maps.Values(got)), func(o *unstructured.Unstructured) bool { return o.GetKind() != "Deployment" })
			if revisions := s.list(schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}); len(revisions) != len(deployments) {
				t.Errorf("%d Deployments have %d ReplicaSets", len(deployments), len(revisions))
			}
			if name == "minimal" || name == "openshift" || name == "quickstart" {
				s.ExpectNoWrites(func() { s.Apply() })
			}
			if name == "minimal" {
				// What the other operator wrote must not outstay the field that asked for it.
				s.Write("0.yaml", installation("flexVolumePath: None, calicoNetwork: {mtu: 1400}"))
				s.Apply()
				node := s.Object("apps/v1", "DaemonSet", "calico-system/calico-node")
				node.Expect("{..initContainers[*].name}", "ebpf-bootstrap install-cni")
				node.Expect(`{..env[?(@.name=="FELIX_VXLANMTU")].value}`, "1400")
			}
		})
	}
	t.Run("the operator refuses what was refused", func(t *testing.T) { refusedByTheOperator(t, server) })
}

// refusedByTheOperator stores each invalid case directly, so that no check before an apply can catch it.
func refusedByTheOperator(t *testing.T, server *site) {
	keelsontest.On(t, server.Cluster).Operator("--apis", "installation")
	for name, text := range sharedFiles(t, "cases/installation/invalid/*.yaml") {
		t.Run(name, func(t *testing.T) {
			s := server.visit(t, text)
			var invalid *unstructured.Unstructured
			for _, o := range parse(t, text) {
				if o.GetKind() == "Installation" {
					invalid = o
				}
			}
			writes := s.Writes(func() {
				if _, err := s.client(invalid).Create(t.Context(), invalid, metav1.CreateOptions{}); err != nil {
					// tigera-operator's own schema refuses it, and may name only the field's last part.
					if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), path.Ext(refusedFields[name])[1:]) {
						t.Error(err)
					}
					return
				}
				status := s.Object("operator.tigera.io/v1", "TigeraStatus", "calico")
				status.AwaitContains(keelsontest.Condition("Degraded", "message"), refusedFields[name])
				status.Expect(keelsontest.Condition("Degraded", "reason"), "InvalidConfigurationError")
				s.installation().Delete()
				s.installation().AwaitAbsent()
				status.ExpectAbsent()
			})
			for _, write := range writes {
				if !slices.Contains([]string{"installations", "tigerastatuses", "events"}, write.Resource) {
					t.Errorf("wrote %s", write.URI)
				}
			}
		})
	}
}

var refusedFields = map[string]string{
	"block-size-out-of-range":   "spec.calicoNetwork.ipPools[0].blockSize",
	"host-local-with-vxlan":     "spec.calicoNetwork.ipPools[0].encapsulation",
	"ipip-without-bgp":          "spec.calicoNetwork.ipPools[0].encapsulation",
	"pool-outside-pod-subnet":   "spec.calicoNetwork.ipPools[0].cidr",
	"request-above-limit":       "spec.typhaDeployment.spec.template.spec.containers[0].resources.requests[memory]",
	"two-autodetection-methods": "spec.calicoNetwork.nodeAddressAutodetectionV4",
	"vpc-cni-on-aks":            "spec.cni.type",
	"wrong-name":                "metadata.name",
}

func TestRefusesWhatWasRefused(t *testing.T) {
	for name, text := range sharedFiles(t, "cases/installation/invalid/*.yaml") {
		t.Run(name, func(t *testing.T) {
			wantRefused(newWorld(t, text), refusedFields[name])
			e := keelsontest.New(t)
			e.Write("calico.yaml", text)
			e.ExpectNoWrites(func() { e.Fails([]string{"apply", "-f", "."}, refusedFields[name]) })
		})
	}
}

func TestCRDsHaveCalicosNames(t *testing.T) {
	ours := objects{}
	for _, crd := range calico.CRDs() {
		ours[id(untyped(t, crd))] = untyped(t, crd)
	}
	identity := func(all objects) map[string]string {
		identities := map[string]string{}
		for id, crd := range all {
			for _, path := range []string{"scope", "names.kind", "names.listKind", "names.singular", "versions.0.name", "versions.0.subresources"} {
				identities[id] += " " + at(crd, "spec."+path)
			}
		}
		return identities
	}
	theirs := objects{}
	for _, text := range sharedFiles(t, "crds/calico/*.yaml") {
		maps.Copy(theirs, parse(t, text))
	}
	if diff := cmp.Diff(identity(theirs), identity(ours)); diff != "" {
		t.Error(diff)
	}
}

func compare(t *testing.T, recorded, installed objects) {
	want, got := map[string]any{}, map[string]any{}
	for id, o := range recorded {
		if o.GetAPIVersion() == "projectcalico.org/v3" {
			o = withoutEnterprisePeers(t, asStored(o))
			if o.GetKind() != "Tier" {
				o.SetLabels(labels.Merge(o.GetLabels(), calico.ManagedByLabels()))
			}
		}
		if !isAddon(o.GetKind()) {
			want[id] = normalised(t, o)
		}
	}
	for id, o := range installed {
		got[id] = normalised(t, o)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-recorded +installed):\n%s", diff)
	}
}

func withoutEnterprisePeers(t *testing.T, policy *unstructured.Unstructured) *unstructured.Unstructured {
	if rules, found, _ := unstructured.NestedSlice(policy.Object, "spec", "egress"); found {
		enterprise := regexp.MustCompile(`k8s-app == '(tigera-(prometheus|dex|linseed)|calico-manager)'`)
		rules = slices.DeleteFunc(rules, func(rule any) bool { return enterprise.MatchString(fmt.Sprint(rule)) })
		must.Succeed(t, unstructured.SetNestedSlice(policy.Object, rules, "spec", "egress"))
	}
	return policy
}

// normalised drops what the recordings leave out, and spells out rules as single permissions.
func normalised(t *testing.T, o *unstructured.Unstructured) map[string]any {
	o = o.DeepCopy()
	for _, path := range []string{
		"status", "metadata uid", "metadata resourceVersion", "metadata generation", "metadata creationTimestamp", "metadata managedFields",
		"metadata annotations deprecated.daemonset.template.generation", "spec clusterIP", "spec clusterIPs",
		"metadata annotations deployment.kubernetes.io/revision",
		// The deliberate differences.
		"metadata labels keelson.dev/managed", "metadata annotations keelson.dev/owner", "metadata annotations keelson.dev/applied-digest",
		"metadata annotations keelson.dev/applied",
		"metadata annotations " + calico.InheritedAnnotation, "metadata annotations " + calico.FirstKeysAnnotation,
		"metadata annotations projectcalico.org/metadata", "data default.conf",
	} {
		unstructured.RemoveNestedField(o.Object, strings.Fields(path)...)
	}
	if len(o.GetAnnotations()) == 0 {
		o.SetAnnotations(nil)
	}
	if owners := o.GetOwnerReferences(); len(owners) > 0 {
		owners[0].UID = ""
		o.SetOwnerReferences(owners)
	}
	if o.Object["rules"] != nil {
		permissions := map[string]bool{}
		for _, rule := range as[rbacv1.ClusterRole](t, o).Rules {
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					for _, verb := range rule.Verbs {
						permissions[fmt.Sprint(verb, " ", group, "/", resource, rule.ResourceNames)] = true
					}
				}
			}
		}
		o.Object["rules"] = permissions
	}
	return o.Object
}

// fillPlaceholders puts the pairs, and hashes worked out here, where the recordings have values that vary.
func fillPlaceholders(w *world, recorded objects, pairs map[string]pki.Pair, systemRoots string) {
	h := func(text string) string {
		sum := sha1.Sum([]byte(strconv.Quote(text)))
		return hex.EncodeToString(sum[:])
	}
	ca := string(pairs["tigera-ca-private"].Cert)
	value := func(o *unstructured.Unstructured, key, text string) string {
		_, subject, _ := strings.Cut(key, "hash.operator.tigera.io/")
		switch {
		case text == "<system roots>":
			return systemRoots
		case text == "<time>":
			return pairs[o.GetName()].Leaf().NotAfter.Format("2006-01-02T15:04:05Z")
		case text == "<bytes>" && key == "tls.crt":
			return base64.StdEncoding.EncodeToString(pairs[o.GetName()].Cert)
		case text == "<bytes>" && key == "tls.key":
			return base64.StdEncoding.EncodeToString(pairs[o.GetName()].Key)
		case text == "<bytes>" && key == "caBundle":
			return base64.StdEncoding.EncodeToString(pairs["calico-apiserver-certs"].Cert)
		case text == "<bytes>":
			return base64.StdEncoding.EncodeToString([]byte(as[corev1.Secret](w.T, w.stored["Secret "+home+"/"+o.GetName()]).StringData[key]))
		case text == "<hash>" && subject == "system":
			return h(systemRoots)
		case text == "<hash>" && subject == "tigera-ca-private" && o.GetKind() != "Secret":
			return h(ca)
		case text == "<hash>":
			return h(h(string(pairs[subject].Cert)))
		}
		return strings.ReplaceAll(text, "<certificate>\n", ca)
	}
	var walk func(*unstructured.Unstructured, map[string]any)
	walk = func(o *unstructured.Unstructured, fields map[string]any) {
		for key, field := range fields {
			switch field := field.(type) {
			case string:
				fields[key] = value(o, key, field)
			case map[string]any:
				walk(o, field)
			}
		}
	}
	for _, o := range recorded {
		walk(o, o.Object)
	}
}

func caTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: start.Add(-time.Hour), NotAfter: start.Add(3000 * day),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
}

func peerTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotBefore: start.Add(-time.Hour), NotAfter: start.Add(400 * day),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
}

// makePair stands for another tool: it shares no code with package pki, and uses another kind of key.
func makePair(t *testing.T, signer *pki.Pair, template *x509.Certificate) pki.Pair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.Succeed(t, err)
	parent, parentKey, chain := template, any(key), []byte(nil)
	if signer != nil {
		loaded := keyPair(t, *signer)
		parent, parentKey, chain = loaded.Leaf, loaded.PrivateKey, signer.Cert
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	must.Succeed(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must.Succeed(t, err)
	return pki.Pair{
		Cert: append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), chain...),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
}
