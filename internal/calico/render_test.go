package calico_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/calico"
)

const (
	nodePod    = nodeID + " spec.template.spec."
	nodeEnv    = nodePod + "containers.calico-node.env."
	typhaSpec  = typhaID + " spec.template.spec."
	typhaEnv   = typhaSpec + "containers.calico-typha.env."
	kubeProxyS = "DaemonSet kube-system/kube-proxy spec"
)

// at returns the value at a dotted path, in JSON unless it is a string, or "" if there is none.
// A step into a list is an index or the name of an item.
func at(o *unstructured.Unstructured, path string) string {
	if o == nil {
		return ""
	}
	var value any = o.Object
	for step := range strings.SplitSeq(path, ".") {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[step]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil {
				i = slices.IndexFunc(parent, func(item any) bool { return item.(map[string]any)["name"] == step })
			}
			value = nil
			if i >= 0 && i < len(parent) {
				value = parent[i]
			}
		}
	}
	if text, ok := value.(string); ok || value == nil {
		return text
	}
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// wantFields checks claims of the form "KIND NAME PATH=VALUE", or "KIND NAME PATH~PART OF VALUE".
func wantFields(t *testing.T, rendered objects, claims ...string) {
	t.Helper()
	for _, claim := range claims {
		i := strings.IndexAny(claim, "=~")
		words, want := strings.Fields(claim[:i]), claim[i+1:]
		got := at(rendered[words[0]+" "+words[1]], words[2])
		if got != want && (claim[i] == '=' || !strings.Contains(got, want)) {
			t.Errorf("want %s, got %q", claim, got)
		}
	}
}

