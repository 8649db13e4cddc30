package calico_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/must"
)

const (
	pool0    = "spec.calicoNetwork.ipPools[0]"
	typhaPod = "spec.typhaDeployment.spec.template.spec"
	ours     = ", labels: {app.kubernetes.io/managed-by: tigera-operator}"
)

func pools(list string) string { return network("ipPools: [" + list + "]") }

func typhaOverride(pod string) string {
	return installation("typhaDeployment: {spec: {template: {spec: {" + pod + "}}}}")
}

func annotated(annotations string) string {
	return namedInstallation("name: default, annotations: {"+annotations+"}", "")
}

func kubeadm(podSubnet string) string {
	return configMap("kube-system", "kubeadm-config", `ClusterConfiguration: "networking:\r\n  `+podSubnet+`\r\n  serviceSubnet: 10.96.0.0/12\r\n"`)
}

func imageSet(name, digest string, images ...string) string {
	var list string
	for _, image := range images {
		list += "{image: calico/" + image + ", digest: '" + digest + "'}, "
	}
	return object("operator.tigera.io/v1", "ImageSet", "", name, "spec: {images: ["+list+"]}")
}

var (
	digest     = "sha256:" + strings.Repeat("0", 64)
	apiService = object("v1", "Service", "default", "kubernetes", "spec: {clusterIPs: [10.96.0.1], ports: [{port: 443}]}")
	kubeProxy  = object("apps/v1", "DaemonSet", "kube-system", "kube-proxy", "")
)

func wantRefused(w *world, fields ...string) {
	w.Helper()
	computed, _, errs := w.compute()
	var got []string
	for _, err := range errs {
		got = append(got, err.Field)
	}
	if computed != nil || !slices.Equal(slices.Compact(got), fields) {
		w.Errorf("got %v, want a refusal of %v", errs, fields)
	}
}

