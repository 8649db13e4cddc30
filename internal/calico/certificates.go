package calico

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/pki"
)

const (
	caName        = "tigera-ca-private"
	nodePairName  = "node-certs"
	typhaPairName = "typha-certs"
	// externalPairName is used by nothing that Keelson runs, but is kept valid for a move to Calico Enterprise.
	externalPairName = "typha-certs-noncluster-host"
	userCAName       = "typha-ca"
	userCAKey        = "caBundle"
	signerName       = "tigera-operator-signer"

	// formerSignersAnnotation holds, during a rotation, the CAs of the pairs that a Secret's pair replaced.
	formerSignersAnnotation = "keelson.dev/former-signers"
	// renewedAnnotation gives the reason why a pair was issued to pods that were already running.
	renewedAnnotation = "keelson.dev/renewed"

	day = 24 * time.Hour
)

func caProfile() pki.Profile {
	return pki.Profile{CommonName: signerName, CA: true, Lifetime: 100 * 365 * day, RenewBefore: 90 * day}
}

func peerProfile(name string) pki.Profile {
	return pki.Profile{
		CommonName: name, DNSNames: []string{name},
		Usages:   []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		Lifetime: 825 * day, RenewBefore: 30 * day,
	}
}

// Certificates is the key material with which Calico's programs are to recognise each other.
type Certificates struct {
	// Stage says how far a change of CA has come.
	Stage pki.Stage
	// WakeAt is when to plan again even if nothing in the cluster changes.
	WakeAt time.Time
	// Issued has a line for each new certificate, with the reason.
	Issued   []string
	Warnings []Warning

	// home is the namespace of the master copies, and domain the cluster's.
	home, domain string
	ca           keySecret
	// pairs are Felix's, Typha's and the external one, in that order, and then the companions'.
	pairs               []keySecret
	outgoing            pki.Bundle
	userCA, systemRoots []byte
}

// A keySecret is one of the Secrets in the operator's namespace.
type keySecret struct {
	pki.Holder
	// hashKey is the annotation that holds the hash of the pair.
	name, hashKey string
	// companion is "" for a pair of the Installation.
	companion Companion
	// stored is nil if the Secret does not exist.
	stored *corev1.Secret
	// supplied marks the user's own pair, which is checked and copied but never written.
	supplied bool
	renewed  string
}

func (c *Certificates) node() keySecret  { return c.pairs[0] }
func (c *Certificates) typha() keySecret { return c.pairs[1] }

// PlanCertificates takes the next safe step from what is stored. It makes new keys where they are
// due, so facts must show the Secrets as the last plan left them, and never an older state.
func PlanCertificates(facts *Facts, now time.Time) (*Certificates, error) {
	c := storedCertificates(facts)
	if err := errors.Join(c.planCA(facts.Preview, now), c.checkSupplied(facts, now)); err != nil {
		return nil, err
	}
	if c.ca.Pair.Leaf() == nil {
		// Nothing can be issued from a placeholder.
		for i, pair := range c.pairs {
			if pair.stored == nil {
				c.pairs[i].Pair = placeholder()
			}
		}
		return c, nil
	}

	rotation, managed := c.rotation()
	c.outgoing = rotation.Outgoing(now)
	rotation, err := rotation.Advance(len(c.undelivered(facts)) == 0, now)
	if err != nil {
		return nil, err
	}
	for i, pair := range managed {
		pair.Holder = rotation.Holders[i]
		if pair.Reissued != nil {
			c.Issued = append(c.Issued, pair.name+": "+pair.Reissued.Detail)
			if pair.companion == "" && facts.DaemonSets.Get(Namespace, NodeName) != nil {
				pair.renewed = string(pair.Reissued.Reason)
			}
			if facts.Preview {
				pair.Pair = placeholder()
			}
		}
	}
	c.outgoing, c.Stage = rotation.Outgoing(now), rotation.Stage(now)
	c.wake(now, rotation.WakeAt(now))
	if c.Stage != pki.Settled && c.unfinishedFor("", facts) == "" {
		c.Warnings = append(c.Warnings, Warning{c.path(caName), "its rotation waits for " + strings.Join(c.undelivered(facts), ", ")})
	}
	return c, nil
}

// rotation has a holder for each pair that Keelson issues.
func (c *Certificates) rotation() (rotation pki.Rotation, managed []*keySecret) {
	rotation.Signer = c.ca.Pair
	for i := range c.pairs {
		if pair := &c.pairs[i]; !pair.supplied {
			managed = append(managed, pair)
			rotation.Holders = append(rotation.Holders, pair.Holder)
		}
	}
	return rotation, managed
}

func placeholder() pki.Pair {
	return pki.Pair{Cert: []byte("(a certificate, issued when this is applied)"), Key: []byte("(a key, made when this is applied)")}
}