var renderCases = []struct {
	name        string
	given, want []string
}{
	{"defaults", []string{installation("")}, []string{
		nodePod + "containers.0.image=quay.io/calico/node:v3.32.0", nodePod + "dnsPolicy=Default", nodeEnv + "CALICO_NETWORKING_BACKEND.value=bird",
		nodeID + " spec.template.metadata.annotations~e8e31cfedd401be5c3026a956aa50a05f34bb2e3", nodeID + " metadata.ownerReferences.default.uid=installation-uid",
		typhaID + " spec.replicas=2", "BGPConfiguration default kind=", "Service calico-system/calico-typha-metrics kind=",
	}},
	{"image names", []string{installation("registry: 'example.com:5000', imagePath: UseDefault, imagePrefix: x-, imagePullPolicy: Never")}, []string{
		nodePod + "initContainers.install-cni.image=example.com:5000/calico/x-cni:v3.32.0", nodePod + "initContainers.0.imagePullPolicy=Never",
	}},
	{"digests of the images in use", []string{
		installation("flexVolumePath: None, kubeletVolumePluginPath: None, imagePullSecrets: [{name: login}, {name: login}]"),
		imageSet("calico-v3.32.0", digest, "node", "cni", "typha", "kube-controllers", "whisker"), object("v1", "Secret", home, "login", "stringData: {a: b}"),
	}, []string{
		typhaSpec + "containers.0.image=quay.io/calico/typha@" + digest, "Secret calico-system/login data.a=Yg==",
		nodePod + "initContainers.flexvol-driver=", csiID + " kind=", "CSIDriver csi.tigera.io kind=",
	}},
	{"annotations", []string{annotated(`keelson.dev/typha-replicas: '1', keelson.dev/calico-version: v3.32.1,
		keelson.dev/calico-env: '{calico-typha: {GOMAXPROCS: 2, TYPHA_LOGSEVERITYSCREEN: debug}}',
		tech-preview.operator.tigera.io/node-apparmor-profile: runtime/default`)}, []string{
		typhaID + " spec.replicas=1", typhaSpec + "containers.0.image=quay.io/calico/typha:v3.32.1", typhaEnv + "GOMAXPROCS.value=2",
		typhaEnv + "TYPHA_LOGSEVERITYSCREEN.value=debug", nodeID + ` spec.template.metadata.annotations~/calico-node":"runtime/default"`,
	}},
	{"GKE", []string{installation("kubernetesProvider: GKE")}, []string{
		nodeEnv + "CLUSTER_TYPE.value=k8s,operator,gke", nodeEnv + "FELIX_IPTABLESFILTERALLOWACTION.value=Return", nodeEnv + "FELIX_WIREGUARDHOSTENCRYPTIONENABLED=",
		typhaEnv + "USE_POD_CIDR.value=true", typhaSpec + "tolerations.6.value=arm64", kubeControllersID + " spec.template.spec.tolerations.3.value=arm64",
		felixID + ` spec.routeTableRange={"max":250,"min":10}`, cniID + " kind=", "ResourceQuota calico-system/calico-critical-pods spec~system-node-critical",
	}},
	{"AKS", []string{installation("kubernetesProvider: AKS, azure: {policyMode: Manual}")}, []string{
		nodeEnv + "FELIX_INTERFACEPREFIX.value=azv", nodeEnv + "FELIX_IPTABLESMANGLEALLOWACTION=", nodeEnv + "FELIX_WIREGUARDHOSTENCRYPTIONENABLED.value=true",
		"Namespace calico-system metadata.labels.control-plane=", csiID + " spec.template.spec.affinity~virtual-kubelet",
	}},
	{"Docker Enterprise with eBPF", []string{installation("kubernetesProvider: DockerEnterprise, calicoNetwork: {linuxDataplane: BPF}")}, []string{
		nodeEnv + "IP_AUTODETECTION_METHOD.value=skip-interface=^br-.*", cniID + ` data.config~"nodename_file_optional":true`,
		felixID + ` spec={"bpfEnabled":true,"bpfHostConntrackBypass":false,"bpfKubeProxyHealthzPort":0,"healthPort":9099,"nftablesMode":"Disabled","vxlanPort":8472,"vxlanVNI":10000}`,
		"ClusterRoleBinding calico-cluster-admin subjects.1.name=calico-cni-plugin",
	}},
	{"IPv6 alone", []string{network("mtu: 1400, ipPools: [{cidr: 'fd00::/48'}]"), configMap(home, "kubernetes-services-endpoint",
		"KUBERNETES_SERVICE_HOST: 'fd01::1', KUBERNETES_SERVICE_PORT: '6443', KUBERNETES_SERVICE_HOST_POD_NETWORK: api, KUBERNETES_SERVICE_PORT_POD_NETWORK: '443'")}, []string{
		nodeEnv + "IP.value=none", nodeEnv + "CALICO_ROUTER_ID.value=hash", nodeEnv + "FELIX_VXLANMTUV6.value=1400",
		cniID + ` data.config~"k8s_api_root":"https://[fd01::1]:6443"`, kubeControllersID + " spec.template.spec.containers.0.env.KUBERNETES_SERVICE_HOST.value=api",
	}},
	{"CNI settings", []string{installation(`cni: {type: Calico, ipam: {type: HostLocal}, binDir: /k3s/bin}, calicoNetwork: {
		ipPools: [{cidr: 10.0.0.0/16}, {cidr: 'fd00::/48'}], containerIPForwarding: Enabled, linuxPodInterfaceType: Netkit, hostPorts: Disabled,
		linuxPolicySetupTimeoutSeconds: 5, sysctl: [{key: net.ipv4.tcp_keepalive_time, value: '"'}]}`)}, []string{
		cniID + ` data.config~"ipam":{"ranges":[[{"subnet":"usePodCidr"}],[{"subnet":"usePodCidrIPv6"}]],"type":"host-local"}`,
		cniID + ` data.config~{"allow_ip_forwarding":true},"datastore_type":"kubernetes","device_type":"netkit"`,
		cniID + ` data.config~:5,"type":"calico"},{"sysctl":{"net.ipv4.tcp_keepalive_time":"\""},"type":"tuning"}]`,
		nodeEnv + "FELIX_ENDPOINTSTATUSPATHPREFIX.value=/var/run/calico", nodePod + "volumes.cni-bin-dir.hostPath.path=/k3s/bin",
	}},
	{"routes by Felix", []string{network("bgp: Disabled, clusterRoutingMode: Felix")}, []string{
		felixID + " spec.programClusterRoutes=Enabled", `BGPConfiguration default spec={"programClusterRoutes":"Disabled"}`,
	}},
	{"the user's Felix and BIRD settings", []string{
		installation("cni: {type: AmazonVPC}"), calicoObject("BGPConfiguration", "name: default", "bindMode: NodeIP"),
		calicoObject("FelixConfiguration", "name: default", "healthPort: 7001, vxlanVNI: 1, cgroupV2Path: /cg, routeTableRanges: [{min: 1, max: 2}], nftablesMode: Enabled"),
		configMap(home, "bird-templates", "bird.cfg.template: a"), configMap(home, "bgp-layout", "earlyNetworkConfiguration: b"),
	}, []string{
		felixID + ` spec={"bpfEnabled":false,"cgroupV2Path":"/cg","healthPort":7001,"nftablesMode":"Disabled","routeTableRanges":[{"max":2,"min":1}],"vxlanPort":4789,"vxlanVNI":1}`,
		typhaEnv + "TYPHA_HEALTHPORT.value=7000", nodePod + "initContainers.ebpf-bootstrap.env.CALICO_CGROUP_PATH.value=/cg",
		nodeID + " spec.template.metadata.annotations~bgp-bind-mode", "ConfigMap calico-system/bgp-layout data.earlyNetworkConfiguration=b",
		nodePod + "containers.0.volumeMounts.bird-templates.mountPath=/etc/calico/confd/templates/bird.cfg.template",
	}},
	{"eBPF without kube-proxy", []string{
		network("linuxDataplane: BPF, bpfNetworkBootstrap: Enabled, kubeProxyManagement: Enabled"), apiService, kubeProxy,
		`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {namespace: default, name: a, labels: {kubernetes.io/service-name: kubernetes}},
			ports: [{port: 6443}], endpoints: [{addresses: [192.0.2.1]}, {addresses: [192.0.2.2]}]}`,
	}, []string{
		nodePod + "initContainers.ebpf-bootstrap.env.0.value=10.96.0.1:443", nodePod + "initContainers.ebpf-bootstrap.env.1.value=192.0.2.1:6443,192.0.2.2:6443",
		felixID + " spec.bpfEnabled=true", felixID + " spec.bpfKubeProxyHealthzPort=",
	}},
	{"overrides", []string{installation(`controlPlaneNodeSelector: {a: plane}, tlsCipherSuites: [{name: TLS_AES_128_GCM_SHA256}],
		controlPlaneTolerations: [{key: CriticalAddonsOnly, operator: Exists}],
		componentResources: [{componentName: Node, resourceRequirements: {limits: {cpu: 1}}}, {componentName: Typha, resourceRequirements: {limits: {cpu: 1}}}],
		calicoKubeControllersDeployment: {spec: {template: {metadata: {labels: {k8s-app: x, operator.tigera.io/a: b}}, spec: {nodeSelector: {a: pod, b: pod}}}}},
		typhaDeployment: {spec: {template: {spec: {tolerations: [], affinity: {podAffinity: {}},
			containers: [{name: calico-typha, resources: {limits: {memory: 1Gi}}, livenessProbe: {periodSeconds: 7}}]}}}}`)}, []string{
		nodePod + `containers.0.resources={"limits":{"cpu":"1"}}`, typhaSpec + `containers.0.resources={"limits":{"memory":"1Gi"}}`,
		typhaSpec + "containers.0.livenessProbe.periodSeconds=7", typhaSpec + "tolerations=", typhaSpec + `affinity={"podAffinity":{}}`,
		kubeControllersID + ` spec.template.spec.nodeSelector={"a":"plane","b":"pod","kubernetes.io/os":"linux"}`,
		kubeControllersID + " spec.template.spec.tolerations.3=", kubeControllersID + ` spec.template.metadata.labels~"k8s-app":"calico-kube-controllers"}`,
		csiID + " spec.template.spec.containers.1.env.3.value=TLS_AES_128_GCM_SHA256",
	}},
	{"policies", []string{
		installation(""), companion(calico.APIServer, ""),
		calicoObject("KubeControllersConfiguration", "name: default", "prometheusMetricsPort: 9094"),
		configMap(home, "kubernetes-services-endpoint", "KUBERNETES_SERVICE_HOST: 192.0.2.1, KUBERNETES_SERVICE_PORT: '8443'"),
	}, []string{
		"NetworkPolicy calico-system/calico-system.default-deny spec.tier=calico-system",
		"NetworkPolicy calico-system/calico-system.kube-controller-access spec.ingress.0.destination.ports=[9094]",
		`NetworkPolicy calico-system/calico-system.kube-controller-access spec.egress.2.destination={"nets":["192.0.2.1/32"],"ports":[8443]}`,
		"Service calico-system/calico-kube-controllers-metrics spec.clusterIP=None",
	}},
}

