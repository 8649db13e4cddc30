package calico

import (
	"crypto/sha1"
	"fmt"
	"maps"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/pki"
)

const (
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
		objects = append(objects, r.master(pair)...)
		if pair.companion == "" {
			objects = append(objects, r.own(pair.secret())...)
		}
	}
	return append(objects, r.own(c.trust().configMap(BundleName))...)
}

// master returns the patch for a Secret in the operator's namespace, or nothing for the user's own.
func (r renderer) master(s keySecret) []KubeObject {
	if s.supplied {
		return nil
	}
	secret := s.secret()
	secret.Namespace = r.certificates.home
	if len(s.Former) > 0 {
		secret.Annotations[formerSignersAnnotation] = string(s.Former.PEM())
	}
	if s.renewed != "" {
		secret.Annotations[renewedAnnotation] = s.renewed
	}
	holder := r.owner
	if companion := r.facts.companion(s.companion); companion != nil {
		holder = owner{string(s.companion), companion.Name, companion.UID}
	}
	patch := untyped(secretKind, holder.own(secret)[0])
	if len(s.Former) == 0 && s.stored != nil && metav1.HasAnnotation(s.stored.ObjectMeta, formerSignersAnnotation) {
		must(unstructured.SetNestedField(patch.Object, nil, "metadata", "annotations", formerSignersAnnotation))
	}
	return []KubeObject{patch}
}

// secret returns the copy of a pair that pods mount.
func (s keySecret) secret() *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: named(s.name), Data: map[string][]byte{}}
	if s.supplied {
		maps.Copy(secret.Data, s.stored.Data)
	}
	secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey] = s.Pair.Cert, s.Pair.Key
	secret.Annotations = s.hashes()
	if leaf := s.Pair.Leaf(); leaf != nil {
		issuer := leaf.Issuer.CommonName
		secret.Labels = map[string]string{certificatePrefix + "signer": labelValue(issuer)}
		secret.Annotations[certificatePrefix+"signer"] = issuer
		secret.Annotations[certificatePrefix+"issuer"] = issuer
		secret.Annotations[certificatePrefix+"expiry"] = leaf.NotAfter.UTC().Format(time.RFC3339)
		if len(leaf.DNSNames) > 0 {
			secret.Annotations[certificatePrefix+"dns-names"] = strings.Join(leaf.DNSNames, ",")
		}
		if len(leaf.IPAddresses) > 0 {
			secret.Annotations[certificatePrefix+"ip-sans"] = strings.Join(transform(leaf.IPAddresses, net.IP.String), ",")
		}
	}
	return secret
}

func (s keySecret) hashes() map[string]string { return map[string]string{s.hashKey: pairHash(s.Pair)} }

func (c *Certificates) typhaHashes() map[string]string {
	return union(c.trust().hashes(), c.typha().hashes())
}

// nodeHashes cover Felix's pair from its first renewal on. A rollout is the only proof that every
// node has loaded it, but tigera-operator's templates lack this hash and adoption must not add it.
func (c *Certificates) nodeHashes() map[string]string {
	if c.node().renewed == "" {
		return c.trust().hashes()
	}
	return union(c.trust().hashes(), c.node().hashes())
}