// Unstored reports whether c has new keys and facts are still those that it was planned from.
// Planning again would then only make other keys.
func (c *Certificates) Unstored(facts *Facts, now time.Time) bool {
	current := storedCertificates(facts)
	same := func(a, b keySecret) bool { return a.name == b.name && reflect.DeepEqual(a.stored, b.stored) }
	return len(c.Issued) > 0 && now.Before(c.WakeAt) && c.home == current.home && same(c.ca, current.ca) &&
		slices.EqualFunc(c.pairs, current.pairs, same) && bytes.Equal(c.userCA, current.userCA) && bytes.Equal(c.systemRoots, current.systemRoots)
}

// ListCertificates describes the stored certificates of a companion, or with "" of the Installation, sound or not.
func ListCertificates(facts *Facts, of Companion) []pki.Info {
	c := storedCertificates(facts)
	var list []pki.Info
	for _, secret := range append([]keySecret{c.ca}, c.pairs...) {
		if leaf := secret.Pair.Leaf(); leaf != nil && secret.companion == of {
			list = append(list, pki.Describe(c.home, secret.name, leaf, !secret.supplied))
		}
	}
	if of != "" {
		return list
	}
	roots, _ := pki.ParseBundle(c.userCA)
	for _, root := range roots {
		list = append(list, pki.Describe(c.home, userCAName, root, false))
	}
	return list
}

func storedCertificates(facts *Facts) *Certificates {
	c := &Certificates{
		Stage:  pki.Settled,
		home:   facts.operatorNamespace(),
		domain: facts.clusterDomain(),
		ca:     readKeySecret(facts, caName, caProfile()),
		pairs: []keySecret{
			readKeySecret(facts, nodePairName, peerProfile("typha-client")),
			readKeySecret(facts, typhaPairName, peerProfile("typha-server")),
			readKeySecret(facts, externalPairName, peerProfile("typha-server-noncluster-host")),
		},
		userCA:      []byte(facts.input(userCAName)[userCAKey]),
		systemRoots: facts.SystemRoots,
	}
	for _, k := range Companions() {
		if facts.Has(k) {
			c.pairs = append(c.pairs, readCompanionPair(facts, k, c.domain))
		}
	}
	// The roots are hashed into pod templates, so they must not follow the machine that Keelson runs on.
	if bundle := facts.ConfigMaps.Get(Namespace, BundleName); bundle != nil {
		c.systemRoots = []byte(bundle.Data[systemRootsKey])
	}
	return c
}

func readKeySecret(facts *Facts, name string, profile pki.Profile) keySecret {
	stored := facts.Secrets.Get(facts.operatorNamespace(), name)
	s := keySecret{name: name, hashKey: hashKey(facts.operatorNamespace(), name), stored: stored, Holder: pki.Holder{Profile: profile, Pair: pki.FromSecret(stored)}}
	if name == whiskerPairName {
		s.hashKey = hashKey(Namespace, name) // As tigera-operator writes it.
	}
	if stored == nil {
		return s
	}
	for _, keys := range [][2]string{{"cert.crt", "key.key"}, {"cert", "key"}} {
		if len(s.Pair.Cert) == 0 {
			s.Pair = pki.Pair{Cert: stored.Data[keys[0]], Key: stored.Data[keys[1]]}
		}
	}
	leaf := s.Pair.Leaf()
	s.Requested = pki.RotationRequested(stored, leaf)
	// The issuer's name is no guide under a CA of the user's, but the hash on the Secret is.
	if leaf != nil && (strings.HasPrefix(leaf.Issuer.CommonName, signerName) ||
		stored.Annotations[s.hashKey] == pairHash(s.Pair) && !profile.CA) {
		s.Former, _ = pki.ParseBundle([]byte(stored.Annotations[formerSignersAnnotation]))
		s.renewed = stored.Annotations[renewedAnnotation]
		return s
	}
	s.supplied = true
	s.Profile = pki.Profile{
		CA: profile.CA, RenewBefore: 30 * day,
		CommonName: string(stored.Data["common-name"]), URI: string(stored.Data["uri-san"]),
	}
	return s
}

// planCA keeps the CA, or replaces it and thereby starts a rotation.
func (c *Certificates) planCA(preview bool, now time.Time) error {
	if c.ca.supplied {
		return c.checkUsers(c.ca, nil, now)
	}
	problem := pki.Check(c.ca.Pair, pki.Profile{CA: true, RenewBefore: c.ca.Profile.RenewBefore}, nil, now)
	switch {
	case problem == nil && c.ca.Requested:
		problem = &pki.Problem{Reason: pki.Requested, Detail: "a new CA was requested"}
	case problem == nil:
		c.wake(now, c.ca.Profile.RenewAt(c.ca.Pair.Leaf()))
		return nil
	case problem.Reason == pki.NotYetValid:
		return fmt.Errorf("%s: %w; check this machine's clock", c.path(caName), problem)
	case preview:
		c.ca.Pair = placeholder()
		return nil
	}
	pair, err := pki.SelfSign(c.ca.Profile, now)
	if err != nil {
		return err
	}
	c.ca.Pair = pair
	c.Issued = append(c.Issued, caName+": "+problem.Detail)
	c.wake(now, c.ca.Profile.RenewAt(pair.Leaf()))
	return nil
}

