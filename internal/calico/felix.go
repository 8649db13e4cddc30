package calico

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	// bpfAnnotation mirrors bpfEnabled, which shows whether somebody else has changed that field.
	bpfAnnotation  = "operator.tigera.io/bpfEnabled"
	kubeProxyName  = "kube-proxy"
	kubeProxyLabel = "operator.tigera.io/disable-kube-proxy"
)

// felixSpec is the part of FelixConfiguration that concerns an Installation.
type felixSpec struct {
	HealthPort              *int32            `json:"healthPort,omitempty"`
	VXLANVNI                *int32            `json:"vxlanVNI,omitempty"`
	VXLANPort               *int32            `json:"vxlanPort,omitempty"`
	RouteTableRange         *tableRange       `json:"routeTableRange,omitempty"`
	RouteTableRanges        []tableRange      `json:"routeTableRanges,omitempty"`
	NFTablesMode            string            `json:"nftablesMode,omitempty"`
	BPFEnabled              *bool             `json:"bpfEnabled,omitempty"`
	BPFKubeProxyHealthzPort *int32            `json:"bpfKubeProxyHealthzPort,omitempty"`
	BPFHostConntrackBypass  *bool             `json:"bpfHostConntrackBypass,omitempty"`
	ProgramClusterRoutes    operatorv1.Toggle `json:"programClusterRoutes,omitempty"`
	CgroupV2Path            string            `json:"cgroupV2Path,omitempty"`
}

type tableRange struct {
	Min int64 `json:"min"`
	Max int64 `json:"max"`
}

func (f *Facts) liveFelix() resourceOf[felixSpec] {
	return ptr.Deref(f.felix.Get("", "default"), resourceOf[felixSpec]{})
}

func (f *Facts) runsBPF() bool { return ptr.Deref(f.liveFelix().Spec.BPFEnabled, false) }

func (r renderer) healthPort() int32 {
	port := int32(9099)
	if r.on(operatorv1.ProviderOpenShift) {
		port = 9199
	}
	return ptr.Deref(r.facts.liveFelix().Spec.HealthPort, port)
}

// dataplane returns the settings of Felix, BIRD and kube-proxy.
func (r renderer) dataplane() []KubeObject {
	felix := r.felixSpec()
	var objects []KubeObject
	if mode := r.Spec.CalicoNetwork.ClusterRoutingMode; mode != "" {
		felix.ProgramClusterRoutes = enabledIf(mode == operatorv1.ClusterRoutingModeFelix)
		objects = append(objects, resourceOf[bgpSpec]{
			Metadata: metav1.ObjectMeta{Name: "default"},
			Spec:     bgpSpec{ProgramClusterRoutes: enabledIf(mode == operatorv1.ClusterRoutingModeBIRD)},
		}.object(bgpKind))
	}
	objects = append(objects, resourceOf[felixSpec]{
		Metadata: metav1.ObjectMeta{Name: "default", Annotations: map[string]string{bpfAnnotation: strconv.FormatBool(*felix.BPFEnabled)}},
		Spec:     felix,
	}.object(felixKind))
	if r.manageKubeProxy {
		objects = append(objects, r.kubeProxy(*felix.BPFEnabled && r.facts.runsBPF()))
	}
	return objects
}

// felixSpec repeats the live value of each field that the user may set, so applying it undoes no choice of theirs.
func (r renderer) felixSpec() felixSpec {
	live := r.facts.liveFelix().Spec
	spec := felixSpec{HealthPort: new(r.healthPort()), BPFEnabled: new(r.enableBPF()), NFTablesMode: "Disabled"}
	vni, port := int32(4096), int32(4789)
	switch {
	case r.on(operatorv1.ProviderDockerEE) && r.bpf():
		vni, port = 10000, 8472
		spec.BPFHostConntrackBypass = cmp.Or(live.BPFHostConntrackBypass, new(false))
	case r.on(operatorv1.ProviderDockerEE):
		vni = 10000
	case r.bpf():
		spec.NFTablesMode = "Enabled"
	}
	if r.Spec.CalicoNetwork.LinuxDataplane == operatorv1.LinuxDataplaneNftables {
		spec.NFTablesMode = "Auto"
	}
	spec.VXLANVNI, spec.VXLANPort = cmp.Or(live.VXLANVNI, &vni), cmp.Or(live.VXLANPort, &port)
	if r.bpf() && r.Spec.CalicoNetwork.KubeProxyManagement != operatorv1.Enabled {
		// kube-proxy still holds the port.
		spec.BPFKubeProxyHealthzPort = cmp.Or(live.BPFKubeProxyHealthzPort, new(int32(0)))
	}
	// These plugins use the low route tables themselves.
	free := map[operatorv1.CNIPluginType]*tableRange{operatorv1.PluginAmazonVPC: {65, 99}, operatorv1.PluginGKE: {10, 250}}
	if tables := free[r.Spec.CNI.Type]; tables != nil && live.RouteTableRanges == nil {
		spec.RouteTableRange = cmp.Or(live.RouteTableRange, tables)
	}
	return spec
}

