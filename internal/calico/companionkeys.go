package calico

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/pki"
)

// The Installation issues the companions' pairs with its own, so that one rotation covers every peer.
// A companion only copies what is stored, and restarts its pods.

const (
	// FirstKeysAnnotation on a Deployment identifies the pair and bundle with which Keelson made or adopted it.
	FirstKeysAnnotation = "keelson.dev/first-keys"
	// keysAnnotation on its pod template identifies any others. tigera-operator's templates have no such
	// hash, so adoption must not add one.
	keysAnnotation = "keelson.dev/keys"
)

var dnsDomainLine = regexp.MustCompile(`(?m)^[ \t]*dnsDomain:[ \t]*["']?([\w.-]+)`)

// clusterDomain keeps that of a pair which has been issued, since tigera-operator could see the real one.
func (f *Facts) clusterDomain() string {
	for _, k := range Companions() {
		own := k.component()
		pair := readKeySecret(f, own.pair, pki.Profile{})
		if leaf := pair.Pair.Leaf(); leaf != nil && !pair.supplied {
			for _, name := range leaf.DNSNames {
				if domain, ok := strings.CutPrefix(name, serviceHost(own.service)+"."); ok {
					return domain
				}
			}
		}
	}
	return cmp.Or(f.kubeadmSetting(dnsDomainLine), "cluster.local")
}

func serviceHost(service string) string { return service + "." + Namespace + ".svc" }

func readCompanionPair(facts *Facts, k Companion, domain string) keySecret {
	own := k.component()
	profile := peerProfile(own.service)
	profile.DNSNames = append(profile.DNSNames, own.service+"."+Namespace, serviceHost(own.service), serviceHost(own.service)+"."+domain)
	if k == Whisker {
		const loopback = "127.0.0.1"
		profile.CommonName, profile.IPs = loopback, []net.IP{net.ParseIP(loopback)}
		profile.DNSNames = slices.Concat([]string{"localhost"}, profile.DNSNames, []string{loopback})
	}
	pair := readKeySecret(facts, own.pair, profile)
	pair.companion = k
	return pair
}

// pairOf returns the zero value for a companion that has no object.
func (c *Certificates) pairOf(k Companion) keySecret {
	if i := slices.IndexFunc(c.pairs, func(pair keySecret) bool { return pair.companion == k }); i >= 0 {
		return c.pairs[i]
	}
	return keySecret{}
}

// Certificates returns what the Installation has stored for a companion, or nil if that has yet to issue
// the pair. A preview shows what it is about to store.
func (k Companion) Certificates(facts *Facts, now time.Time) (*Certificates, error) {
	c := storedCertificates(facts)
	if facts.Preview {
		// The Installation reports why it can plan nothing.
		if planned, err := PlanCertificates(facts, now); err == nil {
			c = planned
		}
	}
	pair := c.pairOf(k)
	if len(pair.Pair.Cert) == 0 && !pair.supplied || len(c.ca.Pair.Cert) == 0 {
		return nil, nil
	}
	if c.outgoing == nil && c.ca.Pair.Leaf() != nil {
		rotation, _ := c.rotation()
		c.outgoing, c.Stage = rotation.Outgoing(now), rotation.Stage(now)
	}
	c.Warnings, c.WakeAt = nil, time.Time{}
	if !pair.supplied {
		return c, nil
	}
	pair.Profile.Usages = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	if k != Whisker {
		pair.Profile.Usages, pair.Profile.DNSNames = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, []string{serviceHost(k.component().service)}
	}
	var roots pki.Bundle
	if k == Goldmane && len(c.userCA) > 0 {
		roots, _ = pki.ParseBundle([]byte(c.trust().text())) // The Installation reports what cannot be read.
	}
	return c, c.checkUsers(pair, roots, now)
}

// companionKeys returns the copy of the pair, and the trust bundle.
func (r renderer) companionKeys() []KubeObject {
	c, own := r.certificates, r.companion.component()
	objects := []KubeObject{c.pairOf(r.companion).secret()}
	if own.bundle != "" {
		objects = append(objects, c.trustOf(r.companion).configMap(own.bundle))
	}
	return objects
}

func (c *Certificates) trustOf(k Companion) trust {
	return trust{entries: c.anchors(k.component().trusts...)}
}

// apiServerAnchors are what kube-apiserver trusts Calico's server by. During a rotation they hold both CAs.
func (c *Certificates) apiServerAnchors() []byte {
	pair := c.pairOf(APIServer)
	if pair.supplied || len(c.outgoing) == 0 {
		return pair.Pair.Cert
	}
	return slices.Concat(c.outgoing.PEM(), c.ca.Pair.Cert)
}

// keysOf identifies what a companion's pods read when they start.
func (c *Certificates) keysOf(k Companion) string {
	pair := pairHash(c.pairOf(k).Pair)
	if k == APIServer {
		return pair
	}
	return hash(pair + c.trustOf(k).text())
}

func (r renderer) restartOnNewKeys(deployment *appsv1.Deployment) {
	template := &deployment.Spec.Template
	if r.companion == APIServer {
		template.Annotations = union(template.Annotations, r.certificates.pairOf(APIServer).hashes())
		return
	}
	keys := r.certificates.keysOf(r.companion)
	first := keys
	if live := r.facts.Deployments.Get(Namespace, deployment.Name); live != nil {
		first = cmp.Or(live.Annotations[FirstKeysAnnotation], keys)
	}
	metav1.SetMetaDataAnnotation(&deployment.ObjectMeta, FirstKeysAnnotation, first)
	if keys != first {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, keysAnnotation, keys)
	}
}

// deliveredTo reports whether all of a companion's pods have started with the present keys, and are trusted with them.
func (c *Certificates) deliveredTo(k Companion, facts *Facts) bool {
	live := facts.Deployments.Get(Namespace, k.Workload())
	if live == nil {
		return true
	}
	loaded := cmp.Or(live.Spec.Template.Annotations[keysAnnotation], live.Annotations[FirstKeysAnnotation])
	if k == APIServer {
		if api := facts.apiServices.Get("", publicAPIService); api != nil && !bytes.Equal(api.Spec.CABundle, c.apiServerAnchors()) {
			return false
		}
		loaded = live.Spec.Template.Annotations[c.pairOf(k).hashKey]
	}
	return deploymentRolledOut(live) && loaded == c.keysOf(k)
}

// unfinished is Unfinished for a companion.
func (k Companion) unfinished(facts *Facts, certificates *Certificates) string {
	switch pair := certificates.pairOf(k); {
	case k == APIServer && !facts.mayRegister():
		return "registers its API once a pod is ready"
	case pair.Requested && !pair.supplied:
		return "waits for the Installation to replace " + pair.name
	}
	return ""
}
