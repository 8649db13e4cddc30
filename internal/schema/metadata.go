package schema

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// nameRule returns the check of a kind's names. Where the API server has a rule of its own for a kind, it is the loosest one.
func nameRule(gk schema.GroupKind) func(string) []string {
	switch gk.Group {
	case "rbac.authorization.k8s.io", "certificates.k8s.io", "apiregistration.k8s.io", "internal.apiserver.k8s.io", "policy":
		return content.IsPathSegmentName
	}
	switch gk.String() {
	case "Namespace", "Service":
		return content.IsDNS1123Label
	case "Event", "IPAddress.networking.k8s.io", "CSIDriver.storage.k8s.io", "LeaseCandidate.coordination.k8s.io":
		return content.IsPathSegmentName
	default:
		return content.IsDNS1123Subdomain
	}
}

func checkIdentity(r *report, k *kind) {
	reportFirst(r, path{"metadata", "name"}, "is not a valid name", k.checkName(r.object.GetName()))
	if namespace := r.object.GetNamespace(); namespace != "" && k.namespaced {
		reportFirst(r, path{"metadata", "namespace"}, "is not a valid namespace", content.IsDNS1123Label(namespace))
	}
}

func validLabels(labels any, at path, v visitor) {
	for key, value := range labels.(map[string]any) {
		reportFirst(v, append(at, key), "is not a valid label key", content.IsLabelKey(key))
		if text, ok := value.(string); ok {
			reportFirst(v, append(at, key), "is not a valid label value", content.IsLabelValue(text))
		}
	}
}

func validAnnotations(annotations any, at path, v visitor) {
	size := 0
	for key, value := range annotations.(map[string]any) {
		reportFirst(v, append(at, key), "is not a valid annotation key", content.IsLabelKey(strings.ToLower(key)))
		text, _ := value.(string)
		size += len(key) + len(text)
	}
	if size > apivalidation.TotalAnnotationSizeLimitB {
		v.invalid(at, fmt.Sprintf("must add up to at most %d KiB", apivalidation.TotalAnnotationSizeLimitB>>10))
	}
}

// reportFirst reports the first of the library's reasons, without its examples and regular expression.
func reportFirst(v visitor, at path, cause string, reasons []string) {
	if len(reasons) > 0 {
		reason, _, _ := strings.Cut(reasons[0], " (e.g.")
		v.invalid(at, cause+": "+reason)
	}
}
