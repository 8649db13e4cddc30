package v1

// The names of the ManagedClusterAddOns.
const (
	ApplicationAddonName     = "application-manager"
	CertPolicyAddonName      = "cert-policy-controller"
	ConfigPolicyAddonName    = "config-policy-controller"
	PolicyFrameworkAddonName = "governance-policy-framework"
	SearchAddonName          = "search-collector"
	// WorkManagerAddonName is always on, and is left to the hub.
	WorkManagerAddonName = "work-manager"
	// IamPolicyAddonName is retired, and is deleted wherever it is found.
	IamPolicyAddonName = "iam-policy-controller"
	// PolicyAddonName was split into the config policy and policy framework add-ons.
	PolicyAddonName = "policy-controller"
)

const (
	// KlusterletAddonNamespace is where the agents run on a managed cluster.
	KlusterletAddonNamespace = "open-cluster-management-agent-addon"
	// UpgradeLabel marked the work of an add-on operator that no longer exists. Nothing reads it.
	UpgradeLabel = "open-cluster-management.io/upgrade"
)

// KlusterletAddons lists the add-ons that a config looks at, and whether it creates and updates each.
var KlusterletAddons = map[string]bool{
	ApplicationAddonName:     true,
	CertPolicyAddonName:      true,
	ConfigPolicyAddonName:    true,
	PolicyFrameworkAddonName: true,
	SearchAddonName:          true,
	WorkManagerAddonName:     false,
	IamPolicyAddonName:       false,
}

// KlusterletAddonImageNames lists the keys of each add-on's images in the hub's image manifest.
var KlusterletAddonImageNames = map[string][]string{
	ApplicationAddonName:     {"multicluster_operators_subscription"},
	CertPolicyAddonName:      {"cert_policy_controller"},
	ConfigPolicyAddonName:    {"config_policy_controller", "kube_rbac_proxy"},
	PolicyFrameworkAddonName: {"governance_policy_framework_addon", "kube_rbac_proxy"},
	SearchAddonName:          {"search_collector"},
	PolicyAddonName:          {"config_policy_controller", "governance_policy_framework_addon"},
}
