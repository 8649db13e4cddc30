package explain

import (
	"cmp"
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// advisor words the next step for the add-on that has a cause.
type advisor struct {
	*Cluster
	cause fault.Cause
	// name is the add-on's, and remote the context of the cluster that it deploys to, if that is another.
	name, remote string
}

// advise names the sort of a root cause, and the next step. It does not read the message.
func (c *Cluster) advise(root object.Ref) (cause, next string) {
	status := c.subjects[root]
	a := advisor{Cluster: c, cause: status.Cause, name: c.Name(cmp.Or(status.holder, root))}
	if row := c.subjects[status.holder].row; row != nil {
		a.remote = row.Context
	}
	cause, next = string(status.Cause.Type), a.nextStep()
	switch {
	case status.Cause.Undone:
		return cause, a.afterRemedy(next)
	case status.Cause.Expires && status.State == addon.Failed:
		return cause, "Fix the cause of the failure, then apply again or run " + a.keelson("retry", a.name) +
			". Its pods get deleted; to keep their logs, remove its ttlSecondsAfterFinished or hook-failed delete policy."
	case status.Cause.Type == fault.Hook && status.State == addon.Applying:
		return cause, "Helm waits for a hook; follow it with: " + a.hookLog()
	case status.State == addon.Failed && status.Stalled && status.Cause.KeepsPodsDown() && (!status.Applied || status.Cause.Type == fault.ContainerFailed):
		return cause, fmt.Sprintf("That attempt is not retried automatically. Once the cause is fixed, run %s or apply a change. %s", a.keelson("retry", a.name), next)
	case next != "":
		return cause, next
	case status.State == addon.Suspended:
		return string(fault.Suspended), "Run " + a.keelson("resume", a.name) + ", or unset the field in its spec that suspends it."
	case status.Stalled || status.State == addon.Failed:
		return string(addon.Failed), "Fix the error, then apply again or run: " + a.keelson("retry", a.name)
	case c.viewer.NoOperator && !status.Applied && status.State != addon.Checking:
		return string(fault.NoOperator), applyAgain
	}
	return cmp.Or(string(status.State), "Unknown"), "Nothing has failed so far; follow it with: " + a.keelson("status", "--watch")
}

const applyAgain = "Run keelson apply again, or start the operator."

// afterRemedy gives no command that names a pod or a hook, since those went with their revision.
func (a advisor) afterRemedy(next string) string {
	if kind := a.cause.Object.GroupKind(); next == "" || kind == object.Pod || kind == object.Job {
		next = "Fix the cause of that failure."
	}
	return "The failed revision was undone, and its pods are gone. " + next + " Then apply again, or run: " + a.keelson("retry", a.name)
}

// nextStep returns "" for a cause of no known type.
func (a advisor) nextStep() string {
	subject, detail := a.cause.Object, a.cause.Detail
	switch a.cause.Type {
	case fault.ImagePull:
		return "Check the image's name and tag, and that the nodes can reach its registry with a pull secret for it."
	case fault.OutOfMemory:
		return "Raise the container's memory limit."
	case fault.CrashLoop:
		return "Read why the container exits: " + a.kubectl("logs", "--previous", "--namespace", subject.Namespace, subject.Name, "--container", detail)
	case fault.ContainerFailed:
		return "Read why the container failed: " + a.kubectl("logs", "--namespace", subject.Namespace, subject.Name, "--container", detail)
	case fault.Unschedulable:
		return "Add a node that fits the pod, or change its requests, node selector or tolerations."
	case fault.PodSecurity:
		return "Give the pod a security context that meets the level, or change the namespace's pod-security.kubernetes.io/enforce label."
	case fault.Quota:
		return fmt.Sprintf("Raise ResourceQuota %s, or fit the add-on's requests and limits to it.", detail)
	case fault.PodsRefused:
		return "Create the objects that its pods need, such as their ServiceAccount, or fix the pod spec that the API server rejects."
	case fault.Paused:
		return "Set spec.paused to false in its manifest. If it was paused by hand, run: " +
			a.kubectl("rollout", "resume", "--namespace", subject.Namespace, "deployment/"+subject.Name)
	case fault.Finalizer:
		return "If it is not deleted, check that the finalizer's controller is running, and why it waits: " + a.describe(subject)
	case fault.MissingSecret, fault.MissingConfigMap:
		return fmt.Sprintf("Create %s, or correct the reference to it.", subject)
	case fault.MissingNamespace:
		return fmt.Sprintf("Add %s to the manifests, or have the add-on create it.", subject)
	case fault.MissingCRD:
		if detail != "" {
			return "Install the CRD of this kind, or accept that its objects are left out: add --leave-out " + shellescape.Quote(detail) + " to keelson apply."
		}
		return "Add the add-on or the CustomResourceDefinition that provides this kind, or disable the feature that uses it."
	case fault.MissingDependency:
		return fmt.Sprintf("Add %s to the manifests, or correct the reference to it.", cmp.Or(detail, subject.String()))
	case fault.Webhook:
		return "Get the pods behind the webhook's Service ready, or remove the webhook configuration if its add-on is gone."
	case fault.APIService:
		return "Get the pods behind its Service ready. To see what the API server sees, run: " + a.kubectl("describe", "apiservice", subject.Name)
	case fault.FieldConflict:
		return fmt.Sprintf("Stop %s from setting the field, remove the field from the add-on, or let the add-on force conflicts.", detail)
	case fault.Immutable:
		return "Undo the change to that field, or delete the object so that it is recreated."
	case fault.Hook:
		return fmt.Sprintf("Read the hook's log, fix the cause, and run %s: %s", a.keelson("retry", a.name), a.hookLog())
	case fault.SourceRefused:
		return "Check the source's credentials, and its CA certificate or SSH host key."
	case fault.SourceUnreachable:
		return "Check the source's address, and that it can be reached from where Keelson runs. Installed add-ons keep running."
	case fault.ClusterUnreachable:
		return "Check the add-on's kubeconfig, and that its cluster can be reached from where Keelson runs."
	case fault.Held:
		return "The layer is on hold. Change its manifest and apply it, or run: " +
			a.viewer.command("kubectl", "patch", strings.ToLower(subject.Kind), subject.Name, "--type", "merge", "--patch", `{"spec":{"hold":false}}`)
	case fault.Suspended:
		if detail == "" {
			return "Run: " + a.keelson("resume", cmp.Or(a.names()[subject], subject.Name))
		}
		return fmt.Sprintf("Set spec.%s of %s to false.", detail, subject)
	case fault.RolledBack:
		return "Fix its manifest and apply it. To try the present manifest again, run: " + a.keelson("resume", cmp.Or(a.names()[subject], subject.Name))
	case fault.Unmanaged:
		return fmt.Sprintf("Remove the annotation or label that keeps %s from being updated, or revert the change in its manifest.", subject)
	case fault.Gone:
		if detail != "" {
			return strings.ToUpper(detail[:1]) + detail[1:] + "."
		}
	case fault.DataLoss:
		return "Move the data elsewhere, or accept its loss with --allow-data-loss."
	case fault.ReadyExpr:
		return fmt.Sprintf("Change %s so that it meets the readyExpr, or change the expression.", subject)
	case fault.Cycle:
		return "Remove one dependency of the cycle."
	case fault.NoOperator:
		return applyAgain
	case fault.AwaitingApproval:
		return fmt.Sprintf("To let wave %s start, run: %s", detail, a.keelson("fleet", "approve", subject.Name))
	case fault.Halted:
		return a.seeCluster() + " Fix that and apply again, or go back with: " + a.keelson("fleet", "undo", subject.Name)
	case fault.ClusterFailed:
		return a.seeCluster() + " Fix that and apply again, or run: " + a.keelson("retry", a.name)
	}
	return ""
}

func (a advisor) describe(ref object.Ref) string {
	args := []string{"describe", strings.ToLower(ref.GroupKind().String()), ref.Name}
	if ref.Namespace != "" {
		args = append(args, "--namespace", ref.Namespace)
	}
	return a.kubectl(args...)
}

func (a advisor) hookLog() string {
	hook := a.cause.Object
	return a.kubectl("logs", "--namespace", hook.Namespace, hook.Kind+"/"+hook.Name)
}

func (a advisor) seeCluster() string {
	command := a.keelson("fleet", "status", a.cause.Object.Name)
	if a.cause.Detail != "" {
		command = Viewer{Kubeconfig: a.viewer.Kubeconfig, Context: a.cause.Detail}.command("keelson", "status")
	}
	return "See what failed with " + command + "."
}

func (a advisor) keelson(args ...string) string { return a.viewer.command("keelson", args...) }

// kubectl is for the cluster that has the add-on's objects.
func (a advisor) kubectl(args ...string) string {
	if a.remote != "" {
		return Viewer{Context: a.remote}.command("kubectl", args...)
	}
	return a.viewer.command("kubectl", args...)
}

// command returns a line that can be pasted into a shell.
func (v Viewer) command(program string, args ...string) string {
	words := append([]string{program}, args...)
	if v.Kubeconfig != "" {
		words = append(words, "--kubeconfig", v.Kubeconfig)
	}
	if v.Context != "" {
		words = append(words, "--context", v.Context)
	}
	return shellescape.QuoteCommand(words)
}
