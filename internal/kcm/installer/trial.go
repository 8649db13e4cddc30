package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
)

// noKubeconfig ends a trial. The controller manager checks its flags, feature gates and controller
// names before it reads its kubeconfig, and until then it neither listens nor connects.
const noKubeconfig = "/keelson-trial/no-kubeconfig"

// try runs the node's own image with the new flags, in a pod of its own, before anything is changed.
func (in *installer) try(ctx context.Context, candidate *kubeadm.Manifest) error {
	in.Log.Info("trying the flags")
	pods, name := in.api.CoreV1().Pods(kubeadm.Namespace), ""
	defer func() { tidy(ctx, name, pods.Delete) }()
	return in.await(ctx, "a trial of the flags", func(ctx context.Context) error {
		if name == "" {
			created, err := pods.Create(ctx, trialPod(candidate, in.Node, in.owner(ctx)), metav1.CreateOptions{})
			if err != nil {
				return err
			}
			name = created.Name
		}
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return judgeTrial(pod)
	})
}

// owner lets the garbage collector remove what a killed installer leaves.
func (in *installer) owner(ctx context.Context) []metav1.OwnerReference {
	self, err := in.api.CoreV1().Pods(kubeadm.Namespace).Get(ctx, in.Pod, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: self.Name, UID: self.UID}}
}

func trialPod(candidate *kubeadm.Manifest, node string, owner []metav1.OwnerReference) *corev1.Pod {
	c, spec := candidate.Container(), candidate.Pod.Spec
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "keelson-trial-", OwnerReferences: owner},
		Spec: corev1.PodSpec{
			NodeName: node, HostNetwork: true, RestartPolicy: corev1.RestartPolicyNever, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			ServiceAccountName: kubeadm.InstallerName, AutomountServiceAccountToken: ptr.To(false), SecurityContext: spec.SecurityContext, Volumes: spec.Volumes,
			Containers: []corev1.Container{{
				Name: c.Name, Image: c.Image, ImagePullPolicy: corev1.PullIfNotPresent, Env: c.Env, VolumeMounts: c.VolumeMounts, SecurityContext: c.SecurityContext,
				Command: c.Command, Args: append(slices.Clone(c.Args), "--kubeconfig="+noKubeconfig),
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
}

func judgeTrial(pod *corev1.Pod) error {
	for _, status := range pod.Status.ContainerStatuses {
		switch ended, waiting := status.State.Terminated, status.State.Waiting; {
		case waiting != nil:
			return fmt.Errorf("%s %s", waiting.Reason, waiting.Message)
		case ended == nil:
		case strings.Contains(ended.Message, noKubeconfig):
			return nil
		case ended.ExitCode >= 128:
			// It was killed or never started, which says nothing of the flags.
			return failf(kubeadm.InstallerFailed, "the trial of the flags %s", describeExit(ended))
		default:
			return failf(kubeadm.OperandFailed, "nothing was changed, because in a trial %s %s", status.Name, describeExit(ended))
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return failf(kubeadm.InstallerFailed, "the trial of the flags could not run: %s", pod.Status.Message)
	}
	return fmt.Errorf("its pod %s has not finished", pod.Name)
}