func TestRefusals(t *testing.T) {
	for _, tc := range [][]string{
		// The field, then the objects.
		{"spec.variant", installation("variant: CalicoEnterprise")},
		{"spec.variant", installation("variant: TigeraSecureEnterprise")},
		{"spec.calicoNetwork.linuxDataplane", network("linuxDataplane: VPP")},
		{"spec.calicoNetwork.linuxDataplane", network("linuxDataplane: ebpf")},
		{"spec.calicoNetwork.windowsDataplane", network("windowsDataplane: HNS")},
		{"spec.windowsNodes", installation("windowsNodes: {cniBinDir: x}")},
		{"spec.certificateManagement", installation("certificateManagement: {signerName: a/b}")},
		{"spec.nonPrivileged", installation("nonPrivileged: Enabled")},
		{"spec.fipsMode", installation("fipsMode: Enabled")},
		{"spec.azure", installation("azure: {}")},
		{"spec.cni.ipam.type", installation("cni: {type: GKE, ipam: {type: AmazonVPC}}")},
		{"spec.cni.type", installation("cni: {type: GKE}"), configMap("kube-system", "aws-auth", "")},
		{"spec.calicoNetwork.hostPorts", installation("cni: {type: GKE}, calicoNetwork: {hostPorts: Enabled}")},
		{"spec.logging.cni.logFileMaxSize", installation("logging: {cni: {logFileMaxSize: 100M}}")},
		{"spec.logging.cni.logFileMaxCount", installation("logging: {cni: {logFileMaxCount: 0}}")},
		{"spec.flexVolumePath", installation("flexVolumePath: none")},
		{"spec.typhaMetricsPort", installation("typhaMetricsPort: 9091, nodeMetricsPort: 9091")},
		{"spec.nodeMetricsPort", installation("nodeMetricsPort: 70000")},
		{"spec.tlsCipherSuites[0].name", installation("tlsCipherSuites: [{name: ROT13}]")},
		{"spec.calicoNetwork.sysctl[0].key", network("sysctl: [{key: kernel.panic, value: '1'}]")},
		{"spec.calicoNetwork.nodeAddressAutodetectionV4", network("nodeAddressAutodetectionV4: {canReach: a, interface: b}")},
		{"spec.calicoNetwork.nodeAddressAutodetectionV6.cidrs[0]", network("nodeAddressAutodetectionV6: {cidrs: [a]}")},
		{"metadata.name", namedInstallation("name: calico", "")},

		{pool0 + ".cidr", pools("{cidr: 10.0.0.0}")},
		{pool0 + ".cidr", pools("{cidr: 10.0.0.0/27}")},
		{pool0 + ".cidr", pools("{cidr: 10.0.0.0/15}"), kubeadm("podSubnet: 10.0.0.0/16")},
		{pool0 + ".blockSize", pools("{cidr: 10.0.0.0/8, blockSize: 19}")},
		{pool0 + ".blockSize", pools("{cidr: 'fd00::/48', blockSize: 115}")},
		{pool0 + ".name", pools("{cidr: 10.0.0.0/16, name: My_Pool}")},
		{pool0 + ".encapsulation", pools("{cidr: 'fd00::/48', encapsulation: IPIP}")},
		{pool0 + ".encapsulation", network("bgp: Disabled")},
		{pool0 + ".encapsulation", pools("{cidr: 10.0.0.0/16, allowedUses: [LoadBalancer]}")},
		{pool0 + ".allowedUses", pools("{cidr: 10.0.0.0/16, encapsulation: None, allowedUses: [LoadBalancer, Tunnel]}")},
		{"spec.calicoNetwork.ipPools[1].cidr", pools("{cidr: 10.0.0.0/16}, {cidr: 10.0.128.0/17}")},
		{"spec.calicoNetwork.ipPools[1].name", pools("{cidr: 10.0.0.0/16, name: a}, {cidr: 10.1.0.0/16, name: a}")},
		{pool0 + ".cidr", pools("{cidr: 10.1.0.0/16}"), calicoObject("IPPool", "name: default-ipv4-ippool"+ours, "cidr: 10.0.0.0/16")},
		{pool0 + ".cidr", pools("{cidr: 10.0.0.0/8}"), calicoObject("IPPool", "name: theirs", "cidr: 10.0.0.0/16")},
		{pool0 + ".name", pools("{cidr: 10.0.0.0/16, name: b}"), calicoObject("IPPool", "name: a"+ours, "cidr: 10.0.0.0/16")},
		{pool0 + ".blockSize", pools("{cidr: 10.0.0.0/16}"), calicoObject("IPPool", "name: a"+ours, "cidr: 10.0.0.0/16, blockSize: 24")},

		{"spec.nodeUpdateStrategy.type", installation("nodeUpdateStrategy: {type: OnDelete}")},
		{"spec.nodeUpdateStrategy.rollingUpdate", installation("nodeUpdateStrategy: {rollingUpdate: {maxSurge: 1}}")},
		{"spec.controlPlaneNodeSelector[beta.kubernetes.io/os]", installation("controlPlaneNodeSelector: {beta.kubernetes.io/os: windows}")},
		{"spec.controlPlaneTolerations[0].operator", installation("controlPlaneTolerations: [{effect: NoSchedule}]")},
		{"spec.componentResources[0].componentName", installation("componentResources: [{componentName: NodeWindows}]")},
		{"spec.typhaPodDisruptionBudget.spec", installation("typhaPodDisruptionBudget: {spec: {minAvailable: 1, maxUnavailable: 1}}")},
		{"spec.typhaPodDisruptionBudget.spec.minAvailable", installation("typhaPodDisruptionBudget: {spec: {minAvailable: '1'}}")},
		{"spec.typhaDeployment.metadata.labels", installation("typhaDeployment: {metadata: {labels: {a: 'b c'}}}")},
		{"spec.typhaDeployment.spec.strategy.rollingUpdate", installation("typhaDeployment: {spec: {strategy: {rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}}}}")},
		{typhaPod + ".containers[0].resources.requests[cpu]", typhaOverride("containers: [{name: calico-typha, resources: {requests: {cpu: 2}, limits: {cpu: 1}}}]")},
		{typhaPod + ".containers[0].resources.limits[ram]", typhaOverride("containers: [{name: calico-typha, resources: {limits: {ram: 1}}}]")},
		{typhaPod + ".topologySpreadConstraints[0].maxSkew", typhaOverride("topologySpreadConstraints: [{topologyKey: a, whenUnsatisfiable: DoNotSchedule}]")},
		{
			typhaPod + ".affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0].values",
			typhaOverride("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: In}]}]}}}"),
		},
		{
			typhaPod + ".affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey",
			typhaOverride("affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}"),
		},
		{
			"spec.calicoNodeDaemonSet.spec.template.spec.initContainers[1].name",
			installation("calicoNodeDaemonSet: {spec: {template: {spec: {initContainers: [{name: mount-bpffs}, {name: ebpf-bootstrap}]}}}}"),
		},

		{"metadata.annotations[keelson.dev/typha-replicas]", annotated("keelson.dev/typha-replicas: '0'")},
		{"metadata.annotations[keelson.dev/calico-version]", annotated("keelson.dev/calico-version: 'a b'")},
		{"metadata.annotations[keelson.dev/calico-env]", annotated("keelson.dev/calico-env: 'A=b'")},
		{"metadata.annotations[keelson.dev/calico-env]", annotated("keelson.dev/calico-env: '{felix: {A: b}}'")},

		{"spec.registry", installation("registry: 'https://example.com'")},
		{"spec.imagePullSecrets[0].name", installation("imagePullSecrets: [{name: absent}]")},
		{"ImageSet[calico-v3.32.0]", installation(""), imageSet("calico-v3.31.0", digest)},
		{"ImageSet[calico-v3.32.0].spec.images", installation(""), imageSet("calico-v3.32.0", digest, "node")},
		{"ConfigMap[tigera-operator/bgp-layout].data.earlyNetworkConfiguration", installation(""), configMap(home, "bgp-layout", "a: b")},
		{"DaemonSet[kube-system/calico-node]", installation(""), object("apps/v1", "DaemonSet", "kube-system", "calico-node", "")},
		{"CustomResourceDefinition[ippools.projectcalico.org]", installation(""), object("projectcalico.org/v3", "IPPool", "", "a", "")},
		{"spec.kubernetesProvider", installation("kubernetesProvider: OpenShift")},
		{"spec.calicoNetwork.bpfNetworkBootstrap", network("linuxDataplane: BPF, bpfNetworkBootstrap: Enabled"), apiService},
		{"spec.calicoNetwork.linuxDataplane", installation(""), calicoObject("FelixConfiguration", "name: default", "bpfEnabled: true")},
	} {
		t.Run(tc[0], func(t *testing.T) { wantRefused(newWorld(t, tc[1:]...), tc[0]) })
	}
}