func TestRender(t *testing.T) {
	for _, tc := range renderCases {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t, tc.given...)
			wantFields(t, w.render(), tc.want...)

			w.settle()
			settled := w.render()
			w.settle()
			if diff := cmp.Diff(settled, w.render()); diff != "" {
				t.Errorf("a further pass changes:\n%s", diff)
			}
		})
	}
}

func TestOrderAndOwnership(t *testing.T) {
	w := newWorld(t, installation(""))
	_, rendered := w.plan()
	if !slices.IsSortedFunc(rendered, func(a, b calico.Object) int { return int(a.Stage - b.Stage) }) {
		t.Error("the objects are not in order of stage")
	}
	got := map[string]calico.Policy{}
	for _, o := range rendered {
		got[id(untyped(t, o.KubeObject))] = o.Policy
	}
	for id, want := range map[string]calico.Policy{
		"CustomResourceDefinition ippools.crd.projectcalico.org": {Ownership: calico.CreateOnly},

		"Namespace tigera-operator":                {Ownership: calico.CreateOnly},
		"Secret tigera-operator/tigera-ca-private": {Stage: calico.StageCA, Ownership: calico.Shared},
		"IPPool default-ipv4-ippool":               {Stage: calico.StageConfiguration, Ownership: calico.Orphaned},
		"ClusterRoleBinding calico-cni-plugin":     {Stage: calico.StageConfiguration, Protected: true},

		felixID: {Stage: calico.StageConfiguration, Ownership: calico.Shared},
		nodeID:  {Stage: calico.StageNetwork},
		typhaID: {Stage: calico.StageNetwork},
		csiID:   {Stage: calico.StagePods},
	} {
		if got[id] != want {
			t.Errorf("%s: got %+v, want %+v", id, got[id], want)
		}
	}
}

