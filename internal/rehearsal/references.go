package rehearsal

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// reference is an object without which a kubelet starts no pod, or one key of it.
type reference struct {
	object.Ref
	key string
}

// referencesOf lists what a workload's pods cannot start without.
func referencesOf(workload *object.Object) (refs []reference) {
	pod := workload.PodSpec()
	if pod == nil {
		return nil
	}
	add := func(kind, name, key string, optional *bool) {
		ref := reference{object.Ref{Kind: kind, Namespace: workload.Namespace, Name: name}, key}
		if name != "" && !ptr.Deref(optional, false) && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	add(serviceAccount, pod.ServiceAccountName, "", nil)
	for _, volume := range pod.Volumes {
		if from := volume.ConfigMap; from != nil {
			add(object.ConfigMap.Kind, from.Name, "", from.Optional)
		}
		if from := volume.Secret; from != nil {
			add(object.Secret.Kind, from.SecretName, "", from.Optional)
		}
		for _, projection := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if from := projection.ConfigMap; from != nil {
				add(object.ConfigMap.Kind, from.Name, "", from.Optional)
			}
			if from := projection.Secret; from != nil {
				add(object.Secret.Kind, from.Name, "", from.Optional)
			}
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, source := range container.EnvFrom {
			if from := source.ConfigMapRef; from != nil {
				add(object.ConfigMap.Kind, from.Name, "", from.Optional)
			}
			if from := source.SecretRef; from != nil {
				add(object.Secret.Kind, from.Name, "", from.Optional)
			}
		}
		for _, variable := range container.Env {
			source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if from := source.ConfigMapKeyRef; from != nil {
				add(object.ConfigMap.Kind, from.Name, from.Key, from.Optional)
			}
			if from := source.SecretKeyRef; from != nil {
				add(object.Secret.Kind, from.Name, from.Key, from.Optional)
			}
		}
	}
	return refs
}

const (
	serviceAccount = "ServiceAccount"
	// podsNeed begins the message of a reference that is not met.
	podsNeed = "its pods need "
)

// workload is one that an add-on applies.
type workload struct {
	*object.Object
	// item is the workload's own, or that of its release.
	item  *preflight.Item
	addon object.Ref
}

// workloadsOf leaves out hooks, whose inputs may be gone with them. set applies the folder's own objects.
func workloadsOf(folder *preflight.Folder, set object.Ref) (all []workload) {
	add := func(item *preflight.Item, by object.Ref, objects ...*object.Object) {
		for _, o := range objects {
			if object.PodSpecPath(o.Ref().GroupKind()) != nil {
				all = append(all, workload{o, item, by})
			}
		}
	}
	for _, item := range folder.Items {
		switch {
		case item.Rendering != nil:
			add(item, item.Object.Ref(), item.Rendering.Objects...)
		case item.Parent != nil:
			add(item, item.Parent.Object.Ref(), item.Object)
		default:
			add(item, set, item.Object)
		}
	}
	return all
}

// missingInput returns why a kubelet would not start a pod that has a reference, which simulated nodes do not mind.
func (s *StandIns) missingInput(ctx context.Context, ref reference) (message string, err error) {
	live, err := s.cluster.Fetch(ctx, ref.Ref, "")
	r := s.current()
	switch {
	case err != nil:
		return "", err
	case live != nil:
		data, _ := live.Object["data"].(map[string]any)
		// One without any data is for a controller to fill.
		if _, has := data[ref.key]; has || ref.key == "" || len(data) == 0 {
			return "", nil
		}
		return fmt.Sprintf(podsNeed+"the key %s, which %s does not have", ref.key, ref.Ref), nil
	case r.defined[ref.Ref], ref.Kind == serviceAccount && !r.dropped[ref.Ref]: // Its add-on, or the server, tells of that.
		return "", nil
	case s.assumeIf(s.standsInFor(ref.Ref), ref.Ref, onlyInRealCluster):
		return "", nil
	}
	return fmt.Sprintf(podsNeed+"%s, which does not exist", ref.Ref), nil
}