// checkSupplied makes sure that the user's own pairs would get through a handshake.
func (c *Certificates) checkSupplied(facts *Facts, now time.Time) error {
	var roots pki.Bundle
	if facts.ConfigMaps.Get(c.home, userCAName) != nil {
		userCA, err := pki.ParseBundle(c.userCA)
		if err != nil {
			return fmt.Errorf("%s: the key %s must hold certificates in PEM: %w", objectPath("ConfigMap", c.home+"/"+userCAName), userCAKey, err)
		}
		ca, _ := pki.ParseBundle(c.ca.Pair.Cert)
		roots = slices.Concat(userCA, ca)
	}
	check := func(pair keySecret, usage x509.ExtKeyUsage) error {
		if !pair.supplied {
			return nil
		}
		pair.Profile.Usages = []x509.ExtKeyUsage{usage}
		if err := c.checkUsers(pair, roots, now); err != nil || pair.Profile.CommonName != "" || pair.Profile.URI != "" {
			return err
		}
		return fmt.Errorf("%s: add the key common-name or uri-san, with the name that peers should expect in this certificate", c.path(pair.name))
	}
	return errors.Join(check(c.node(), x509.ExtKeyUsageClientAuth), check(c.typha(), x509.ExtKeyUsageServerAuth))
}

// checkUsers refuses a supplied pair that does not work, and warns of one that soon will not.
func (c *Certificates) checkUsers(s keySecret, roots pki.Bundle, now time.Time) error {
	const remedy = "replace it, or delete the Secret to have one issued"
	problem := pki.Check(s.Pair, s.Profile, roots, now)
	if problem != nil && problem.Reason != pki.Expiring {
		return fmt.Errorf("%s: %w; %s", c.path(s.name), problem, remedy)
	}
	if problem != nil {
		c.Warnings = append(c.Warnings, Warning{c.path(s.name), problem.Detail + "; " + remedy})
	} else if s.Requested {
		c.Warnings = append(c.Warnings, Warning{c.path(s.name), "Keelson never overwrites a certificate that it did not issue; " + remedy})
	}
	leaf := s.Pair.Leaf()
	c.wake(now, s.Profile.RenewAt(leaf), leaf.NotAfter)
	return nil
}

// undelivered names the workloads whose pods have not all started with the present bundles and pairs.
func (c *Certificates) undelivered(facts *Facts) []string {
	bundle := facts.ConfigMaps.Get(Namespace, BundleName)
	carries := func(template *corev1.PodTemplateSpec, hashes map[string]string) bool {
		return bundle != nil && bundle.Data[bundleKey] == c.trust().text() && maps.Equal(template.Annotations, union(template.Annotations, hashes))
	}
	node, typha := facts.DaemonSets.Get(Namespace, NodeName), facts.Deployments.Get(Namespace, TyphaName)
	behind := map[string]bool{
		NodeName:  node != nil && (!daemonSetRolledOut(node) || !carries(&node.Spec.Template, c.nodeHashes())),
		TyphaName: typha != nil && (!deploymentRolledOut(typha) || !carries(&typha.Spec.Template, c.typhaHashes())),
	}
	for _, k := range Companions() {
		behind[k.Workload()] = facts.Has(k) && !c.deliveredTo(k, facts)
	}
	return trueKeys(behind)
}

// unfinishedFor says how far a rotation is, for a companion or with "" for the Installation. While it waits only
// for other companions, those are not ready in its place, so that they hold back nothing else.
func (c *Certificates) unfinishedFor(k Companion, facts *Facts) string {
	if c.Stage == pki.Settled {
		return ""
	}
	rest, behind := "is rotating its CA, at stage "+string(c.Stage), c.undelivered(facts)
	if len(behind) == 0 {
		return rest
	}
	if slices.Contains(behind, NodeName) || slices.Contains(behind, TyphaName) || (k != "" && slices.Contains(behind, k.Workload())) {
		return rest + ", and waits for " + strings.Join(behind, ", ")
	}
	return ""
}

func (c *Certificates) wake(now time.Time, times ...time.Time) {
	c.WakeAt = pki.Soonest(now, append(times, c.WakeAt)...)
}

func (c *Certificates) path(secret string) string {
	return objectPath("Secret", c.home+"/"+secret).String()
}
