package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// controlPlaneLabels mark a control-plane node. OpenShift may have only the second.
var controlPlaneLabels = []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}

// noNetworkTaints keep pods off a node until it has a pod network. The chart tolerates them on the host network.
var noNetworkTaints = []string{corev1.TaintNodeNotReady, corev1.TaintNodeNetworkUnavailable, "node.cilium.io/agent-not-ready"}

// sampledNodes bounds the nodes that are read to tell whether there is a pod network.
const sampledNodes = 500

// clusterFacts are what decides where the operator's pod runs.
type clusterFacts struct {
	nodes []corev1.Node
	// controlPlane is nil in a hosted cluster. Otherwise its nodes have the API server on loopback, at port.
	controlPlane *nodeLabel
	port         int
	hasDNS       bool
}

type nodeLabel struct{ key, value string }

// wishes are what the user's own values say of the same.
type wishes struct {
	hostNetwork *bool
	apiServer   *string
}

func wishesIn(values map[string]any) (w wishes) {
	if hostNetwork, set := values["hostNetwork"].(bool); set {
		w.hostNetwork = &hostNetwork
	}
	apiServer, _ := values["apiServer"].(map[string]any)
	if host, set := apiServer["host"].(string); set {
		w.apiServer = &host
	}
	return w
}

// placement returns the values that suit a cluster. The user's own go over them.
func placement(facts clusterFacts, w wishes) map[string]any {
	hostNetwork := !slices.ContainsFunc(facts.nodes, hasPodNetwork) || w.apiServer != nil && isLoopback(*w.apiServer)
	if w.hostNetwork != nil {
		hostNetwork = *w.hostNetwork
	}
	apiServer := map[string]any{"host": ""}
	values := map[string]any{"hostNetwork": hostNetwork, "apiServer": apiServer}
	if !hostNetwork && !facts.hasDNS {
		values["dnsPolicy"] = string(corev1.DNSDefault) // The operator may have to fetch the chart of the DNS.
	}
	if facts.controlPlane == nil {
		return values
	}
	apiServer["nodeLabel"], apiServer["nodeRole"] = facts.controlPlane.key, facts.controlPlane.value
	if w.apiServer == nil || *w.apiServer == "" || isLoopback(*w.apiServer) {
		apiServer["port"] = facts.port
	}
	if hostNetwork {
		apiServer["host"] = "127.0.0.1" // It needs no kube-proxy.
	}
	return values
}

func isLoopback(host string) bool {
	return strings.HasPrefix(host, "127.") || host == "::1" || host == "localhost"
}

// hasPodNetwork relies on the kubelet, which is not ready without a CNI configuration.
func hasPodNetwork(node corev1.Node) bool {
	holds := func(kind corev1.NodeConditionType) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
	}
	tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(noNetworkTaints, taint.Key) })
	return holds(corev1.NodeReady) && !holds(corev1.NodeNetworkUnavailable) && !tainted
}

func (in Installer) gatherFacts(ctx context.Context) (facts clusterFacts, err error) {
	core := in.Cluster.Typed.CoreV1()
	nodes, err := core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: corev1.LabelOSStable + "=linux", Limit: sampledNodes})
	if err != nil {
		return facts, fmt.Errorf("look for a pod network: %w", err)
	}
	facts.nodes = nodes.Items
	for namespace, options := range map[string]metav1.ListOptions{
		metav1.NamespaceSystem: {LabelSelector: "k8s-app in (kube-dns, coredns)"},
		"openshift-dns":        {FieldSelector: "metadata.name=dns-default"},
	} {
		services, err := core.Services(namespace).List(ctx, options)
		if err != nil {
			return facts, fmt.Errorf("look for the cluster's DNS: %w", err)
		}
		facts.hasDNS = facts.hasDNS || len(services.Items) > 0
	}
	if facts.controlPlane, err = in.findControlPlane(ctx); facts.controlPlane == nil {
		return facts, err
	}
	service, err := core.Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if err != nil {
		return facts, fmt.Errorf("find the API server's port: %w", err)
	}
	facts.port = service.Spec.Ports[0].TargetPort.IntValue()
	return facts, nil
}

func (in Installer) findControlPlane(ctx context.Context) (*nodeLabel, error) {
	for _, key := range controlPlaneLabels {
		nodes, err := in.Cluster.Typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: key, Limit: 1})
		if err != nil {
			return nil, fmt.Errorf("look for a control-plane node: %w", err)
		}
		if len(nodes.Items) > 0 {
			return &nodeLabel{key, nodes.Items[0].Labels[key]}, nil
		}
	}
	return nil, nil
}