func TestReportsEveryErrorAndItsOrigin(t *testing.T) {
	w := newWorld(t, installation("flexVolumePath: a"), overlay("calicoNetwork: {mtu: -1}"))
	_, _, errs := w.compute()
	want := `[spec.calicoNetwork.mtu: Invalid value: -1: must be at least 0 (set by the overlay), spec.flexVolumePath: Invalid value: "a": must be an absolute path]`
	if diff := cmp.Diff(want, fmt.Sprint(errs.ToAggregate())); diff != "" {
		t.Error(diff)
	}
}

func TestWarnings(t *testing.T) {
	for _, tc := range [][]string{
		// The start of the only warning, then the objects.
		{"", installation("controlPlaneReplicas: 3, nonPrivileged: Disabled, fipsMode: Disabled")},
		{"spec.proxy: has no effect", installation("proxy: {noProxy: a}")},
		{"spec.calicoNodeWindowsDaemonSet: has no effect", installation("calicoNodeWindowsDaemonSet: {spec: {}}")},
		{"spec.kubernetesProvider: using TKG, though the cluster looks like RKE2", installation("kubernetesProvider: TKG"), configMap("kube-system", "rke2", "")},
		{"ConfigMap[kube-system/kubeadm-config]: has no pod CIDR", pools("{cidr: 10.0.0.0/16}"), kubeadm("dnsDomain: a")},
		{pool0 + ".cidr: 10.0.0.0/8 overlaps the Service CIDR", pools("{cidr: 10.0.0.0/8}"), apiService},
		{
			pool0 + ": the IPPool theirs was not created by Keelson and differs in encapsulation, natOutgoing,",
			pools("{cidr: 10.0.0.0/16}"), calicoObject("IPPool", "name: theirs", "cidr: 10.0.0.0/16"),
		},
		{typhaPod + ".containers[0]: has no effect", typhaOverride("containers: [{name: typha}]")},
		{typhaPod + ".dnsPolicy: has no effect", typhaOverride("dnsPolicy: Default")},
		{"spec.typhaDeployment.metadata: the key operator.tigera.io/a", installation("typhaDeployment: {metadata: {labels: {operator.tigera.io/a: b}}}")},
		{"spec.flexVolumePath: lacks a final slash", installation("flexVolumePath: /flex")},
		{"spec.calicoNetwork.kubeProxyManagement: has no effect", network("kubeProxyManagement: Enabled")},
		{"Deployment[calico-system/calico-typha]: runs 3 of the 4", annotated("keelson.dev/typha-replicas: '4'")},
	} {
		_, warnings, errs := newWorld(t, tc[1:]...).compute()
		if got := fmt.Sprint(warnings); errs != nil || len(warnings) != min(1, len(tc[0])) || !strings.HasPrefix(got, "["+tc[0]) {
			t.Errorf("got %s and %v, want only %q", got, errs, tc[0])
		}
	}
}

