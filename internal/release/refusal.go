package release

import (
	"context"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

const admissionGroup = admissionv1.GroupName

// Writes are what a revision does to the cluster. They tell whether an object that a dry run refuses is certain
// to be refused when its turn comes.
type Writes struct {
	// Hooks run before the objects are written.
	Hooks   []*object.Object
	Objects []*object.Object
	// Previous returns an object's last manifest, or nil.
	Previous func(object.Ref) *object.Object
}

// HooksOf returns the hooks that run on an event, such as "pre-upgrade".
func (c Contents) HooksOf(event string) []*object.Object {
	return slices.DeleteFunc(slices.Clone(c.Hooks), func(hook *object.Object) bool { return !slices.Contains(eventsOf(hook), event) })
}

// MayMend returns the hook or object that may make the server take a manifest whose dry run ended in err.
func (w Writes) MayMend(ctx context.Context, applier apply.Applier, manifest *unstructured.Unstructured, err error) (by object.Ref, found bool) {
	r := refusalOf(object.RefOf(manifest), err)
	if r.source == byPolicy {
		r.params = paramsOf(ctx, applier, err)
	}
	if r.source == byValidation && len(w.Hooks) > 0 && !graph.IsCustom(r.ref.Group) {
		r.malformed = isMalformed(ctx, applier, manifest)
	}
	return w.mender(r)
}

// refusalSource is the part of the API server that refused an object.
type refusalSource int

const (
	byValidation refusalSource = iota // which here includes a field conflict
	byAllocator
	byAuthorizer
	byAdmissionPlugin
	byPolicy
	byWebhook
	byUnreachableWebhook
)

type refusal struct {
	ref    object.Ref
	source refusalSource
	// params is the kind that a policy takes its parameters from.
	params schema.GroupKind
	// malformed says that the manifest is invalid even as a new object.
	malformed bool
}

var policyName = regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'`)

func refusalOf(ref object.Ref, err error) refusal {
	r, text := refusal{ref: ref}, err.Error()
	_, unreachable := fault.UnreachableWebhook(err)
	switch {
	case unreachable:
		r.source = byUnreachableWebhook
	case strings.Contains(text, `admission webhook "`):
		r.source = byWebhook
	case policyName.MatchString(text):
		r.source = byPolicy
	case apierrors.IsInvalid(err) && strings.Contains(text, "already allocated"):
		r.source = byAllocator
	case apierrors.IsForbidden(err) && (strings.Contains(text, `" cannot `) || strings.Contains(text, "attempting to grant RBAC")):
		r.source = byAuthorizer
	case apierrors.IsForbidden(err):
		r.source = byAdmissionPlugin
	}
	return r
}

func paramsOf(ctx context.Context, applier apply.Applier, refusal error) schema.GroupKind {
	policies := applier.Cluster.Unimpersonated().Typed.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	policy, err := policies.Get(ctx, policyName.FindStringSubmatch(refusal.Error())[1], metav1.GetOptions{})
	if err != nil || policy.Spec.ParamKind == nil {
		return schema.GroupKind{}
	}
	return schema.FromAPIVersionAndKind(policy.Spec.ParamKind.APIVersion, policy.Spec.ParamKind.Kind).GroupKind()
}

// isMalformed reports whether validation would refuse the manifest as a new object too.
func isMalformed(ctx context.Context, applier apply.Applier, manifest *unstructured.Unstructured) bool {
	err := applier.DryRunCreate(ctx, manifest)
	return (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) && refusalOf(object.RefOf(manifest), err).source == byValidation
}

// mender is the decision of MayMend.
func (w Writes) mender(r refusal) (by object.Ref, found bool) {
	for _, hook := range w.Hooks {
		// A program, or the controller of a custom kind, may do anything.
		acts := runsPods(hook.Ref()) || graph.IsCustom(hook.Ref().Group) || hook.Ref() == r.ref
		if (acts && !r.malformed) || r.dependsOn(hook) {
			return hook.Ref(), true
		}
	}
	for _, o := range w.Objects {
		if o.Ref() != r.ref && KindOrder(o.Kind) <= KindOrder(r.ref.Kind) && r.dependsOn(o) && changes(w.Previous(o.Ref()), o) {
			return o.Ref(), true
		}
	}
	return object.Ref{}, false
}

// admissionKinds are those that the API server's own admission plugins read.
var admissionKinds = []string{"Namespace", "ResourceQuota", "LimitRange", "ServiceAccount", "PriorityClass", "StorageClass", "RuntimeClass"}

// dependsOn reports whether the server may have gone by another object in its refusal.
func (r refusal) dependsOn(other *object.Object) bool {
	kind := other.Ref().GroupKind()
	switch r.source {
	case byValidation:
		definition, isCRD := other.Definition()
		return isCRD && definition.Kind == r.ref.GroupKind()
	case byAllocator:
		return kind == r.ref.GroupKind()
	case byAuthorizer:
		return kind.Group == rbacv1.GroupName
	case byAdmissionPlugin:
		return slices.Contains(admissionKinds, kind.Kind) && !graph.IsCustom(kind.Group)
	case byPolicy:
		return kind == r.params || kind == object.Namespace || kind.Group == admissionGroup
	case byUnreachableWebhook:
		return kind == object.Namespace || kind.Group == admissionGroup
	}
	return true // A webhook may read anything.
}

// changes overlooks metadata, which most charts change with each version. A Namespace's labels select its policies.
func changes(previous, next *object.Object) bool {
	if previous == nil {
		return true
	}
	before, after := previous.ToUnstructured().Object, next.ToUnstructured().Object
	if next.Ref().GroupKind() != object.Namespace {
		delete(before, "metadata")
		delete(after, "metadata")
	}
	return object.Digest(before) != object.Digest(after)
}
