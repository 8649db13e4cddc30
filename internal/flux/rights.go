package flux

import (
	"cmp"
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// ReadRights reads the bindings that name an account, cluster-wide and in its own and the given
// namespaces, and their roles. So a grant wakes the add-on, and a set removes the add-on before its
// rights. It does its best: without it the add-on is only retried later.
func (in Inputs) ReadRights(ctx context.Context, account object.Ref, namespaces ...string) {
	if in.Env.Observing() {
		return
	}
	namespaces = append([]string{"", account.Namespace}, namespaces...)
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		kind := schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"}
		if namespace == "" {
			kind.Kind = "ClusterRoleBinding"
		}
		bindings, _ := in.Env.List(ctx, cluster.Query{Kind: kind, Namespace: namespace})
		for _, o := range bindings {
			var binding rbacv1.RoleBinding // The two kinds have one shape.
			names := func(subject rbacv1.Subject) bool {
				return subject.Kind == rbacv1.ServiceAccountKind && subject.Name == account.Name && cmp.Or(subject.Namespace, namespace) == account.Namespace
			}
			if o.Decode(&binding) != nil || !slices.ContainsFunc(binding.Subjects, names) {
				continue
			}
			role := object.Ref{Group: rbacv1.GroupName, Kind: binding.RoleRef.Kind, Name: binding.RoleRef.Name}
			if role.Kind == "Role" {
				role.Namespace = namespace
			}
			_, _ = in.Env.Get(ctx, o.Ref())
			_, _ = in.Env.Get(ctx, role)
		}
	}
}
