package apply

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// ErrDataLoss is wrapped by the guard's refusals.
var ErrDataLoss = fault.WithCause(fault.Cause{Type: fault.DataLoss},
	errors.New("pass --allow-data-loss, or annotate the add-on with "+keelsonv1.AnnotationAllowDataLoss+"=true"))

// LossType is a kind of data.
type LossType string

// The kinds of data. Each comment says what Loss.Object is.
const (
	LossVolume     LossType = "Volume"     // The PVC or PersistentVolume.
	LossClaims     LossType = "Claims"     // The StatefulSet that deletes its PVCs.
	LossScaleDown  LossType = "ScaleDown"  // A PVC of a pod that the StatefulSet would no longer have.
	LossContent    LossType = "Content"    // An object in the Namespace, or of the CRD.
	LossField      LossType = "Field"      // An object that has the field.
	LossAddresses  LossType = "Addresses"  // An allocated block of the IP pool.
	LossWanted     LossType = "Wanted"     // An object in the Namespace, or of the CRD, that an add-on still wants.
	LossPodNetwork LossType = "PodNetwork" // A pod that uses the network.
)

// Loss is one example of the data that a deletion or an update would lose.
type Loss struct {
	Type   LossType
	Object object.Ref
	// Field is the path of the field, for LossField.
	Field string
	// WantedBy is the add-on, for LossWanted.
	WantedBy object.Ref
}

// DataLossError is the guard's refusal to delete or update Ref. It wraps ErrDataLoss.
type DataLossError struct {
	Ref  object.Ref
	Loss Loss
}

// Consequence says what would be lost, without the advice on how to consent.
func (e *DataLossError) Consequence() string {
	loss := e.Loss
	what := "also delete " + loss.Object.String()
	switch {
	case loss.Type == LossField:
		return fmt.Sprintf("updating %s would drop the field %s from %s", e.Ref, loss.Field, loss.Object)
	case loss.Type == LossScaleDown:
		return fmt.Sprintf("scaling %s down would delete %s", e.Ref, loss.Object)
	case loss.Type == LossVolume && loss.Object == e.Ref:
		what = "lose its volume"
	case loss.Type == LossClaims && loss.Object == e.Ref:
		what = "also delete its PersistentVolumeClaims"
	case loss.Type == LossClaims:
		what = "also delete the PersistentVolumeClaims of " + loss.Object.String()
	case loss.Type == LossContent && e.Ref.GroupKind() == object.Namespace:
		what += ", and whatever else is in it"
	case loss.Type == LossWanted:
		what += ", which is part of " + loss.WantedBy.String()
	case loss.Type == LossAddresses:
		what = "leave the addresses of " + loss.Object.String() + " without a pool"
	case loss.Type == LossPodNetwork:
		what = "remove the pod network, which " + loss.Object.String() + " uses"
	}
	return fmt.Sprintf("deleting %s would %s", e.Ref, what)
}

func (e *DataLossError) Error() string {
	if e.Loss.Type == LossWanted {
		return e.Consequence() + "; remove it from there first, or keep " + e.Ref.String()
	}
	return e.Consequence() + "; " + ErrDataLoss.Error()
}

func (e *DataLossError) Unwrap() error { return ErrDataLoss }

// refusals are the results of one Check. Its text names the first.
type refusals []*DataLossError

func (r refusals) Error() string {
	if len(r) == 1 {
		return r[0].Error()
	}
	return fmt.Sprintf("%v (and %d more like it)", r[0], len(r)-1)
}

func (r refusals) Unwrap() error { return r[0] }

// DataLosses returns every refusal of the guard that err holds.
func DataLosses(err error) []*DataLossError {
	if all, ok := errors.AsType[refusals](err); ok {
		return all
	}
	if one, ok := errors.AsType[*DataLossError](err); ok {
		return []*DataLossError{one}
	}
	return nil
}

// Calico has its kinds in two groups: that of its CRDs, and that of its API server.
const (
	calicoCRDGroup = "crd.projectcalico.org"
	calicoAPIGroup = "projectcalico.org"
)

var (
	persistentVolume = schema.GroupKind{Kind: "PersistentVolume"}
	statefulSet      = schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}

	ipPools  = []schema.GroupKind{{Group: calicoCRDGroup, Kind: "IPPool"}, {Group: calicoAPIGroup, Kind: "IPPool"}}
	ipBlocks = []schema.GroupKind{{Group: calicoCRDGroup, Kind: "IPAMBlock"}, {Group: calicoAPIGroup, Kind: "IPAMBlock"}}

	// dataKinds can hold data themselves. An object of any other kind can only own one of them.
	dataKinds = append([]schema.GroupKind{object.PVC, persistentVolume, statefulSet, object.DaemonSet, object.Namespace, object.CRD}, ipPools...)
)

