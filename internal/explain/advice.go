package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// advise names the sort of an add-on's or object's root cause, and the next step. It does not read the message.
func advise(ref object.Ref, status addon.Status) (cause, next string) {
	if next := nextStep(ref, status.Cause); next != "" {
		return string(status.Cause.Type), next
	}
	switch {
	case status.State == addon.Suspended:
		return string(fault.Suspended), "Run keelson resume " + ref.Name + ", or undo the field of its own API that suspends it."
	case status.Stalled || status.State == addon.Failed:
		return string(addon.Failed), "Fix the error above, then apply again or run: keelson retry " + ref.Name
	}
	return cmp.Or(string(status.State), "Unknown"), "Nothing has failed so far; follow it with: keelson status --watch"
}

// nextStep returns "" for a cause of no known type.
func nextStep(ref object.Ref, cause fault.Cause) string {
	subject := cause.Object
	switch cause.Type {
	case fault.ImagePull:
		return "Check the image's name and tag, and that the nodes can reach its registry with a pull secret for it."
	case fault.OutOfMemory:
		return "Raise the container's memory limit."
	case fault.CrashLoop:
		return fmt.Sprintf("Read why the container exits: kubectl logs --previous --namespace %s %s --container %s", subject.Namespace, subject.Name, cause.Detail)
	case fault.Unschedulable:
		return "Add a node that fits the pod, or change its requests, node selector or tolerations."
	case fault.PodSecurity:
		return "Give the pod a security context that meets the level, or change the namespace's pod-security.kubernetes.io/enforce label."
	case fault.Quota:
		return fmt.Sprintf("Raise ResourceQuota %s, or fit the add-on's requests and limits to it.", cause.Detail)
	case fault.MissingSecret, fault.MissingConfigMap:
		return fmt.Sprintf("Create %s, or correct the reference to it.", subject)
	case fault.MissingNamespace:
		return fmt.Sprintf("Add %s to the manifests, or have the add-on create it.", subject)
	case fault.MissingCRD:
		return "Add the add-on or the CustomResourceDefinition that brings this kind, or turn off what uses it."
	case fault.MissingDependency:
		return fmt.Sprintf("Add %s to the manifests, or correct the reference to it.", cmp.Or(cause.Detail, subject.String()))
	case fault.Webhook:
		return "Get the pods behind the webhook's Service ready, or remove the webhook configuration if its add-on is gone."
	case fault.APIService:
		return fmt.Sprintf("Get the pods behind its Service ready; kubectl describe apiservice %s says what the API server sees.", subject.Name)
	case fault.FieldConflict:
		return fmt.Sprintf("Stop %s from setting the field or drop it from the add-on; or let the add-on force conflicts.", cause.Detail)
	case fault.Immutable:
		return "Undo the change to that field, or delete the object so that it is made anew."
	case fault.Hook:
		return fmt.Sprintf("Read the hook's log, fix the cause, and run keelson retry %s: kubectl logs --namespace %s %s/%s", ref.Name, subject.Namespace, subject.Kind, subject.Name)
	case fault.SourceRefused:
		return "Check the source's credentials, and the CA or host key that it is trusted by."
	case fault.SourceUnreachable:
		return "Check the source's address, and that it can be reached from where Keelson runs. What is installed keeps running."
	case fault.ClusterUnreachable:
		return "Check the add-on's kubeconfig, and that its cluster can be reached from where Keelson runs."
	case fault.Held:
		return fmt.Sprintf(`The layer is on hold. Change its manifest and apply it, or run: kubectl patch %s %s --type merge --patch '{"spec":{"hold":false}}'`,
			strings.ToLower(subject.Kind), subject.Name)
	case fault.Suspended:
		if cause.Detail == "" {
			return "Run: keelson resume " + subject.Name
		}
		return fmt.Sprintf("Set spec.%s of %s to false.", cause.Detail, subject)
	case fault.DataLoss:
		return "Move the data away, or consent to its loss with --allow-data-loss."
	case fault.Cycle:
		return "Remove one dependency of the cycle."
	case fault.NoOperator:
		return "Run keelson apply again, or start the operator."
	}
	return ""
}
