package calico

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	cniPluginName = "calico-cni-plugin"

	// CNIProtector is the finalizer on the accounts and rights of calico-node and the CNI plugin, without
	// which no pod on the pod network can stop. Remove it once the workloads of later stages are gone.
	CNIProtector = "tigera.io/cni-protector"
)

const (
	read   = "get list watch"
	manage = "get list watch create update delete"
	// calicoGroups are both of Calico's API groups.
	calicoGroups = publicGroup + " " + storageGroup
	coreGroup    = ""

	policyResources = "networkpolicies globalnetworkpolicies stagednetworkpolicies stagedglobalnetworkpolicies hostendpoints networksets"
)

// allow builds a rule from lists that are separated by spaces.
func allow(verbs, groups, resources string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: strings.Split(groups, " "), Resources: strings.Fields(resources), ResourceNames: names}
}

// felixRules are what Felix needs of the datastore, whether directly or through Typha.
func felixRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		allow(read, coreGroup, "pods nodes namespaces endpoints services"),
		allow("list watch", coreGroup, "serviceaccounts"),
		allow("patch update", coreGroup, "nodes/status"),
		allow("patch", coreGroup, "pods/status"),
		allow("list watch", "discovery.k8s.io", "endpointslices"),
		allow("list watch", "networking.k8s.io", "networkpolicies"),
		allow("list watch", "policy.networking.k8s.io", "clusternetworkpolicies adminnetworkpolicies baselineadminnetworkpolicies"),
		allow(read, "kubevirt.io", "virtualmachineinstancemigrations"),
		allow(read, calicoGroups, policyResources+" stagedkubernetesnetworkpolicies globalnetworksets"),
		allow(read, calicoGroups, "bgpconfigurations bgpfilters bgppeers globalbgpconfigs globalfelixconfigs ipreservations caliconodestatuses"),
		allow(read+" create update", calicoGroups, "felixconfigurations clusterinformations ippools"),
		allow(read+" create", calicoGroups, "tiers"),
		allow(manage, calicoGroups, "blockaffinities ipamblocks"),
		allow("get list create update delete", calicoGroups, "ipamhandles"),
		allow("get", calicoGroups, "ipamconfigurations"),
	}
}

func nodeRules() []rbacv1.PolicyRule {
	return append(felixRules(),
		allow("get", coreGroup, "configmaps"),
		allow("create", coreGroup, "serviceaccounts/token", cniPluginName),
		allow("create update", calicoGroups, "bgpconfigurations"),
		allow("get list create update delete", calicoGroups, "ipamconfigurations ipamconfigs"),
		allow("update", calicoGroups, "caliconodestatuses caliconodestatuses/status"),
	)
}

func cniPluginRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		allow("get", coreGroup, "pods nodes namespaces"),
		allow("patch", coreGroup, "pods/status"),
		allow("get", "kubevirt.io", "virtualmachineinstances virtualmachines"),
		allow("get list create update delete", calicoGroups,
			"clusterinformations ippools ipreservations blockaffinities ipamblocks ipamhandles ipamconfigurations ipamconfigs"),
	}
}

func kubeControllersRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		allow(read, coreGroup, "pods nodes namespaces endpoints"),
		allow(read+" update", coreGroup, "services services/status"),
		allow("get", "apps", "daemonsets", NodeName),
		allow(read, "apiextensions.k8s.io", "customresourcedefinitions"),
		allow(read, "kubevirt.io", "virtualmachineinstances virtualmachines"),
		allow(manage, calicoGroups, policyResources+" blockaffinities ipamblocks ipamhandles ipamconfigurations ipamconfigs"),
		allow(read+" create update", calicoGroups, "clusterinformations tiers kubecontrollersconfigurations kubecontrollersconfigurations/status"),
		allow("list watch update", calicoGroups, "ippools ippools/status"),
		allow("list", calicoGroups, "ipreservations"),
		allow(read+" create update patch", "migration.projectcalico.org", "datastoremigrations datastoremigrations/status"),
	}
}

func useSecurityContext(name string) rbacv1.PolicyRule {
	return allow("use", "security.openshift.io", "securitycontextconstraints", name)
}

func (r renderer) rbac() []KubeObject {
	objects := slices.Concat(
		r.account(NodeName, "privileged", nodeRules()),
		r.account(cniPluginName, "", cniPluginRules()),
		r.account(TyphaName, "nonroot-v2", felixRules()),
		r.account(KubeControllersName, "nonroot-v2", kubeControllersRules()),
	)
	// tigera-operator cannot read its own Secrets without this, should the cluster go back to it.
	objects = append(objects, &rbacv1.RoleBinding{
		ObjectMeta: named("tigera-operator-secrets"),
		RoleRef:    roleRef("ClusterRole", "tigera-operator-secrets"),
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: r.facts.operatorNamespace(), Name: "tigera-operator"}},
	})
	switch r.Spec.KubernetesProvider {
	case operatorv1.ProviderOpenShift:
		objects = append(objects, clusterBinding(KubeControllersName+"-endpoint-controller", "system:controller:endpoint-controller", KubeControllersName))
	case operatorv1.ProviderDockerEE:
		// Docker Enterprise admits privileged pods only from administrators' accounts.
		objects = append(objects, clusterBinding("calico-cluster-admin", "cluster-admin", NodeName, cniPluginName))
	}
	return r.own(objects...)
}

// account returns a ServiceAccount with its role. On OpenShift the role also admits its pods, if it has any.
func (r renderer) account(name, securityContext string, rules []rbacv1.PolicyRule) []KubeObject {
	if r.on(operatorv1.ProviderOpenShift) && securityContext != "" {
		rules = append(rules, useSecurityContext(securityContext))
	}
	return []KubeObject{
		&corev1.ServiceAccount{ObjectMeta: named(name)},
		clusterRole(name, rules...),
		clusterBinding(name, name, name),
	}
}

func clusterRole(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules}
}

func clusterBinding(name, role string, accounts ...string) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: name}, RoleRef: roleRef("ClusterRole", role), Subjects: subjects(accounts...)}
}

func roleRef(kind, name string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
}

func subjects(accounts ...string) []rbacv1.Subject {
	return transform(accounts, func(name string) rbacv1.Subject {
		return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: name}
	})
}
