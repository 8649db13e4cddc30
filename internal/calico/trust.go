package calico

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	// BundleName is the ConfigMap with what Typha and Felix trust.
	BundleName     = "tigera-ca-bundle"
	bundleKey      = "tigera-ca-bundle.crt"
	systemRootsKey = "ca-bundle.crt"
	bundleDir      = "/etc/pki/tls/certs"
	bundlePath     = bundleDir + "/" + bundleKey
)

// trust is the content of a trust bundle.
type trust struct {
	entries     []bundleEntry
	systemRoots []byte
}

type bundleEntry struct {
	namespace, name string
	pem             []byte
}

// anchors are the CA, any that it is replacing, and those of the named pairs that are the user's own.
func (c *Certificates) anchors(peers ...string) []bundleEntry {
	entries := []bundleEntry{{c.home, caName, slices.Concat(c.outgoing.PEM(), c.ca.Pair.Cert)}}
	for _, pair := range c.pairs {
		if pair.supplied && pair.Pair.Leaf() != nil && slices.Contains(peers, pair.name) {
			entries = append(entries, bundleEntry{c.home, pair.name, pair.Pair.Cert})
		}
	}
	return entries
}

// trust returns that of Typha and Felix.
func (c *Certificates) trust() trust {
	// Without the user's CA, only Goldmane's own certificate lets Felix verify it.
	entries := c.anchors(nodePairName, typhaPairName, goldmanePairName)
	if len(c.userCA) > 0 {
		entries = append(c.anchors(nodePairName, typhaPairName), bundleEntry{Namespace, userCAName, c.userCA})
	}
	return trust{entries, c.systemRoots}
}

func (t trust) text() string {
	var text strings.Builder
	for _, entry := range slices.SortedFunc(slices.Values(t.entries), func(a, b bundleEntry) int { return strings.Compare(a.name, b.name) }) {
		fmt.Fprintf(&text, "# certificate name: %s/%s\n%s\n\n", entry.namespace, entry.name, entry.pem)
	}
	return text.String()
}

func (t trust) hashes() map[string]string {
	hashes := map[string]string{}
	for _, entry := range t.entries {
		hashes[hashKey(entry.namespace, entry.name)] = hash(entry.pem)
	}
	if len(t.systemRoots) > 0 {
		hashes[hashPrefix+"system"] = hash(t.systemRoots)
	}
	return hashes
}

func (t trust) configMap(name string) *corev1.ConfigMap {
	text := t.text()
	bundle := &corev1.ConfigMap{ObjectMeta: named(name), Data: map[string]string{bundleKey: text, "ca.crt": text, systemRootsKey: string(t.systemRoots)}}
	bundle.Annotations = t.hashes()
	return bundle
}

func (c *Certificates) bundleMounts() []corev1.VolumeMount {
	mounts := []corev1.VolumeMount{mountReadOnly(BundleName, bundleDir)}
	if len(c.systemRoots) > 0 {
		mounts = append(mounts, mountFile(BundleName, systemRootsKey, "/etc/pki/tls/cert.pem"))
	}
	return mounts
}
