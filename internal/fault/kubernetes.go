package fault

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-dev/keelson/internal/object"
)

// The words of Kubernetes for the causes that have no status reason or event reason of their own.
var (
	quotaText    = regexp.MustCompile(`(?:exceeded|failed) quota: ([a-z0-9.-]+)`)
	notFoundText = regexp.MustCompile(`\b(secret|configmap)s? "([a-z0-9.-]+)" not found`)
	conflictText = regexp.MustCompile(`conflicts? with "([^"]+)"`)
	// immutableText holds the ways in which validation says that a field cannot be changed.
	immutableText = []string{
		"immutable", "may not change once set", "cannot change roleRef", "updates to statefulset spec for fields other than",
		"pod updates may not change fields", "updates to parameters are forbidden", "updates to provisioner are forbidden",
		"updates to reclaimPolicy are forbidden",
	}
)

// SaysImmutable reports whether the API server's refusal of an invalid object is about a field that cannot be changed.
func SaysImmutable(message string) bool {
	return slices.ContainsFunc(immutableText, func(words string) bool { return strings.Contains(message, words) })
}

// causeInStatus classifies the API server's own status, whatever has been wrapped around it.
func causeInStatus(err error) Cause {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok:
		return Cause{}
	case apierrors.IsInvalid(status) && SaysImmutable(status.ErrStatus.Message):
		return Cause{Type: Immutable}
	case apierrors.IsNotFound(status):
		return Cause{} // It is about the object of the request, and not about one that this object needs.
	}
	return CauseInText(status.ErrStatus.Message)
}

// CauseInText classifies what Kubernetes said, where only its text is left: in an event, in a
// condition, or in an error of Helm's. It knows none of Keelson's own words.
func CauseInText(text string) Cause {
	if strings.Contains(text, "violates PodSecurity") {
		return Cause{Type: PodSecurity}
	}
	if match := quotaText.FindStringSubmatch(text); match != nil {
		return Cause{Type: Quota, Detail: match[1]}
	}
	if match := notFoundText.FindStringSubmatch(text); match != nil && match[1] == "secret" {
		return Missing(object.NewRef(object.Secret, "", match[2]))
	} else if match != nil {
		return Missing(object.NewRef(object.ConfigMap, "", match[2]))
	}
	if strings.Contains(text, "failed calling webhook") {
		return Cause{Type: Webhook}
	}
	if match := conflictText.FindStringSubmatch(text); match != nil {
		return Cause{Type: FieldConflict, Detail: match[1]}
	}
	if _, fields, invalid := strings.Cut(text, " is invalid: "); invalid && SaysImmutable(fields) {
		return Cause{Type: Immutable}
	}
	return Cause{}
}
