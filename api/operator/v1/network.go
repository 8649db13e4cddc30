package v1

// CNISpec chooses the plugin that gives pods their network.
type CNISpec struct {
	Type CNIPluginType `json:"type"`
	IPAM *IPAMSpec     `json:"ipam,omitempty"`
	// BinDir is the host directory of CNI programs.
	BinDir string `json:"binDir,omitempty"`
	// ConfDir is the host directory of CNI configuration.
	ConfDir string `json:"confDir,omitempty"`
	// InstallMode has no effect.
	InstallMode CNIInstallMode `json:"installMode,omitempty"`
}

// CNIPluginType is a CNI plugin. With any but its own, Calico only enforces policy.
//
// +kubebuilder:validation:Enum=Calico;GKE;AmazonVPC;AzureVNET
type CNIPluginType string

// The CNI plugins.
const (
	PluginCalico    CNIPluginType = "Calico"
	PluginGKE       CNIPluginType = "GKE"
	PluginAmazonVPC CNIPluginType = "AmazonVPC"
	PluginAzureVNET CNIPluginType = "AzureVNET"
)

// CNIInstallMode says whether third-party CNI programs are installed too.
//
// +kubebuilder:validation:Enum=All;CalicoOnly
type CNIInstallMode string

// The install modes.
const (
	CNIInstallModeAll        CNIInstallMode = "All"
	CNIInstallModeCalicoOnly CNIInstallMode = "CalicoOnly"
)

// IPAMSpec chooses the plugin that gives pods their addresses.
type IPAMSpec struct {
	Type IPAMPluginType `json:"type"`
}

// IPAMPluginType is an address management plugin.
//
// +kubebuilder:validation:Enum=Calico;HostLocal;AmazonVPC;AzureVNET
type IPAMPluginType string

// The IPAM plugins.
const (
	IPAMPluginCalico    IPAMPluginType = "Calico"
	IPAMPluginHostLocal IPAMPluginType = "HostLocal"
	IPAMPluginAmazonVPC IPAMPluginType = "AmazonVPC"
	IPAMPluginAzureVNET IPAMPluginType = "AzureVNET"
)

// CalicoNetworkSpec configures the pod network.
type CalicoNetworkSpec struct {
	// IPPools is filled with defaults if absent. An empty list means that the user makes the pools.
	// +optional
	// +nullable
	// +kubebuilder:validation:MaxItems=25
	IPPools []IPPool `json:"ipPools,omitzero"`

	LinuxDataplane     LinuxDataplaneOption `json:"linuxDataplane,omitempty"`
	BGP                Toggle               `json:"bgp,omitempty"`
	ClusterRoutingMode ClusterRoutingMode   `json:"clusterRoutingMode,omitempty"`
	// MTU is detected on each node if absent.
	MTU                        *int32                    `json:"mtu,omitempty"`
	NodeAddressAutodetectionV4 *NodeAddressAutodetection `json:"nodeAddressAutodetectionV4,omitempty"`
	NodeAddressAutodetectionV6 *NodeAddressAutodetection `json:"nodeAddressAutodetectionV6,omitempty"`

	HostPorts             Toggle                `json:"hostPorts,omitempty"`
	ContainerIPForwarding Toggle                `json:"containerIPForwarding,omitempty"`
	LinuxPodInterfaceType LinuxPodInterfaceType `json:"linuxPodInterfaceType,omitempty"`
	// LinuxPolicySetupTimeoutSeconds is how long a new pod waits for its policy to be programmed.
	LinuxPolicySetupTimeoutSeconds *int32   `json:"linuxPolicySetupTimeoutSeconds,omitempty"`
	Sysctl                         []Sysctl `json:"sysctl,omitempty"`

	// BPFNetworkBootstrap lets calico-node reach the API server's Service without kube-proxy.
	BPFNetworkBootstrap Toggle `json:"bpfNetworkBootstrap,omitempty"`
	// KubeProxyManagement stops kube-proxy while the eBPF dataplane runs.
	KubeProxyManagement Toggle `json:"kubeProxyManagement,omitempty"`

	// MultiInterfaceMode has no effect.
	MultiInterfaceMode MultiInterfaceMode `json:"multiInterfaceMode,omitempty"`
	// WindowsDataplane is refused unless Disabled.
	WindowsDataplane WindowsDataplaneOption `json:"windowsDataplane,omitempty"`
}

// LinuxDataplaneOption is the means by which packets are filtered and forwarded.
//
// +kubebuilder:validation:Enum=Iptables;Nftables;BPF;VPP
type LinuxDataplaneOption string

// The Linux dataplanes.
const (
	LinuxDataplaneIptables LinuxDataplaneOption = "Iptables"
	LinuxDataplaneNftables LinuxDataplaneOption = "Nftables"
	LinuxDataplaneBPF      LinuxDataplaneOption = "BPF"
	LinuxDataplaneVPP      LinuxDataplaneOption = "VPP"
)

// WindowsDataplaneOption is the dataplane of Windows nodes.
//
// +kubebuilder:validation:Enum=HNS;Disabled
type WindowsDataplaneOption string

// The Windows dataplanes.
const (
	WindowsDataplaneHNS      WindowsDataplaneOption = "HNS"
	WindowsDataplaneDisabled WindowsDataplaneOption = "Disabled"
)