func TestOfflineAssumesThatTheClusterHasWhatTheFolderLacks(t *testing.T) {
	w := newWorld(t, installation("imagePullSecrets: [{name: login}], calicoNetwork: {linuxDataplane: BPF, bpfNetworkBootstrap: Enabled}"))
	w.offline = true
	if _, warnings, errs := w.compute(); errs != nil || len(warnings) != 2 {
		t.Errorf("got %v and %v, want a warning for each of the two objects", errs, warnings)
	}
}

func TestDetectsProvider(t *testing.T) {
	gkeNode, awsAuth := node("x", "cloud.google.com/gke-nodepool: a"), configMap("kube-system", "aws-auth", "")
	for _, tc := range []struct {
		want  operatorv1.Provider
		group string
		given []string
	}{
		{"", "networking.gke.io", nil},
		{"", "", []string{gkeNode, node("docker", "com.docker.ucp.a: b"), object("v1", "Service", "kube-system", "kube-dns", "")}},
		{"GKE", "networking.gke.io", []string{gkeNode, awsAuth}},
		{"TKG", "core.tanzu.vmware.com", []string{awsAuth}},
		{"OpenShift", "config.openshift.io", []string{awsAuth, object("config.openshift.io/v1", "Network", "", "cluster", "")}},
		{"DockerEnterprise", "", []string{node("x", "node-role.kubernetes.io/master: '', com.docker.ucp.a: b")}},
		{"EKS", "", []string{configMap("kube-system", "eks-certificates-controller", ""), configMap("kube-system", "rke2", "")}},
		{"EKS", "", []string{"{apiVersion: v1, kind: Service, metadata: {namespace: kube-system, name: kube-dns, labels: {eks.amazonaws.com/component: a}}}"}},
		{"RKE2", "", []string{object("v1", "Service", "kube-system", "rke2-coredns-rke2-coredns", "")}},
		{"Kind", "", []string{object("v1", "Node", "", "x", "spec: {providerID: 'kind://docker/a'}")}},
	} {
		w := newWorld(t, append(tc.given, installation(""))...)
		w.kinds = []schema.GroupKind{{Group: tc.group, Kind: "ClusterVersion"}}
		if got := w.computed().Spec.KubernetesProvider; got != tc.want {
			t.Errorf("%s %v: got %q, want %q", tc.group, tc.given, got, tc.want)
		}
	}
}