// enableBPF switches a running cluster to eBPF only once every node has been prepared for it.
func (r renderer) enableBPF() bool {
	node := r.facts.DaemonSets.Get(Namespace, NodeName)
	if !r.bpf() || node == nil || r.facts.runsBPF() {
		return r.bpf()
	}
	pod := &node.Spec.Template.Spec
	if byVariable, _ := strconv.ParseBool(nodeVariable(pod, "FELIX_BPFENABLED")); byVariable {
		return true
	}
	bootstrap := findContainer(pod.InitContainers, bootstrapContainer)
	return bootstrap != nil && !slices.Contains(bootstrap.Command, bestEffortFlag) && daemonSetRolledOut(node)
}

// kubeProxy returns the one field of kube-proxy's DaemonSet that stops it: a selector that no node matches.
func (r renderer) kubeProxy(stop bool) KubeObject {
	patch := &unstructured.Unstructured{}
	patch.SetGroupVersionKind(daemonSetKind)
	patch.SetNamespace(metav1.NamespaceSystem)
	patch.SetName(kubeProxyName)
	selector := []string{"spec", "template", "spec", "nodeSelector", kubeProxyLabel}
	if stop {
		must(unstructured.SetNestedField(patch.Object, "true", selector...))
	} else if r.facts.DaemonSets.Get(metav1.NamespaceSystem, kubeProxyName).Spec.Template.Spec.NodeSelector[kubeProxyLabel] != "" {
		must(unstructured.SetNestedField(patch.Object, nil, selector...))
	}
	return patch
}

func (c *computation) checkDataplane() {
	felix := c.facts.liveFelix()
	if enabled := felix.Spec.BPFEnabled; enabled != nil && *enabled != c.bpf() {
		c.forbid(felix.visibleMetadata().Annotations[bpfAnnotation] != strconv.FormatBool(*enabled), specPath("calicoNetwork.linuxDataplane"),
			fmt.Sprintf("bpfEnabled was set to %t directly in FelixConfiguration default; choose the matching dataplane, or remove that field", *enabled))
	}
	if c.Spec.CalicoNetwork.BPFNetworkBootstrap == operatorv1.Enabled {
		path := specPath("calicoNetwork.bpfNetworkBootstrap")
		c.forbid(!c.bpf(), path, "needs linuxDataplane BPF")
		c.forbid(c.facts.ConfigMaps.Get(c.facts.operatorNamespace(), endpointConfigName) != nil, path,
			"cannot be used with the ConfigMap "+endpointConfigName+"; remove one of them")
		if c.facts.apiServiceAddresses() == nil || c.facts.apiServerAddresses() == nil {
			c.missing(path, "the Service default/kubernetes with an EndpointSlice")
		}
	}
	if c.Spec.CalicoNetwork.KubeProxyManagement == operatorv1.Enabled {
		c.checkKubeProxy()
	}
}

func (c *computation) checkKubeProxy() {
	path := specPath("calicoNetwork.kubeProxyManagement")
	switch proxy := c.facts.DaemonSets.Get(metav1.NamespaceSystem, kubeProxyName); {
	case proxy == nil:
		if !c.facts.Offline {
			c.warn(path, "has no effect: there is no DaemonSet kube-system/kube-proxy")
		}
	case metav1.HasLabel(proxy.ObjectMeta, managedByLabel), metav1.HasLabel(proxy.ObjectMeta, "addonmanager.kubernetes.io/mode"),
		metav1.HasAnnotation(proxy.ObjectMeta, "argocd.argoproj.io/tracking-id"):
		c.warn(path, "has no effect: another tool manages kube-proxy, so stop it there")
	default:
		c.manageKubeProxy = true
	}
}

func enabledIf(on bool) operatorv1.Toggle {
	if on {
		return operatorv1.Enabled
	}
	return operatorv1.Disabled
}
