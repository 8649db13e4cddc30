package apply

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// ownership divides the fields of a live object between its owner and everybody else.
type ownership struct {
	ref     object.Ref
	created metav1.Time
	origin  origin
	// inherited is set if the API's original controller made the add-on the object's controller, and
	// Keelson has applied nothing since. That took the object whole: the garbage collector deletes it.
	inherited bool
	// own and others are the managedFields entries of each side. Those of subresources and of
	// Keelson's bookkeeping are on neither.
	own, others []managedFields
	// ownFields and otherFields are their unions.
	ownFields, otherFields *fieldpath.Set
}

type managedFields struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

// ownershipOf counts as the owner's the fields of its manager, and those of any program that wrote its
// marks: the helm command, an API's original controller, a restore from a backup.
func ownershipOf(ref object.Ref, live metav1.Object, owner Owner) ownership {
	o := ownership{ref: ref, created: live.GetCreationTimestamp(), ownFields: fieldpath.NewSet(), otherFields: fieldpath.NewSet()}
	if record, err := readRecord(live); err == nil {
		o.origin = record.Origin
	}
	marks, ownManagers := marksOf(live, owner)
	var entries []managedFields
	for _, entry := range live.GetManagedFields() {
		if entry.Subresource != "" || entry.Manager == cluster.ControllerManager {
			continue
		}
		fields := storedFields(ref, fieldsOf(entry))
		entries = append(entries, managedFields{entry, fields})
		if !isEditor(entry.Manager) && !fields.Intersection(marks).Empty() {
			ownManagers = append(ownManagers, entry.Manager)
		}
	}
	for _, entry := range entries {
		if slices.Contains(ownManagers, entry.Manager) {
			o.own, o.ownFields = append(o.own, entry), o.ownFields.Union(entry.fields)
		} else {
			o.others, o.otherFields = append(o.others, entry), o.otherFields.Union(entry.fields)
		}
	}
	applied := slices.ContainsFunc(o.own, func(entry managedFields) bool { return Applier{Owner: owner}.applied(entry.ManagedFieldsEntry) })
	controller := metav1.GetControllerOfNoCopy(live)
	o.inherited = !applied && controller != nil && owner.Controller != nil && controller.UID == owner.Controller.UID
	return o
}

// marksOf returns the paths of an owner's marks, and its manager. For another add-on's object, or a
// hook, it returns those of any owner.
func marksOf(live metav1.Object, owner Owner) (marks *fieldpath.Set, managers []string) {
	annotation := func(key string) fieldpath.Path { return fieldpath.MakePathOrDie("metadata", "annotations", key) }
	if !owner.Owns(live) {
		return fieldpath.NewSet(annotation(AnnotationOwner), annotation(annotationRelease), annotation(annotationHook)), nil
	}
	marks = fieldpath.NewSet()
	for key := range owner.Annotations {
		marks.Insert(annotation(key))
	}
	for key := range owner.Labels {
		marks.Insert(fieldpath.MakePathOrDie("metadata", "labels", key))
	}
	return marks, []string{owner.Manager}
}

// storedFields leaves out the status, and counts the keys of a Secret's stringData as those of its data.
func storedFields(ref object.Ref, fields *fieldpath.Set) *fieldpath.Set {
	if ref.GroupKind() == object.Secret {
		for _, key := range pathsOf(fields.WithPrefix(fieldpath.FieldNameElement("stringData"))) {
			fields.Insert(append(fieldpath.MakePathOrDie("data"), key...))
		}
		fields = fields.RecursiveDifference(fieldpath.NewSet(fieldpath.MakePathOrDie("stringData")))
	}
	return fields.RecursiveDifference(fieldpath.NewSet(fieldpath.MakePathOrDie("status")))
}

var (
	metadataFields = fieldpath.NewSet(fieldpath.MakePathOrDie("metadata"))
	// automaticMetadata is written by kubectl and the API server, and says nothing about an object.
	automaticMetadata = fieldpath.NewSet(
		fieldpath.MakePathOrDie("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"),
		fieldpath.MakePathOrDie("metadata", "labels", "kubernetes.io/metadata.name"),
	)
)

// partial reports whether the object existed before its owner wrote to it, and has content that only
// others own. isDefault picks the fields that the API server filled in, which their creator owns too.
func (o ownership) partial(isDefault func(fieldpath.Path) bool) bool {
	if len(o.own) == 0 || o.inherited || o.origin == originCreated {
		return false
	}
	leaves := o.ownFields.Union(o.otherFields).Leaves()
	content := leaves.RecursiveDifference(metadataFields)
	ownContent := content.Intersection(o.ownFields)
	// A manifest that has only metadata would not have led to any default.
	onlyMetadata := o.ownFields.RecursiveDifference(metadataFields).Empty()
	theirs := fieldpath.NewSet()
	for _, path := range pathsOf(content.Difference(o.ownFields)) {
		if onlyMetadata || !isDefault(path) {
			theirs.Insert(path)
		}
	}
	if !theirs.Empty() {
		return o.origin == originAdopted || o.othersWroteFirst() || slices.ContainsFunc(o.others, func(entry managedFields) bool {
			return o.mayHaveCreated(entry, entry.fields.Intersection(theirs).Size(), ownContent.Size())
		})
	}
	// Where neither side has content, as in a ServiceAccount, the metadata is all there is. A
	// Namespace's content is the objects in it, which the guard looks after.
	metadata := leaves.Difference(content).Difference(o.ownFields).Difference(automaticMetadata)
	return onlyMetadata && !metadata.Empty() && o.ref.GroupKind() != object.Namespace && (o.origin == originAdopted || o.othersWroteFirst())
}