func TestChoicesOutlastTheirSignals(t *testing.T) {
	w := newWorld(t, installation(""), configMap("kube-system", "rke2", ""), kubeadm("podSubnet: 10.1.0.0/16"))
	w.settle()
	before := w.computed().Spec
	delete(w.stored, "ConfigMap kube-system/rke2")
	delete(w.stored, "IPPool default-ipv4-ippool")
	delete(w.stored, "ConfigMap kube-system/kubeadm-config")
	w.add(object("apps/v1", "DaemonSet", "kube-system", "aws-node", ""))
	if diff := cmp.Diff(before, w.computed().Spec); diff != "" {
		t.Error(diff)
	}
}

func TestPools(t *testing.T) {
	const listed = "cidr: 10.0.0.0/16, ipipMode: Always, natOutgoing: true"
	dualStack := kubeadm(`podSubnet: '10.0.0.0/16, fd00::/48' # both`)
	for _, tc := range []struct {
		name    string
		given   []string
		want    []string
		waiting bool
	}{
		{"no platform", []string{installation("")}, []string{"default-ipv4-ippool 192.168.0.0/16"}, false},
		{"EKS", []string{installation("kubernetesProvider: EKS, cni: {type: Calico}")}, []string{"default-ipv4-ippool 172.16.0.0/16"}, false},
		{"policy only", []string{installation(""), object("apps/v1", "DaemonSet", "kube-system", "aws-node", ""), dualStack}, nil, false},
		{"an empty list", []string{pools("")}, nil, true},
		{"only a disabled pool", []string{pools("{cidr: 10.0.0.0/16, name: a, disableNewAllocations: true}")}, []string{"a 10.0.0.0/16"}, true},
		{"the user's own", []string{installation(""), calicoObject("IPPool", "name: theirs", listed)}, nil, false},
		{"in the overlay", []string{installation(""), overlay("calicoNetwork: {ipPools: [{cidr: 10.9.0.0/16}]}")}, []string{"default-ipv4-ippool 10.9.0.0/16"}, false},
		{
			"names from ranges", []string{pools("{cidr: 10.0.0.1/16}, {cidr: 10.1.0.0/16}, {cidr: 'fd00::/48'}")},
			[]string{"10.0.0.0-16 10.0.0.0/16", "10.1.0.0-16 10.1.0.0/16", "fd00.0000.0000.0000.0000.0000.0000.0000-48 fd00::/48"}, false,
		},
		{
			"interrupted between two defaults", []string{installation(""), dualStack, calicoObject("IPPool", "name: default-ipv4-ippool"+ours, listed)},
			[]string{"default-ipv4-ippool 10.0.0.0/16", "default-ipv6-ippool fd00::/48"}, false,
		},
		{"no longer listed, status lost", []string{installation(""), calicoObject("IPPool", "name: a"+ours, listed)}, []string{"a 10.0.0.0/16"}, false},
		{"adopted when equal", []string{pools("{cidr: 10.0.0.0/16}"), calicoObject("IPPool", "name: a", listed)}, []string{"a 10.0.0.0/16"}, false},
		{"left when different", []string{pools("{cidr: 10.0.0.0/16, encapsulation: VXLAN}"), calicoObject("IPPool", "name: a", listed)}, nil, false},
		{
			"labelled through Calico's API server, in another spelling",
			[]string{pools("{cidr: 'fd00::/48', natOutgoing: Enabled}"), calicoObject("IPPool",
				`name: a, annotations: {projectcalico.org/metadata: '{"labels":{"app.kubernetes.io/managed-by":"tigera-operator"}}'}`, "cidr: 'fd00:0::/48'")},
			[]string{"a fd00:0::/48"}, false,
		},
		{
			"beyond the platform's range once there are pools",
			[]string{pools("{cidr: 10.5.0.0/16, name: b}"), dualStack, calicoObject("IPPool", "name: a"+ours, listed)}, []string{"b 10.5.0.0/16"}, false,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t, tc.given...)
			var got []string
			for _, o := range w.render() {
				if o.GetKind() == "IPPool" {
					got = append(got, o.GetName()+" "+at(o, "spec.cidr"))
				}
			}
			slices.Sort(got)
			if waiting := w.computed().WaitingForPool; !slices.Equal(got, tc.want) || waiting != tc.waiting {
				t.Errorf("got %v, waiting %t; want %v, waiting %t", got, waiting, tc.want, tc.waiting)
			}
		})
	}
}

