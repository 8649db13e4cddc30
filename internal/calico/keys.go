package calico

import (
	"crypto/sha1"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/pki"
)

const (
	// BundleName is the ConfigMap with what Typha and Felix trust.
	BundleName     = "tigera-ca-bundle"
	bundleKey      = "tigera-ca-bundle.crt"
	systemRootsKey = "ca-bundle.crt"
	bundleDir      = "/etc/pki/tls/certs"
	bundlePath     = bundleDir + "/" + bundleKey

	hashPrefix        = "hash.operator.tigera.io/"
	certificatePrefix = "certificates.operator.tigera.io/"
)

// hash fingerprints content for a pod annotation, so that a change restarts the pods. It is
// tigera-operator's function, since any other would restart them at adoption.
func hash(content any) string { return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "%q", content))) }

func hashKey(namespace, name string) string { return namespace + "." + hashPrefix + name }

// OperatorNamespaceOf returns the operator's namespace as the annotations of a trust bundle or a pod template
// name it, or "".
func OperatorNamespaceOf(annotations map[string]string) string {
	for _, key := range sortedKeys(annotations) {
		if namespace, ok := strings.CutSuffix(key, hashKey("", caName)); ok {
			return namespace
		}
	}
	return ""
}

func pairHash(pair pki.Pair) string { return hash(hash(pair.Cert)) }

// keys returns the Secrets and the trust bundle.
func (r renderer) keys() []KubeObject {
	c := r.certificates
	objects := r.master(c.ca)
	for _, pair := range c.pairs {
		objects = slices.Concat(objects, r.master(pair), r.own(c.secret(pair)))
	}
	bundle := &corev1.ConfigMap{
		ObjectMeta: named(BundleName),
		Data:       map[string]string{bundleKey: c.bundle(), "ca.crt": c.bundle(), systemRootsKey: string(c.systemRoots)},
	}
	bundle.Annotations = c.bundleHashes()
	return append(objects, r.own(bundle)...)
}

// master returns the patch for a Secret in the operator's namespace, or nothing for the user's own.
func (r renderer) master(s keySecret) []KubeObject {
	if s.supplied {
		return nil
	}
	secret := r.certificates.secret(s)
	secret.Namespace = r.certificates.home
	if len(s.Former) > 0 {
		secret.Annotations[formerSignersAnnotation] = string(s.Former.PEM())
	}
	if s.renewed != "" {
		secret.Annotations[renewedAnnotation] = s.renewed
	}
	patch := untyped(secretKind, r.own(secret)[0])
	if len(s.Former) == 0 && s.stored != nil && metav1.HasAnnotation(s.stored.ObjectMeta, formerSignersAnnotation) {
		must(unstructured.SetNestedField(patch.Object, nil, "metadata", "annotations", formerSignersAnnotation))
	}
	return []KubeObject{patch}
}

// secret returns the copy of a pair that pods mount.
func (c *Certificates) secret(s keySecret) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: named(s.name), Data: map[string][]byte{}}
	if s.supplied {
		maps.Copy(secret.Data, s.stored.Data)
	}
	secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey] = s.Pair.Cert, s.Pair.Key
	secret.Annotations = map[string]string{hashKey(c.home, s.name): pairHash(s.Pair)}
	if leaf := s.Pair.Leaf(); leaf != nil {
		issuer := leaf.Issuer.CommonName
		secret.Labels = map[string]string{certificatePrefix + "signer": labelValue(issuer)}
		secret.Annotations[certificatePrefix+"signer"] = issuer
		secret.Annotations[certificatePrefix+"issuer"] = issuer
		secret.Annotations[certificatePrefix+"expiry"] = leaf.NotAfter.UTC().Format(time.RFC3339)
		if len(leaf.DNSNames) > 0 {
			secret.Annotations[certificatePrefix+"dns-names"] = strings.Join(leaf.DNSNames, ",")
		}
	}
	return secret
}

type bundleEntry struct {
	namespace, name string
	pem             []byte
}

// bundleEntries are what Typha and Felix trust, in order of name.
func (c *Certificates) bundleEntries() []bundleEntry {
	entries := []bundleEntry{{c.home, caName, slices.Concat(c.outgoing.PEM(), c.ca.Pair.Cert)}}
	for _, pair := range []keySecret{c.node(), c.typha()} {
		if pair.supplied {
			entries = append(entries, bundleEntry{c.home, pair.name, pair.Pair.Cert})
		}
	}
	if len(c.userCA) > 0 {
		entries = append(entries, bundleEntry{Namespace, userCAName, c.userCA})
	}
	slices.SortFunc(entries, func(a, b bundleEntry) int { return strings.Compare(a.name, b.name) })
	return entries
}

func (c *Certificates) bundle() string {
	var text strings.Builder
	for _, entry := range c.bundleEntries() {
		fmt.Fprintf(&text, "# certificate name: %s/%s\n%s\n\n", entry.namespace, entry.name, entry.pem)
	}
	return text.String()
}

func (c *Certificates) bundleMounts() []corev1.VolumeMount {
	mounts := []corev1.VolumeMount{mountReadOnly(BundleName, bundleDir)}
	if len(c.systemRoots) > 0 {
		mounts = append(mounts, mountFile(BundleName, systemRootsKey, "/etc/pki/tls/cert.pem"))
	}
	return mounts
}

func (c *Certificates) bundleHashes() map[string]string {
	hashes := map[string]string{}
	for _, entry := range c.bundleEntries() {
		hashes[hashKey(entry.namespace, entry.name)] = hash(entry.pem)
	}
	if len(c.systemRoots) > 0 {
		hashes[hashPrefix+"system"] = hash(c.systemRoots)
	}
	return hashes
}

func (c *Certificates) typhaHashes() map[string]string {
	return union(c.bundleHashes(), map[string]string{hashKey(c.home, typhaPairName): pairHash(c.typha().Pair)})
}

// nodeHashes cover Felix's pair from its first renewal on. A rollout is the only proof that every
// node has loaded it, but tigera-operator's templates lack this hash and adoption must not add it.
func (c *Certificates) nodeHashes() map[string]string {
	hashes := c.bundleHashes()
	if c.node().renewed != "" {
		hashes[hashKey(c.home, nodePairName)] = pairHash(c.node().Pair)
	}
	return hashes
}