// ClusterRoutingMode says what programs the routes of IPIP and unencapsulated pools.
//
// +kubebuilder:validation:Enum=BIRD;Felix
type ClusterRoutingMode string

// The routing modes.
const (
	ClusterRoutingModeBIRD  ClusterRoutingMode = "BIRD"
	ClusterRoutingModeFelix ClusterRoutingMode = "Felix"
)

// LinuxPodInterfaceType is the kind of device that joins a pod to its host.
//
// +kubebuilder:validation:Enum=Veth;Netkit
type LinuxPodInterfaceType string

// The pod interface types.
const (
	LinuxPodInterfaceVeth   LinuxPodInterfaceType = "Veth"
	LinuxPodInterfaceNetkit LinuxPodInterfaceType = "Netkit"
)

// MultiInterfaceMode says how a pod gets more than one interface.
//
// +kubebuilder:validation:Enum=None;Multus
type MultiInterfaceMode string

// The multi-interface modes.
const (
	MultiInterfaceModeNone   MultiInterfaceMode = "None"
	MultiInterfaceModeMultus MultiInterfaceMode = "Multus"
)

// Sysctl is a kernel setting for each pod's network namespace.
type Sysctl struct {
	// +kubebuilder:validation:Enum=net.ipv4.tcp_keepalive_intvl;net.ipv4.tcp_keepalive_probes;net.ipv4.tcp_keepalive_time
	Key   string `json:"key"`
	Value string `json:"value"`
}

// NodeAddressAutodetection picks each node's address by one method. With none, the family is off.
//
// +structType=atomic
// +kubebuilder:validation:XValidation:rule="[self.?firstFound.orValue(false), has(self.kubernetes), self.?interface.orValue(\"\") != \"\", self.?skipInterface.orValue(\"\") != \"\", self.?canReach.orValue(\"\") != \"\", size(self.?cidrs.orValue([])) > 0].filter(set, set).size() < 2",message="set at most one method"
type NodeAddressAutodetection struct {
	FirstFound *bool                         `json:"firstFound,omitempty"`
	Kubernetes KubernetesAutodetectionMethod `json:"kubernetes,omitempty"`
	// Interface is a regular expression for the interface to use.
	Interface string `json:"interface,omitempty"`
	// SkipInterface is a regular expression for the interfaces to pass over.
	SkipInterface string `json:"skipInterface,omitempty"`
	// CanReach picks the address from which this host or address is reached.
	CanReach string   `json:"canReach,omitempty"`
	CIDRS    []string `json:"cidrs,omitempty"`
}

// KubernetesAutodetectionMethod takes the address from the Node object.
//
// +kubebuilder:validation:Enum=NodeInternalIP
type KubernetesAutodetectionMethod string

// NodeInternalIP is the Node's address of type InternalIP.
const NodeInternalIP KubernetesAutodetectionMethod = "NodeInternalIP"

// IPPool is a range from which addresses are given out.
type IPPool struct {
	Name          string            `json:"name,omitempty"`
	CIDR          string            `json:"cidr"`
	Encapsulation EncapsulationType `json:"encapsulation,omitempty"`
	NATOutgoing   Toggle            `json:"natOutgoing,omitempty"`
	// NodeSelector is a Calico selector for the nodes that use the pool.
	NodeSelector string `json:"nodeSelector,omitempty"`
	// BlockSize is the prefix length of the ranges that nodes claim.
	BlockSize             *int32             `json:"blockSize,omitempty"`
	DisableBGPExport      *bool              `json:"disableBGPExport,omitempty"`
	DisableNewAllocations *bool              `json:"disableNewAllocations,omitempty"`
	AllowedUses           []IPPoolAllowedUse `json:"allowedUses,omitempty"`
	AssignmentMode        AssignmentMode     `json:"assignmentMode,omitempty"`
}

// EncapsulationType is how a pool's traffic is wrapped between nodes.
//
// +kubebuilder:validation:Enum=IPIP;IPIPCrossSubnet;VXLAN;VXLANCrossSubnet;None
type EncapsulationType string

// The encapsulations.
const (
	EncapsulationIPIP             EncapsulationType = "IPIP"
	EncapsulationIPIPCrossSubnet  EncapsulationType = "IPIPCrossSubnet"
	EncapsulationVXLAN            EncapsulationType = "VXLAN"
	EncapsulationVXLANCrossSubnet EncapsulationType = "VXLANCrossSubnet"
	EncapsulationNone             EncapsulationType = "None"
)

// IPPoolAllowedUse is something that may take addresses from a pool.
type IPPoolAllowedUse string

// The uses of a pool.
const (
	IPPoolAllowedUseWorkload     IPPoolAllowedUse = "Workload"
	IPPoolAllowedUseTunnel       IPPoolAllowedUse = "Tunnel"
	IPPoolAllowedUseLoadBalancer IPPoolAllowedUse = "LoadBalancer"
)

// AssignmentMode says whether a pool is used by default, or only when asked for by name.
type AssignmentMode string

// The assignment modes.
const (
	AssignmentModeAutomatic AssignmentMode = "Automatic"
	AssignmentModeManual    AssignmentMode = "Manual"
)
