package health

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// rollout is how far the pods of a Deployment, a ReplicaSet, a StatefulSet or a DaemonSet have come.
type rollout struct {
	// observed is set once the counts are of the present generation.
	observed                        bool
	wanted, current, ready, updated int64
	// available leaves out pods that have not been ready for minReadySeconds. A StatefulSet's is not read.
	available int64
	// Under onDelete no pod is replaced for a new template, and otherwise none below the partition.
	onDelete  bool
	partition int64
	// paused is set for a Deployment that scales, and replaces no pod.
	paused bool
}

func rolloutOf(u *unstructured.Unstructured) rollout {
	count := func(path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(u.Object, path...)
		return n
	}
	r := rollout{
		observed: count("status", "observedGeneration") >= u.GetGeneration(),
		wanted:   count("spec", "replicas"), current: count("status", "replicas"), updated: count("status", "updatedReplicas"),
		ready: count("status", "readyReplicas"), available: count("status", "readyReplicas"),
		onDelete:  text(u, "spec", "updateStrategy", "type") == "OnDelete",
		partition: count("spec", "updateStrategy", "rollingUpdate", "partition"),
	}
	if u.GetKind() == object.DaemonSet.Kind {
		r.wanted, r.current = count("status", "desiredNumberScheduled"), count("status", "currentNumberScheduled")
		r.ready, r.available, r.updated = count("status", "numberReady"), count("status", "numberAvailable"), count("status", "updatedNumberScheduled")
	}
	if u.GetKind() == object.Deployment.Kind {
		r.available = count("status", "availableReplicas")
		r.paused, _, _ = unstructured.NestedBool(u.Object, "spec", "paused")
	}
	return r
}

// judge takes kstatus's verdict, but for OnDelete. There kstatus calls any StatefulSet ready, and has a
// DaemonSet wait for an update that nothing is going to make. It also has a paused Deployment wait with nothing left to do.
func (r rollout) judge(ref object.Ref, done bool) Result {
	toUpdate := r.wanted - r.partition
	if r.onDelete {
		done, toUpdate = r.observed && r.current == r.wanted && min(r.ready, r.available) >= r.wanted, 0
	}
	if r.paused {
		done = r.observed && r.current == r.wanted && min(r.updated, r.ready, r.available) >= r.wanted
	}
	switch {
	case done:
		return Result{Ready: true, Note: r.note(ref)}
	case !r.observed:
		return unready(ref, "waits for its controller")
	case r.paused && (r.updated < r.current || (r.current == 0 && r.wanted > 0)):
		return unready(ref, "is paused, with %d of %d updated", r.updated, max(r.current, r.wanted)).because(fault.Cause{Type: fault.Paused, Object: ref})
	case r.ready < r.wanted:
		return unready(ref, "has %d of %d ready", r.ready, r.wanted)
	case r.updated < toUpdate:
		return unready(ref, "is rolling out, with %d of %d updated", r.updated, toUpdate)
	}
	return unready(ref, "is finishing its rollout")
}

// note counts the pods that the update strategy leaves on an old template.
func (r rollout) note(ref object.Ref) string {
	old := fmt.Sprintf("%s has %d of %d pods on an old template", ref, r.current-r.updated, r.current)
	switch {
	case r.updated >= r.current:
	case r.onDelete:
		return old + "; with updateStrategy OnDelete, delete a pod to update it"
	case r.partition > 0:
		return fmt.Sprintf("%s; lower its partition of %d to update them", old, r.partition)
	}
	return ""
}
