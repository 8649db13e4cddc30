package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// Patience is how long an object may be unready before its pods and events are read. Most
	// become ready sooner, at no cost in requests.
	Patience = time.Second

	logLines   = 10
	logBytes   = 4096
	logTimeout = 2 * time.Second
)

// Explain adds to a verdict the cause that a person can act on, from the object's pods and
// events. It does its best: what cannot be read is left out.
func Explain(ctx context.Context, view *cluster.View, o *object.Object, verdict Result) Result {
	if verdict.Ready || o.Deleting() {
		return verdict
	}
	pods := podsOf(ctx, view, o)
	for _, pod := range pods {
		cause, container := trouble(pod)
		verdict.PodFailure = cause != "" && pod.Spec.NodeName != ""
		if cause == "" && pod.Status.Phase != corev1.PodSucceeded && !podReady(pod) {
			cause = lastWarning(ctx, view, pod)
		}
		if cause == "" {
			continue
		}
		if o.Kind != object.Pod.Kind {
			cause = "pod " + pod.Name + ": " + cause
		}
		verdict.Message += after(cause)
		verdict.Log = tail(ctx, view.Cluster(), pod, container)
		return verdict
	}
	if refused := condition(o.ToUnstructured(), "ReplicaFailure"); refused.Status == "True" {
		verdict.Message += after(refused.Message)
	} else if len(pods) == 0 {
		verdict.Message += after(lastWarning(ctx, view, o))
	}
	return verdict
}

// podsOf returns the pods of a workload, the newest first.
func podsOf(ctx context.Context, view *cluster.View, o *object.Object) []*corev1.Pod {
	found := []*object.Object{o}
	if kind := o.Ref().GroupKind(); kind != object.Pod {
		var workload struct {
			Spec struct {
				Selector *metav1.LabelSelector `json:"selector"`
			} `json:"spec"`
		}
		if object.PodSpecPath(kind) == nil || o.Decode(&workload) != nil || workload.Spec.Selector == nil {
			return nil
		}
		selector, err := metav1.LabelSelectorAsSelector(workload.Spec.Selector)
		if err != nil || selector.Empty() {
			return nil
		}
		found, _ = view.List(ctx, cluster.Query{Kind: object.Pod, Namespace: o.Namespace, Labels: selector.String()})
	}
	var pods []*corev1.Pod
	for _, candidate := range found {
		if pod := new(corev1.Pod); !candidate.Deleting() && candidate.Decode(pod) == nil {
			pods = append(pods, pod)
		}
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return pods
}

// trouble reads from a pod's status why it does not run, and which container's log may say more.
func trouble(pod *corev1.Pod) (cause string, container *corev1.ContainerStatus) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return "cannot be scheduled" + after(c.Message), nil
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := ptr.Deref(c.State.Waiting, corev1.ContainerStateWaiting{})
		switch waiting.Reason {
		case "", "ContainerCreating", "PodInitializing":
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
			return "image pull failed" + after(cmp.Or(waiting.Message, c.Image)), nil
		case "CrashLoopBackOff":
			return fmt.Sprintf("container %s is in a crash loop%s", c.Name, exit(c.LastTerminationState.Terminated)), &c
		default:
			return fmt.Sprintf("container %s cannot start%s", c.Name, after(cmp.Or(waiting.Message, waiting.Reason))), nil
		}
		if ended := c.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return fmt.Sprintf("container %s failed%s", c.Name, exit(ended)), &c
		}
		// A Job's container that keeps failing would otherwise seem well during each attempt.
		if ended := c.LastTerminationState.Terminated; c.State.Running != nil && ended != nil && pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure {
			return fmt.Sprintf("container %s is running again after it failed%s", c.Name, exit(ended)), &c
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return cmp.Or(pod.Status.Message, pod.Status.Reason, "failed"), nil
	}
	return "", nil
}

func exit(ended *corev1.ContainerStateTerminated) string {
	switch {
	case ended == nil:
		return ""
	case ended.Reason == "OOMKilled":
		return " (out of memory)"
	default:
		return fmt.Sprintf(" (exit code %d)", ended.ExitCode)
	}
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func lastWarning(ctx context.Context, view *cluster.View, o metav1.Object) string {
	found, _ := view.List(ctx, cluster.Query{
		Kind: schema.GroupKind{Kind: "Event"}, Namespace: o.GetNamespace(),
		Fields: "involvedObject.uid=" + string(o.GetUID()),
	})
	var last corev1.Event
	for _, candidate := range found {
		var event corev1.Event
		if candidate.Decode(&event) != nil || event.LastTimestamp.Before(&last.LastTimestamp) {
			continue
		}
		// A claim that cannot be bound says why in an event of type Normal.
		if event.Type == corev1.EventTypeWarning || event.Reason == "FailedBinding" {
			last = event
		}
	}
	return last.Message
}

// tail returns the end of a failed container's log, or else its termination message.
func tail(ctx context.Context, c *cluster.Cluster, pod *corev1.Pod, container *corev1.ContainerStatus) string {
	if container == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	log, err := c.Typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{
		Container: container.Name, Previous: container.State.Terminated == nil,
		TailLines: ptr.To[int64](logLines), LimitBytes: ptr.To[int64](logBytes),
	}).DoRaw(ctx)
	if err == nil && len(log) > 0 {
		return strings.TrimSpace(string(log))
	}
	if ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated); ended != nil {
		return strings.TrimSpace(ended.Message)
	}
	return ""
}
