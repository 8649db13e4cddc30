package explain

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

// cause is a sort of trouble. It is told by its words, since that is all that the API server, the
// kubelet and a stored condition give. In next, $name is the add-on and other words are groups of sign.
type cause struct {
	name string
	sign *regexp.Regexp
	next string
}

// causes come in order of depth: a hook may fail because its image cannot be pulled.
var causes = []cause{
	{"ImagePull", regexp.MustCompile(`image pull failed`),
		"Check the image's name and tag, and that the nodes can reach its registry with a pull secret for it."},
	{"OutOfMemory", regexp.MustCompile(`\(out of memory\)`), "Raise the container's memory limit."},
	{"CrashLoop", regexp.MustCompile(`(?:(?P<namespace>[a-z0-9-]+)/\S+ .*pod (?P<pod>[a-z0-9.-]+): )?container (?P<container>[a-z0-9.-]+) is in a crash loop`),
		"Read why the container exits: kubectl logs --previous --namespace $namespace $pod --container $container"},
	{"Unschedulable", regexp.MustCompile(`cannot be scheduled`),
		"Add a node that fits the pod, or change its requests, node selector or tolerations."},
	{"PodSecurity", regexp.MustCompile(`violates PodSecurity`),
		"Give the pod a security context that meets the level, or change the namespace's pod-security.kubernetes.io/enforce label."},
	{"Quota", regexp.MustCompile(`(?:exceeded|failed) quota: (?P<quota>[a-z0-9.-]+)`),
		"Raise ResourceQuota $quota, or fit the add-on's requests and limits to it."},
	{"MissingSecret", regexp.MustCompile(`(?i)secret "?(?P<secret>[a-z0-9./-]+)"?,? (?:which )?(?:does not exist|not found)`),
		"Create Secret $secret, or correct the reference to it."},
	{"MissingConfigMap", regexp.MustCompile(`(?i)configmap "?(?P<map>[a-z0-9./-]+)"?,? (?:which )?(?:does not exist|not found)`),
		"Create ConfigMap $map, or correct the reference to it."},
	{"MissingNamespace", regexp.MustCompile(`Namespace (?P<namespace>[a-z0-9.-]+), which does not exist`),
		"Add Namespace $namespace to the manifests, or have the add-on create it."},
	{"MissingCRD", regexp.MustCompile(`waits for the CRD of|it renders where the cluster serves`),
		"Add the add-on or the CustomResourceDefinition that brings this kind, or turn off what uses it."},
	{"Webhook", regexp.MustCompile(`webhook \S+ has no ready endpoints|failed calling webhook`),
		"Get the pods behind the webhook's Service ready, or remove the webhook configuration if its add-on is gone."},
	{"APIService", regexp.MustCompile(`APIService (?P<api>[a-z0-9.-]+) is not available`),
		"Get the pods behind its Service ready; kubectl describe apiservice $api says what the API server sees."},
	{"FieldConflict", regexp.MustCompile(`conflicts? with "(?P<manager>[^"]+)"`),
		"Stop $manager from setting the field or drop it from the add-on; or let the add-on force conflicts."},
	{"Immutable", regexp.MustCompile(`(?i)field is immutable|may not change once set`),
		"Undo the change to that field, or delete the object so that it is made anew."},
	{"Hook", regexp.MustCompile(`hook.* (?P<kind>Job|Pod) (?P<namespace>[a-z0-9-]+)/(?P<hook>[a-z0-9.-]+)`),
		"Read the hook's log, mend the cause, and run keelson retry $name: kubectl logs --namespace $namespace $kind/$hook"},
	{"SourceRefused", regexp.MustCompile(`(?i)unauthorized|authentication|host key|\b40[13]\b|certificate signed by unknown`),
		"Check the source's credentials, and the CA or host key that it is trusted by."},
	{"SourceUnreachable", regexp.MustCompile(`(?i)connection refused|no such host|i/o timeout|cannot be reached|\b50[234]\b`),
		"Check the source's address, and that it can be reached from where Keelson runs. What is installed keeps running."},
	{"Held", regexp.MustCompile(`hold: false in AddonsLayer (?P<layer>[a-z0-9.-]+)`),
		`The layer is on hold. Change its manifest and apply it, or run: kubectl patch addonslayer $layer --type merge --patch '{"spec":{"hold":false}}'`},
	{"Suspended", regexp.MustCompile(`run: keelson resume (?P<addon>[a-z0-9.-]+)`), "Run: keelson resume $addon"},
	{"Suspended", regexp.MustCompile(`set suspend: false`), "Set its spec.suspend to false."},
	{"DataLoss", regexp.MustCompile(`--allow-data-loss`), "Move the data away, or consent to its loss with --allow-data-loss."},
	{"Cycle", regexp.MustCompile(`dependency cycle`), "Remove one dependency of the cycle."},
	{"MissingDependency", regexp.MustCompile(`waits for (?P<other>.+), which does not exist`),
		"Add $other to the manifests, or correct the reference to it."},
	{"NoOperator", regexp.MustCompile(`waits for keelson apply|has not been applied yet`), "Run keelson apply again, or start the operator."},
}

// advise names the sort of a root cause, and the next step.
func advise(ref object.Ref, standing addon.Status) (name, next string) {
	for _, c := range causes {
		if match := c.sign.FindStringSubmatchIndex(standing.Message); match != nil {
			template := addonName.ReplaceAllLiteralString(c.next, ref.Name)
			return c.name, strings.Join(strings.Fields(string(c.sign.ExpandString(nil, template, standing.Message, match))), " ")
		}
	}
	switch {
	case standing.State == addon.Suspended:
		return "Suspended", "Run keelson resume " + ref.Name + ", or undo the field of its own API that suspends it."
	case standing.Stalled || standing.State == addon.Failed:
		return "Failed", "Mend what the message names and apply again, or run: keelson retry " + ref.Name
	}
	return cmp.Or(string(standing.State), "Unknown"), "Nothing has failed so far; follow it with: keelson status --watch"
}

var addonName = regexp.MustCompile(`\$name\b`)