// setRollout gives a stored workload three pods, of which some are up to date.
func (w *world) setRollout(id string, updated int64) {
	status := map[string]any{"desiredNumberScheduled": int64(3), "numberAvailable": int64(3), "updatedNumberScheduled": updated}
	if id == typhaID {
		status = map[string]any{"replicas": int64(2), "availableReplicas": int64(2), "updatedReplicas": updated * 2 / 3}
	}
	w.stored[id].Object["status"] = status
}

func TestSwitchToBPFWaitsForEveryNode(t *testing.T) {
	const managed = "kubeProxyManagement: Enabled"
	w := newWorld(t, network(managed), kubeProxy)
	step := func(bpf bool, kubeProxy string) {
		t.Helper()
		wantFields(t, w.render(), fmt.Sprint(felixID, " spec.bpfEnabled=", bpf), kubeProxyS+"="+kubeProxy)
		w.settle()
	}
	step(false, "")
	w.setRollout(nodeID, 3)
	w.edit(network(managed + ", linuxDataplane: BPF"))
	step(false, "")
	w.setRollout(nodeID, 2)
	step(false, "")
	w.setRollout(nodeID, 3)
	step(true, "")
	w.setRollout(nodeID, 0)
	step(true, `{"template":{"spec":{"nodeSelector":{"operator.tigera.io/disable-kube-proxy":"true"}}}}`)
	w.edit(network(managed))
	step(false, `{"template":{"spec":{"nodeSelector":{}}}}`)
}

func TestKeepsWhatTigeraOperatorAddedButNotLaterEdits(t *testing.T) {
	w := newWorld(t, installation(""))
	w.settle()
	tamper := func(keepRecord bool, host string) {
		live := as[appsv1.DaemonSet](t, w.stored[nodeID])
		if !keepRecord {
			live.Annotations = nil
		}
		pod := &live.Spec.Template.Spec
		pod.DNSPolicy = corev1.DNSClusterFirstWithHostNet
		pod.Containers[0].Env = []corev1.EnvVar{
			{Name: "KUBERNETES_SERVICE_HOST", Value: host}, {Name: "KUBERNETES_SERVICE_PORT", Value: "443"},
		}
		w.stored[nodeID] = untyped(t, live)
	}
	tamper(true, "10.0.0.9")
	wantFields(t, w.render(), nodePod+"dnsPolicy=Default", nodeEnv+"KUBERNETES_SERVICE_HOST=")

	kept := []string{
		nodePod + "dnsPolicy=ClusterFirstWithHostNet",
		typhaEnv + "KUBERNETES_SERVICE_HOST.value=10.96.0.1", cniID + " data.config~https://10.96.0.1:443",
	}
	tamper(false, "10.96.0.1")
	wantFields(t, w.render(), kept...)
	w.settle()
	tamper(true, "10.0.0.9")
	wantFields(t, w.render(), kept...)
}
