package openshift

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/pki"
)

// Result is what one pass is to write.
type Result struct {
	// Patches are merge patches against the objects as they were read.
	Patches []*object.Object
	// Failures has an error for each step that failed, in order.
	Failures []error
	// Awaits is a patch that must be stored before a later step can be planned.
	Awaits object.Ref
	// SignerDue is when a new signer that is being withheld takes over.
	SignerDue time.Time
	// WakeAt is when time alone changes the result, or zero.
	WakeAt   time.Time
	Warnings []kcm.Warning
}

type planner struct {
	*Facts
	Result
	spec kcm.Spec
	now  time.Time
	// planned holds the data of the ConfigMaps whose steps have succeeded.
	planned map[object.Ref]map[string]string
}

// Plan runs every step. One that fails leaves its object as it is, and stops no other.
func Plan(spec kcm.Spec, facts *Facts, now time.Time) Result {
	p := &planner{Facts: facts, spec: spec, now: now, planned: map[object.Ref]map[string]string{}}
	p.Warnings = spec.PortableWarnings()
	for _, step := range []struct {
		subject object.Ref
		run     func() error
	}{
		{configRef, p.config},
		{policyConfigRef, p.policyConfig},
		{recyclerRef, p.recycler},
		{signerCARef, p.signerBundle},
		{controllerCARef, p.controllerBundle},
		{TargetSigner, p.signer},
		{accountCARef, p.accountBundle},
		{recoveryClientRef, p.checkRecoveryToken},
		{kubeconfigRef, p.kubeconfig},
		{podRef, p.pod},
		{trustedCARef, p.trustedBundle},
	} {
		err := facts.Unreadable[step.subject]
		if err == nil {
			err = step.run()
		}
		if err != nil {
			p.Failures = append(p.Failures, fmt.Errorf("%s: %w", step.subject, err))
		}
	}
	return p.Result
}

// CheckRequired fails until OpenShift's observers have written what the controller manager cannot run without.
func CheckRequired(spec kcm.Spec) error {
	for _, path := range [][]string{{kcm.ArgumentsKey, "cluster-name"}, {kcm.ArgumentsKey, "feature-gates"}, {"featureGates"}} {
		value, _ := spec.Observed.Config.Lookup(path...)
		if items, isList := value.([]any); value == nil || value == "" || (isList && len(items) == 0) {
			full := spec.Observed.Path(path...)
			return fault.AtField(fault.Waitf("waits for %s, which is missing or empty", strings.Join(full, ".")), full...)
		}
	}
	return nil
}

// UsesLegacyServiceCA reports whether the override LegacyServiceCAKey is true.
func UsesLegacyServiceCA(spec kcm.Spec) (bool, error) {
	for key, value := range spec.Overrides.Config {
		// OpenShift's decoder ignores the case of this one key.
		if strings.EqualFold(key, kcm.LegacyServiceCAKey) && value != nil {
			set, ok := value.(bool)
			if !ok {
				return false, kcm.Invalid([]kcm.Layer{spec.Overrides}, "must be true or false", key)
			}
			return set, nil
		}
	}
	return false, nil
}

// A patch is the part of an object that is Keelson's. All else belongs to its other writers.
type patch struct{ *unstructured.Unstructured }

func newPatch(ref object.Ref) patch {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(ref.GroupKind().WithVersion("v1"))
	u.SetNamespace(ref.Namespace)
	u.SetName(ref.Name)
	return patch{u}
}

// setData gives the object these keys, and removes the others that stored has. Stored may be nil.
func (p patch) setData(data map[string]string, stored *object.Object) {
	content := map[string]any{}
	if stored != nil {
		old, _, _ := unstructured.NestedMap(stored.ToUnstructured().Object, "data")
		for key := range old {
			content[key] = nil
		}
	}
	for key, value := range data {
		content[key] = value
	}
	p.Object["data"] = content
}

func (p *planner) add(change patch) {
	p.Patches = append(p.Patches, object.FromUnstructured(change.Unstructured))
}

// write plans a ConfigMap with exactly this data.
func (p *planner) write(ref object.Ref, data, annotations map[string]string) {
	change := newPatch(ref)
	change.setData(data, p.Objects[ref])
	change.SetAnnotations(annotations)
	p.planned[ref] = data
	p.add(change)
}

// stored returns a ConfigMap's data for a later step, which must never run ahead of the cluster.
func (p *planner) stored(ref object.Ref, key string) (string, error) {
	data, err := p.data(ref)
	planned, isPlanned := p.planned[ref]
	if isPlanned && p.Preview {
		return planned[key], err
	} else if isPlanned && planned[key] != data[key] {
		p.Awaits = ref
	}
	return data[key], err
}

func (p *planner) wakeAt(times ...time.Time) {
	p.WakeAt = pki.Soonest(p.now, append(slices.Clip(times), p.WakeAt)...)
}

// checkRecoveryToken makes sure that the pod's sidecars will be able to reach the API server.
func (p *planner) checkRecoveryToken() error {
	account, accountErr := read[corev1.ServiceAccount](p.Facts, recoveryClientRef)
	token, tokenErr := read[corev1.Secret](p.Facts, recoveryTokenRef)
	switch err := errors.Join(accountErr, tokenErr); {
	case err != nil:
		return err
	case account == nil:
		return fault.Waitf("does not exist")
	case token == nil:
		return fault.Waitf("%s does not exist", recoveryTokenRef)
	case token.Annotations[corev1.ServiceAccountUIDKey] != string(account.UID) || account.UID == "":
		return fault.Waitf("%s lacks its UID in the annotation %s", recoveryTokenRef, corev1.ServiceAccountUIDKey)
	}
	for _, key := range []string{corev1.ServiceAccountTokenKey, corev1.ServiceAccountRootCAKey} {
		if len(token.Data[key]) == 0 {
			return fault.Waitf("%s has no %s yet", recoveryTokenRef, key)
		}
	}
	return nil
}

// trustedBundle asks OpenShift's network operator to fill in the cluster's trusted CAs.
func (p *planner) trustedBundle() error {
	change := newPatch(trustedCARef)
	change.SetLabels(map[string]string{"config.openshift.io/inject-trusted-cabundle": "true"})
	p.add(change)
	return nil
}