func TestDisabledPoolKeepsNodeAddresses(t *testing.T) {
	w := newWorld(t, pools("{cidr: 10.0.0.0/16}, {cidr: 'fd00::/48'}"))
	w.settle()
	w.edit(pools("{cidr: 10.0.0.0/16}, {cidr: 'fd00::/48', disableNewAllocations: true}"))
	wantFields(t, w.render(), nodeEnv+"IP6.value=autodetect", cniID+` data.config~"assign_ipv6":"false"`)
}

func TestOverlay(t *testing.T) {
	w := newWorld(t,
		installation(`registry: a, imagePath: a, controlPlaneNodeSelector: {a: a}, logging: {cni: {logFileMaxCount: 3}},
			calicoNetwork: {mtu: 1400, nodeAddressAutodetectionV4: {interface: a}, ipPools: [{cidr: 10.0.0.0/16}]},
			calicoNodeDaemonSet: {metadata: {labels: {a: a}}, spec: {template: {spec: {nodeSelector: {a: a}, tolerations: [{key: a}]}}}}`),
		overlay(`registry: b, kubernetesProvider: RKE2, controlPlaneNodeSelector: {b: b}, logging: {cni: {logSeverity: Debug}},
			calicoNetwork: {nodeAddressAutodetectionV4: {canReach: b}, ipPools: []},
			calicoNodeDaemonSet: {metadata: {annotations: {b: b}}, spec: {template: {spec: {nodeSelector: {b: b}, dnsPolicy: ClusterFirst}}}}`))
	base, over := w.installations()
	wantBase, wantOver := base.DeepCopy(), over.DeepCopy()
	computed, _, errs := calico.Compute(base, over, w.facts())
	must.Succeed(t, errs.ToAggregate())
	if !cmp.Equal(wantBase, base) || !cmp.Equal(wantOver, over) {
		t.Error("Compute changed its arguments")
	}
	wantFields(t, objects{"the spec": untyped(t, &computed.Spec)},
		"the spec registry=b", "the spec imagePath=a", `the spec controlPlaneNodeSelector={"b":"b"}`,
		"the spec flexVolumePath~/usr/libexec/", "the spec logging.cni.logSeverity=Debug", "the spec logging.cni.logFileMaxCount=10",
		"the spec calicoNetwork.mtu=1400", `the spec calicoNetwork.nodeAddressAutodetectionV4={"canReach":"b"}`,
		"the spec calicoNetwork.ipPools.0.cidr=10.0.0.0/16",
		`the spec calicoNodeDaemonSet.metadata={"annotations":{"b":"b"},"labels":{"a":"a"}}`,
		`the spec calicoNodeDaemonSet.spec.template.spec={"dnsPolicy":"ClusterFirst","nodeSelector":{"b":"b"},"tolerations":[{"key":"a"}]}`)
}

func TestTyphaFollowsNodes(t *testing.T) {
	w := newWorld(t, installation(""), node("virtual", "kubernetes.azure.com/cluster: a, type: virtual-kubelet"),
		object("v1", "Node", "", "cordoned", "spec: {unschedulable: true}"))
	for _, name := range []string{"a", "b", "c"} {
		delete(w.stored, "Node "+name)
	}
	count := 0
	for _, step := range [][2]int{{0, 1}, {2, 1}, {3, 2}, {4, 2}, {5, 3}, {300, 3}, {399, 3}, {400, 4}, {1000, 7}} {
		for ; count < step[0]; count++ {
			w.add(node(fmt.Sprint("node-", count), ""))
		}
		if got := w.computed().TyphaReplicas; int(got) != step[1] {
			t.Errorf("%d nodes: got %d replicas, want %d", count, got, step[1])
		}
	}
}