// dataFacts is what has been read about an object that is to be deleted.
type dataFacts struct {
	object *object.Object
	// content is an object in the Namespace, or of the CRD, that nobody is deleting.
	content *object.Ref
	// blocks are all of the cluster's, if the object is an IP pool.
	blocks []*object.Object
	// networkUser is a pod that stays, if the object provides the pod network.
	networkUser *object.Ref
	// dependents are the objects of dataKinds that the garbage collector would delete with this one.
	dependents []dataFacts
}

// lossOf returns the first data that deleting an object would lose, or nil.
func lossOf(facts dataFacts) *Loss {
	ref := facts.object.Ref()
	switch kind := ref.GroupKind(); {
	case expendable(facts.object), facts.object.Deleting():
		return nil
	case kind == object.PVC, kind == persistentVolume:
		return &Loss{Type: LossVolume, Object: ref}
	case deletesClaims(facts.object):
		return &Loss{Type: LossClaims, Object: ref}
	case facts.content != nil:
		return &Loss{Type: LossContent, Object: *facts.content}
	case facts.networkUser != nil:
		return &Loss{Type: LossPodNetwork, Object: *facts.networkUser}
	}
	for _, block := range facts.blocks {
		if cidrOf(block).Overlaps(cidrOf(facts.object)) {
			return &Loss{Type: LossAddresses, Object: block.Ref()}
		}
	}
	for _, dependent := range facts.dependents {
		if loss := lossOf(dependent); loss != nil {
			return loss
		}
	}
	return nil
}

// MayHoldData reports whether deleting an object can need consent for its own sake, and not for what it owns.
func MayHoldData(o *object.Object) bool {
	if kind := o.Ref().GroupKind(); !slices.Contains(workloadKinds, kind) {
		return slices.Contains(dataKinds, kind)
	}
	return deletesClaims(o) || providesNetwork(o, "")
}

// expendable reports whether an object itself consents to the loss of its data.
func expendable(o metav1.Object) bool {
	return o.GetAnnotations()[keelsonv1.AnnotationAllowDataLoss] == "true"
}

func deletesClaims(o *object.Object) bool {
	var set appsv1.StatefulSet
	if o.Ref().GroupKind() != statefulSet || o.Decode(&set) != nil {
		return false
	}
	policy := set.Spec.PersistentVolumeClaimRetentionPolicy
	return len(set.Spec.VolumeClaimTemplates) > 0 && policy != nil && policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

// cidrOf returns the range of an IP pool or block. An invalid one overlaps nothing.
func cidrOf(o *object.Object) netip.Prefix {
	var typed struct {
		Spec struct {
			CIDR string `json:"cidr"`
		} `json:"spec"`
	}
	_ = o.Decode(&typed)
	prefix, _ := netip.ParsePrefix(typed.Spec.CIDR)
	return prefix
}

// workloadKinds are those that the annotation keelson.dev/network can declare to be the pod network.
var workloadKinds = []schema.GroupKind{object.DaemonSet, object.Deployment, statefulSet}

// providesNetwork reports whether a workload is the pod network. Its own annotation
// keelson.dev/network decides, then that of its add-on, and then what the graph infers.
func providesNetwork(o *object.Object, addonSays string) bool {
	if !slices.Contains(workloadKinds, o.Ref().GroupKind()) {
		return false
	}
	for _, says := range []string{o.Annotations[keelsonv1.AnnotationNetwork], addonSays} {
		if says == "true" || says == "false" {
			return says == "true"
		}
	}
	return slices.Contains(graph.Describe([]*object.Object{o}).Provides, graph.NetworkFact())
}

// usesNetwork reports whether a pod has an address from the pod network, and still needs it.
func usesNetwork(pod *corev1.Pod) bool {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !pod.Spec.HostNetwork && pod.Status.PodIP != "" && !finished && pod.DeletionTimestamp == nil
}

// incidental reports whether an object is in its Namespace only because of something else.
// release names the Helm release that is being removed, if any.
func incidental(o *object.Object, release string) bool {
	if o.Ref().GroupKind() == object.PVC {
		return false
	}
	ownRecord := release != "" && RecordedRelease(o) == release
	// An object that a set applied is there in its own right, even if it refers to the set.
	derived := len(o.OwnerReferences) > 0 && o.Labels[labelManaged] == ""
	return ownRecord || derived || o.Annotations[annotationHook] != "" || fromPlatform(o) ||
		(o.Kind == "ServiceAccount" && o.Name == "default") || (o.Kind == "ConfigMap" && o.Name == "kube-root-ca.crt")
}

// ephemeralClaimOf returns the pod whose generic ephemeral volume an object is. Kubernetes names
// such a PVC after the pod, and makes the pod its controller.
func ephemeralClaimOf(o *object.Object) *metav1.OwnerReference {
	pod := metav1.GetControllerOfNoCopy(o)
	if o.Ref().GroupKind() != object.PVC || pod == nil || pod.APIVersion != "v1" || pod.Kind != "Pod" || !strings.HasPrefix(o.Name, pod.Name+"-") {
		return nil
	}
	return pod
}
