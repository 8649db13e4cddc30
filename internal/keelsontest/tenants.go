package keelsontest

// TenantFlags are those of an operator whose add-ons act as the account of Tenant.
var TenantFlags = []string{"--default-service-account", "tenant", "--no-cross-namespace-refs"}

// Tenant is an account with every right in its own namespace, as `flux create tenant` makes it.
const Tenant = `apiVersion: v1
kind: ServiceAccount
metadata: {name: tenant, namespace: NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant, namespace: NAMESPACE}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: tenant, namespace: NAMESPACE}]`

// ClusterAdmin is an account with every right in the cluster.
func ClusterAdmin(name string) string {
	return `apiVersion: v1
kind: ServiceAccount
metadata: {name: ` + name + `, namespace: NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: NAMESPACE-` + name + `}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: ` + name + `, namespace: NAMESPACE}]`
}