// othersWroteFirst looks for a field of the owner's that somebody else had made. An update, unlike
// an apply, owns only the fields, maps and lists that it added or changed.
func (o ownership) othersWroteFirst() bool {
	for _, entry := range o.others {
		if entry.Operation != metav1.ManagedFieldsOperationUpdate {
			continue
		}
		leaves := entry.fields.Leaves()
		for _, path := range pathsOf(entry.fields) {
			// An empty map of the owner's, which somebody has filled, proves nothing.
			if hasAtOrBelow(o.ownFields, path) && (!o.ownFields.Has(path) || leaves.Has(path)) {
				return true
			}
		}
	}
	return false
}

// mayHaveCreated judges another manager by the times of the entries, and by the number of content
// fields on each side. A manager's time is that of its last change, to the second.
func (o ownership) mayHaveCreated(entry managedFields, theirs, own int) bool {
	atCreation := func(e managedFields) bool { return e.Time == nil || !o.created.Before(e.Time) }
	ownAtCreation := slices.ContainsFunc(o.own, atCreation)
	updated := entry.Operation == metav1.ManagedFieldsOperationUpdate
	switch {
	case theirs == 0, entry.Manager == "clusterrole-aggregation-controller":
		return false
	case ownAtCreation && !atCreation(entry):
		return false
	case o.ref.GroupKind() == object.Secret && updated && !entry.fields.Has(fieldpath.MakePathOrDie("type")) && len(o.others) == 1:
		return false // Whoever creates a Secret owns its type, so this manager only filled it in.
	case own == 0:
		return true
	}
	return atCreation(entry) && theirs >= own && (!updated || !ownAtCreation)
}

// builtinDefaults names the fields of built-in kinds that the API server or a controller of
// Kubernetes fills in. A manifest without them is still whole.
var builtinDefaults = []string{
	// Workloads
	"replicas", "revisionHistoryLimit", "progressDeadlineSeconds", "maxSurge", "maxUnavailable", "partition", "podManagementPolicy",
	"whenDeleted", "whenScaled", "backoffLimit", "completionMode", "completions", "parallelism", "manualSelector", "podReplacementPolicy",
	"suspend", "concurrencyPolicy", "failedJobsHistoryLimit", "successfulJobsHistoryLimit", "minReplicas", "metrics",
	// Pods
	"dnsPolicy", "restartPolicy", "schedulerName", "terminationGracePeriodSeconds", "enableServiceLinks", "serviceAccount", "securityContext",
	"imagePullPolicy", "resources", "terminationMessagePath", "terminationMessagePolicy", "hostPort", "defaultMode", "apiVersion", "divisor",
	"expirationSeconds", "scheme", "path", "failureThreshold", "successThreshold", "periodSeconds", "timeoutSeconds", "creationTimestamp",
	// Services and policies
	"type", "protocol", "targetPort", "sessionAffinity", "internalTrafficPolicy", "externalTrafficPolicy", "allocateLoadBalancerNodePorts",
	"policyTypes", "podSelector", "preemptionPolicy",
	// Storage
	"volumeMode", "volumeName", "storageClassName", "claimRef", "persistentVolumeReclaimPolicy", "reclaimPolicy", "volumeBindingMode",
	"attachRequired", "fsGroupPolicy", "podInfoOnMount", "requiresRepublish", "seLinuxMount", "storageCapacity", "volumeLifecycleModes",
	// Webhooks, CRDs and APIServices
	"caBundle", "failurePolicy", "matchPolicy", "namespaceSelector", "objectSelector", "reinvocationPolicy", "port",
	"strategy", "listKind", "singular",
}

// isBuiltinDefault never picks a key that a user chose, such as one of a ConfigMap.
func isBuiltinDefault(ref object.Ref, path fieldpath.Path) bool {
	switch kind := ref.GroupKind(); {
	case kind == object.ConfigMap, kind == object.Secret:
		return len(path) == 1 && nameOf(path) == "type"
	case graph.IsCustom(ref.Group):
		return false
	case path[len(path)-1].Value != nil:
		path = path[:len(path)-1] // An item of a set goes by the name of the set.
	}
	return slices.Contains(builtinDefaults, nameOf(path))
}
