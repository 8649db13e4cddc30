package calico

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Policy says how an object is applied and removed.
type Policy struct {
	Stage     Stage
	Ownership Ownership
	// Protected objects carry the finalizer CNIProtector.
	Protected bool
}

// A Stage orders objects: each is applied after those of earlier stages, and removed before them.
type Stage int

// The stages.
const (
	// StagePrerequisites has the CRDs and namespaces.
	StagePrerequisites Stage = iota
	// StageCA has the CA, which must be stored before anything that it signed.
	StageCA
	// StageConfiguration has accounts, rights, keys, settings and pools.
	StageConfiguration
	// StageNetwork has calico-node and Typha. Neither may wait for the other to be ready.
	StageNetwork
	// StagePods has what runs on the pod network, and cannot stop without it, with its policies.
	StagePods
	// StageTraffic has what must not exist without those: the APIService, and the policy that denies all else.
	StageTraffic
)

// Ownership says what may be done to an object.
type Ownership int

// The kinds of ownership.
const (
	// Owned objects are deleted when no longer rendered, and with the Installation.
	Owned Ownership = iota
	// Orphaned marks an object that is deleted when no longer rendered, but not with the Installation.
	Orphaned
	// Shared objects have other writers too. They are rendered as merge patches, and never deleted.
	Shared
	// CreateOnly objects are left as they are once they exist.
	CreateOnly
)

// PolicyOf needs only a name, so it also answers for objects that are no longer rendered.
func PolicyOf(kind schema.GroupKind, namespace, name string) Policy {
	switch kind.Kind {
	case "CustomResourceDefinition":
		return Policy{Stage: StagePrerequisites, Ownership: CreateOnly}
	case "Namespace":
		if name != Namespace {
			return Policy{Stage: StagePrerequisites, Ownership: CreateOnly}
		}
		return Policy{Stage: StagePrerequisites}
	case secretKind.Kind:
		// A master copy is never pruned, since the user may put their own pair in its place.
		if namespace != Namespace && name == caName {
			return Policy{Stage: StageCA, Ownership: Shared}
		} else if namespace != Namespace {
			return Policy{Stage: StageConfiguration, Ownership: Shared}
		}
	case configMapKind.Kind:
		if name == activeOperatorName {
			return Policy{Stage: StageConfiguration, Ownership: Shared}
		}
	case apiServiceKind.Kind:
		return Policy{Stage: StageTraffic}
	case "ServiceAccount", "ClusterRole", "ClusterRoleBinding":
		if name == passthroughName {
			return Policy{Stage: StageTraffic}
		}
		return Policy{Stage: StageConfiguration, Protected: name == NodeName || name == cniPluginName}
	case felixKind.Kind, bgpKind.Kind, networkKind.Kind, tierKind.Kind:
		return Policy{Stage: StageConfiguration, Ownership: Shared}
	case poolKind.Kind:
		return Policy{Stage: StageConfiguration, Ownership: Orphaned}
	case policyKind.Kind, globalPolicyKind.Kind:
		if name == policyTier+"."+defaultDenyName {
			return Policy{Stage: StageTraffic}
		}
		return Policy{Stage: StagePods}
	case daemonSetKind.Kind, deploymentKind.Kind:
		if namespace != Namespace {
			return Policy{Stage: StageNetwork, Ownership: Shared}
		} else if slices.Contains([]string{NodeName, TyphaName}, name) {
			return Policy{Stage: StageNetwork}
		}
		return Policy{Stage: StagePods}
	}
	return Policy{Stage: StageConfiguration}
}
