package calico

import (
	"encoding/json"
	"fmt"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	cniConfigName = "cni-config"
	cniConfigKey  = "config"
	cniLogDir     = "/var/log/calico/cni"
	cniConfMount  = "/host/etc/cni/net.d"

	// The configuration's hash is in calico-node's pod template, so its bytes must be tigera-operator's:
	// this white space, and keys in alphabetical order in each of the types below.
	conflistFormat = "{\n\t\t\t  \"name\": \"k8s-pod-network\",\n\t\t\t  \"cniVersion\": \"0.3.1\",\n\t\t\t  \"plugins\": %s\n\t\t\t}"
)

type calicoPlugin struct {
	APIGroup          string `json:"calico_api_group"`
	ContainerSettings struct {
		AllowIPForwarding bool `json:"allow_ip_forwarding"`
	} `json:"container_settings"`
	DatastoreType     string     `json:"datastore_type"`
	DeviceType        string     `json:"device_type,omitempty"`
	EndpointStatusDir string     `json:"endpoint_status_dir"`
	IPAM              ipamPlugin `json:"ipam"`
	Kubernetes        struct {
		APIRoot    string `json:"k8s_api_root,omitempty"`
		Kubeconfig string `json:"kubeconfig"`
	} `json:"kubernetes"`
	LogFileMaxAge        int32               `json:"log_file_max_age"`
	LogFileMaxCount      int32               `json:"log_file_max_count"`
	LogFileMaxMiB        int64               `json:"log_file_max_size"`
	LogFilePath          string              `json:"log_file_path"`
	LogLevel             operatorv1.LogLevel `json:"log_level"`
	MTU                  int32               `json:"mtu"`
	NodenameFileOptional bool                `json:"nodename_file_optional"`
	Policy               struct {
		Type string `json:"type"`
	} `json:"policy"`
	PolicySetupTimeout int32  `json:"policy_setup_timeout_seconds"`
	Type               string `json:"type"`
}

type ipamPlugin struct {
	AssignIPv4 string        `json:"assign_ipv4,omitempty"`
	AssignIPv6 string        `json:"assign_ipv6,omitempty"`
	Ranges     [][]ipamRange `json:"ranges,omitempty"`
	Subnet     string        `json:"subnet,omitempty"`
	Type       string        `json:"type"`
}

type ipamRange struct {
	Subnet string `json:"subnet"`
}

// chainedPlugin is a standard plugin that runs after Calico's.
type chainedPlugin struct {
	Capabilities map[string]bool   `json:"capabilities,omitempty"`
	SNAT         bool              `json:"snat,omitempty"`
	Sysctl       map[string]string `json:"sysctl,omitempty"`
	Type         string            `json:"type"`
}

// cniConfig returns the data of the ConfigMap cni-config, or nil if another plugin runs the network.
func (r renderer) cniConfig() map[string]string {
	if !r.calicoCNI() {
		return nil
	}
	network := r.Spec.CalicoNetwork
	plugins := []any{r.calicoPlugin()}
	if network.HostPorts == operatorv1.Enabled {
		plugins = append(plugins, chainedPlugin{Type: "portmap", SNAT: true, Capabilities: map[string]bool{"portMappings": true}})
	}
	if len(network.Sysctl) > 0 {
		tuning := chainedPlugin{Type: "tuning", Sysctl: map[string]string{}}
		for _, setting := range network.Sysctl {
			tuning.Sysctl[setting.Key] = setting.Value
		}
		plugins = append(plugins, tuning)
	}
	list, err := json.Marshal(plugins)
	must(err)
	return map[string]string{cniConfigKey: fmt.Sprintf(conflistFormat, list)}
}

func (r renderer) calicoPlugin() calicoPlugin {
	network, log := r.Spec.CalicoNetwork, r.Spec.Logging.CNI
	plugin := calicoPlugin{
		Type:                 "calico",
		DatastoreType:        "kubernetes",
		EndpointStatusDir:    "/var/run/calico/endpoint-status",
		IPAM:                 r.ipamPlugin(),
		LogFileMaxAge:        *log.LogFileMaxAgeDays,
		LogFileMaxCount:      *log.LogFileMaxCount,
		LogFileMaxMiB:        log.LogFileMaxSize.Value() >> 20,
		LogFilePath:          cniLogDir + "/cni.log",
		LogLevel:             log.LogSeverity,
		MTU:                  ptr.Deref(network.MTU, 0),
		NodenameFileOptional: r.on(operatorv1.ProviderDockerEE),
		PolicySetupTimeout:   ptr.Deref(network.LinuxPolicySetupTimeoutSeconds, 0),
	}
	plugin.ContainerSettings.AllowIPForwarding = network.ContainerIPForwarding == operatorv1.Enabled
	plugin.Policy.Type = "k8s"
	plugin.Kubernetes.Kubeconfig = "__KUBECONFIG_FILEPATH__"
	if api := r.hostEndpoint(); api.known() {
		plugin.Kubernetes.APIRoot = "https://" + net.JoinHostPort(api.Host, api.Port)
	}
	if network.LinuxPodInterfaceType == operatorv1.LinuxPodInterfaceNetkit {
		plugin.DeviceType = "netkit"
	}
	return plugin
}

func (r renderer) ipamPlugin() ipamPlugin {
	const nodeV4, nodeV6 = "usePodCidr", "usePodCidrIPv6"
	switch v4, v6 := r.assigns(false), r.assigns(true); {
	case !r.hostLocal():
		return ipamPlugin{Type: "calico-ipam", AssignIPv4: strconv.FormatBool(v4), AssignIPv6: strconv.FormatBool(v6)}
	case v4 && v6:
		return ipamPlugin{Type: "host-local", Ranges: [][]ipamRange{{{nodeV4}}, {{nodeV6}}}}
	case v6:
		return ipamPlugin{Type: "host-local", Subnet: nodeV6}
	}
	return ipamPlugin{Type: "host-local", Subnet: nodeV4}
}

// cniInstaller copies the plugin and its configuration to the host.
func (r renderer) cniInstaller() corev1.Container {
	var env environment
	env.set("CNI_CONF_NAME", "10-calico.conflist")
	env.set("SLEEP", "false")
	env.set("CNI_NET_DIR", r.Spec.CNI.ConfDir)
	env = append(env, corev1.EnvVar{Name: "CNI_NETWORK_CONFIG", ValueFrom: &corev1.EnvVarSource{
		ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: cniConfigName}, Key: cniConfigKey},
	}})
	r.hostEndpoint().addTo(&env)
	return corev1.Container{
		Name: cniContainer, Image: r.image(cniImage), Command: []string{"/opt/cni/bin/install"}, Env: env, SecurityContext: asRoot(),
		VolumeMounts: []corev1.VolumeMount{mount("cni-bin-dir", "/host/opt/cni/bin"), mount("cni-net-dir", cniConfMount)},
	}
}
