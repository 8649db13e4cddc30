package openshift

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

const (
	recyclerKey       = "recycler-pod.yaml"
	recyclerContainer = "recycler-container"
	// scrub fails if the volume is missing, or if anything is left in it.
	scrub = `shopt -s dotglob nullglob; cd /scrub && rm -rf -- * && left=(*) && ((${#left[@]} == 0))`
)

// recycler writes the template of the pod that empties a released volume.
func (p *planner) recycler() error {
	image, err := p.image("TOOLS_IMAGE", p.storedContainers(recyclerRef, recyclerKey)[recyclerContainer].Image)
	if err != nil {
		return err
	}
	text, err := yaml.Marshal(&corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: "recycler-pod", Namespace: "openshift-infra", Annotations: map[string]string{workloadAnnotation: workloadPreference}},
		Spec: corev1.PodSpec{
			ServiceAccountName: "pv-recycler-controller", RestartPolicy: corev1.RestartPolicyNever, ActiveDeadlineSeconds: ptr.To[int64](60),
			Volumes: []corev1.Volume{{Name: "vol"}},
			Containers: []corev1.Container{{
				Name: recyclerContainer, Image: image, Command: []string{"/bin/bash"}, Args: []string{"-c", scrub}, Resources: requests("10m", "50Mi"),
				VolumeMounts:    []corev1.VolumeMount{{Name: "vol", MountPath: "/scrub"}},
				SecurityContext: &corev1.SecurityContext{RunAsUser: ptr.To[int64](0), ReadOnlyRootFilesystem: ptr.To(true)},
			}},
		},
	})
	if err == nil {
		p.write(recyclerRef, map[string]string{recyclerKey: string(text)}, nil)
	}
	return err
}
