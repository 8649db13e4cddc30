package health

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// Patience is how long an object may be unready before its pods and events are read. Most
	// become ready sooner, at no cost in requests.
	Patience = time.Second

	// failedCreate is the reason that every controller gives for a pod that it could not create.
	failedCreate = "FailedCreate"

	logLines   = 10
	logBytes   = 4096
	logTimeout = 2 * time.Second
)

// Explain adds to a result the cause that a person can act on, from the object's pods and
// events. It does its best: what cannot be read is left out.
func Explain(ctx context.Context, view *cluster.View, o *object.Object, result Result) Result {
	if result.Ready || o.Deleting() {
		return result
	}
	result = explainByPods(ctx, view, o, result)
	if result.Cause.Type != "" {
		result.Cause.In = o.Ref()
	}
	return result
}

var podInMessage = regexp.MustCompile(`: pod [a-z0-9.-]+: `)

// WithoutPod takes the pod's name out of a message of Explain, for when that pod is gone.
func WithoutPod(message string) string { return podInMessage.ReplaceAllString(message, ": ") }

func explainByPods(ctx context.Context, view *cluster.View, o *object.Object, result Result) Result {
	pods := podsOf(ctx, view, o)
	for _, pod := range pods {
		found := podProblem(pod)
		result.PodFailure = found.message != "" && pod.Spec.NodeName != ""
		if found.message == "" && pod.Status.Phase != corev1.PodSucceeded && !podReady(pod) {
			found = reported(lastWarning(ctx, view, pod).Message)
		}
		if found.message == "" {
			continue
		}
		// A message may be recorded, and then outlasts a pod that expires.
		if goesOnceFailed(o) {
			found.cause.Expires = found.cause.Object.GroupKind() == object.Pod
		} else if o.Kind != object.Pod.Kind {
			found.message = "pod " + pod.Name + ": " + found.message
		}
		result.Log = tail(ctx, view.Cluster(), pod, found.container)
		return result.with(found)
	}
	u := o.ToUnstructured()
	if refused := condition(u, "ReplicaFailure"); refused.Status == "True" {
		return result.with(reportedBy(refused.Reason, refused.Message))
	}
	if len(pods) == 0 {
		warning := lastWarning(ctx, view, o)
		return result.with(reportedBy(warning.Reason, warning.Message))
	}
	// Only an event tells why a StatefulSet or a DaemonSet lacks some of its pods. One from before the newest pod is overtaken.
	if int64(len(pods)) < rolloutOf(u).wanted {
		warning := lastWarning(ctx, view, o)
		if warning.Reason == failedCreate && !warning.LastTimestamp.Before(&pods[0].CreationTimestamp) && podReady(pods[0]) {
			return result.with(reportedBy(warning.Reason, warning.Message))
		}
	}
	return result
}

// goesOnceFailed reports whether the cluster or Helm deletes a Job or a hook that has failed, and its pods.
func goesOnceFailed(o *object.Object) bool {
	return o.Expires() || strings.Contains(o.Annotations["helm.sh/hook-delete-policy"], "hook-failed")
}

// HookCause is the cause of a wait for a hook, or of its failure, where its log is what tells more.
func HookCause(hook *object.Object) fault.Cause {
	return fault.Cause{Type: fault.Hook, Object: hook.Ref(), Expires: goesOnceFailed(hook)}
}

// problem is why an object is not ready. The zero value means that none was found.
type problem struct {
	message string
	cause   fault.Cause
	// container, if set, is the one whose log may say more.
	container *corev1.ContainerStatus
}

// reported is a problem of which Kubernetes gives only a text.
func reported(message string) problem {
	return problem{message: message, cause: fault.CauseInText(message)}
}

// reportedBy is reported for a workload's own condition or event, which has a reason.
func reportedBy(reason, message string) problem {
	found := reported(message)
	if reason == failedCreate || reason == "ReplicaSetCreateError" {
		found.cause = cmp.Or(found.cause, fault.Cause{Type: fault.PodsRefused})
	}
	return found
}

func (r Result) with(found problem) Result {
	r.Message += after(found.message)
	r.Cause = cmp.Or(found.cause, r.Cause)
	return r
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

// podProblem reads from a pod's status why it does not run.
func podProblem(pod *corev1.Pod) problem {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return problem{message: "cannot be scheduled" + after(c.Message), cause: fault.Cause{Type: fault.Unschedulable}}
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := ptr.Deref(c.State.Waiting, corev1.ContainerStateWaiting{})
		switch waiting.Reason {
		case "", "ContainerCreating", "PodInitializing":
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
			return problem{message: "image pull failed" + after(cmp.Or(waiting.Message, c.Image)), cause: fault.Cause{Type: fault.ImagePull}}
		case "CrashLoopBackOff":
			return exited(pod, &c, fault.CrashLoop, "is in a crash loop", c.LastTerminationState.Terminated)
		default:
			message := fmt.Sprintf("container %s cannot start%s", c.Name, after(cmp.Or(waiting.Message, waiting.Reason)))
			return problem{message: message, cause: cmp.Or(fault.CauseInText(waiting.Message), causeIn(pod, &c, fault.ContainerFailed))}
		}
		last := c.LastTerminationState.Terminated
		// Between two back-offs a container runs and ends, which must not look like a recovery.
		restarted := pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && last != nil && !c.Ready
		switch ended := c.State.Terminated; {
		case ended != nil && ended.ExitCode != 0 && restarted:
			return exited(pod, &c, fault.CrashLoop, "is in a crash loop", ended)
		case ended != nil && ended.ExitCode != 0:
			return exited(pod, &c, fault.ContainerFailed, "failed", ended)
		case c.State.Running != nil && restarted && c.RestartCount > 1 && last.ExitCode != 0:
			return exited(pod, &c, fault.CrashLoop, "is in a crash loop", last)
		case c.State.Running != nil && last != nil && pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure:
			return exited(pod, &c, fault.CrashLoop, "is running again after it failed", last)
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return reported(cmp.Or(pod.Status.Message, pod.Status.Reason, "failed"))
	}
	return problem{}
}

func causeIn(pod *corev1.Pod, container *corev1.ContainerStatus, sort fault.CauseType) fault.Cause {
	return fault.Cause{Type: sort, Object: object.NewRef(object.Pod, pod.Namespace, pod.Name), Detail: container.Name}
}

// exited describes a container that has ended, with how it ended if that is known.
func exited(pod *corev1.Pod, container *corev1.ContainerStatus, sort fault.CauseType, state string, ended *corev1.ContainerStateTerminated) problem {
	found := problem{message: "container " + container.Name + " " + state, cause: causeIn(pod, container, sort), container: container}
	switch {
	case ended == nil:
	case ended.Reason == "OOMKilled":
		found.message += " (out of memory)"
		found.cause = fault.Cause{Type: fault.OutOfMemory}
	default:
		found.message += fmt.Sprintf(" (exit code %d)", ended.ExitCode)
	}
	return found
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func lastWarning(ctx context.Context, view *cluster.View, o metav1.Object) corev1.Event {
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
	return last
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
