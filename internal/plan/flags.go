package plan

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/object"
)

var (
	clusterRole        = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}
	clusterRoleBinding = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}

	// versionField matches where the add-ons' APIs name the version of a chart or a source.
	versionField = lazy.Regexp(`^spec\.(version|chart\.spec\.version|ref\.(tag|semver|digest|commit|branch|name))$`)
	longDigest   = lazy.Regexp(`(sha256:[0-9a-f]{12})[0-9a-f]+`)
	imageField   = lazy.Regexp(`(^|\.)(image|imageName|image\.(tag|digest|repository))$`)
)

func (a *Addon) flag(kind RiskKind, ref object.Ref, format string, args ...any) {
	risk := Risk{Kind: kind, Object: ref, Message: fmt.Sprintf(format, args...)}
	if !slices.Contains(a.Risks, risk) {
		a.Risks = append(a.Risks, risk)
	}
}

// flagVersions flags the versions and images among the masked fields of a change.
func (a *Addon) flagVersions(change Change) {
	for _, field := range change.Fields {
		before, hadText := field.Before.(string)
		after, hasText := field.After.(string)
		switch {
		case !hadText || !hasText || before == after || change.GroupKind() == object.CRD:
		case change.Ref == a.Ref && versionField().MatchString(field.Path):
			a.flag(Version, change.Ref, "version %s to %s", before, after)
		case imageField().MatchString(field.Path):
			a.flag(Image, change.Ref, "image %s to %s", withShortDigest(before), withShortDigest(withoutRepository(after, before)))
		}
	}
}

func withShortDigest(image string) string { return longDigest().ReplaceAllString(image, "$1") }

// withoutRepository shortens an image to its tag and digest, if the other is of the same repository.
func withoutRepository(image, other string) string {
	name := strings.LastIndexByte(image, '/') + 1
	if end := strings.IndexAny(image[name:], ":@"); end > 0 && strings.HasPrefix(other, image[:name+end+1]) {
		return image[name+end+1:]
	}
	return image
}

func (a *Addon) flagDeletions(deleted []object.Ref) {
	switch others := object.Without(deleted, []object.Ref{a.Ref}); {
	case len(others) < len(deleted) && len(others) > 0:
		a.flag(Deletion, a.Ref, "is removed, with %s", object.Abridge(others))
	case len(others) < len(deleted):
		a.flag(Deletion, a.Ref, "is removed")
	case len(others) > 0:
		a.flag(Deletion, a.Ref, "deletes %s", object.Abridge(others))
	}
}

// flagLoss flags a deleted object that may hold data. Only the cluster knows whether it does.
func (a *Addon) flagLoss(shown object.Ref, o *object.Object) {
	if !apply.MayHoldData(o) {
		return
	}
	with := map[string]string{
		object.Namespace.Kind: "all that is in it", object.CRD.Kind: "all objects of its kind", "StatefulSet": "its PersistentVolumeClaims",
		object.PVC.Kind: "its volume", "PersistentVolume": "its data", "IPPool": "its addresses",
	}[o.Kind]
	if with == "" {
		with = "the pod network"
	}
	a.flag(DataLoss, shown, "is deleted, and with it %s", with)
}

// hasRules reports whether flagRules looks into objects of a kind.
func hasRules(kind schema.GroupKind) bool {
	return kind == object.CRD || kind == clusterRole || kind == clusterRoleBinding
}

// flagRules flags what a CRD or a cluster-wide role newly says. before is nil for a new object.
func (a *Addon) flagRules(ref object.Ref, before, after *object.Object) {
	switch ref.GroupKind() {
	case object.CRD:
		if changes := crdChanges(before, after); len(changes) > 0 {
			a.flag(CRDChange, ref, "%s", strings.Join(changes, "; "))
		}
	case clusterRole:
		old, next := decoded[rbacv1.ClusterRole](before), decoded[rbacv1.ClusterRole](after)
		if rights := newRights(old.Rules, next.Rules); len(rights) > 0 {
			a.flag(Rights, ref, "newly allows %s", briefly(rights, "; "))
		}
		if gained := aggregation(next, old); len(gained) > 0 {
			a.flag(Rights, ref, "%s", strings.Join(gained, "; "))
		}
	case clusterRoleBinding:
		old, next := decoded[rbacv1.ClusterRoleBinding](before), decoded[rbacv1.ClusterRoleBinding](after)
		var subjects []string
		for _, subject := range next.Subjects {
			if old.RoleRef.Name != next.RoleRef.Name || !slices.Contains(old.Subjects, subject) {
				subjects = append(subjects, object.Ref{Kind: subject.Kind, Namespace: subject.Namespace, Name: subject.Name}.String())
			}
		}
		if len(subjects) > 0 {
			a.flag(Rights, ref, "grants ClusterRole %s to %s", next.RoleRef.Name, briefly(subjects, ", "))
		}
	}
}

// decoded is zero for no object. The checks have reported one that does not decode.
func decoded[T any](o *object.Object) (typed T) {
	if o != nil {
		_ = o.Decode(&typed)
	}
	return typed
}

// newRights words what the old rules do not allow, with Secrets and wildcards first.
func newRights(old, next []rbacv1.PolicyRule) (rights []string) {
	_, uncovered := rbacvalidation.Covers(old, next)
	verbs := map[string][]string{}
	var targets []string
	for _, rule := range uncovered {
		target := strings.Join(rule.NonResourceURLs, "")
		if len(rule.Resources) > 0 {
			target = schema.GroupResource{Group: rule.APIGroups[0], Resource: rule.Resources[0]}.String()
		}
		if len(rule.ResourceNames) > 0 {
			target += " named " + rule.ResourceNames[0]
		}
		if verbs[target] == nil {
			targets = append(targets, target)
		}
		if !slices.Contains(verbs[target], rule.Verbs[0]) {
			verbs[target] = append(verbs[target], rule.Verbs[0])
		}
	}
	var others []string
	for _, target := range targets {
		text := strings.Join(verbs[target], ", ") + " on " + target
		if target == "secrets" || strings.Contains(text, "*") || slices.ContainsFunc(verbs[target], escalates) {
			rights = append(rights, text)
		} else {
			others = append(others, text)
		}
	}
	return append(rights, others...)
}

func escalates(verb string) bool {
	return verb == "escalate" || verb == "bind" || verb == "impersonate"
}

// aggregation words how a role newly takes in the rules of others, or adds to theirs.
func aggregation(next, old rbacv1.ClusterRole) (changes []string) {
	if next.AggregationRule != nil && object.Digest(next.AggregationRule) != object.Digest(old.AggregationRule) {
		changes = append(changes, "aggregates the rules of other roles")
	}
	for label, value := range next.Labels {
		if _, role, adds := strings.Cut(label, "/aggregate-to-"); adds && value == "true" && old.Labels[label] != value {
			changes = append(changes, "adds its rules to "+role)
		}
	}
	slices.Sort(changes)
	return changes
}

// briefly joins the first few of a list, and counts the rest.
func briefly(texts []string, separator string) string {
	const shown = 4
	if len(texts) <= shown {
		return strings.Join(texts, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(texts[:shown], separator), separator, len(texts)-shown)
}
