package install

import (
	"fmt"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/must"
)

func TestPlacement(t *testing.T) {
	node := func(holds ...corev1.NodeConditionType) (n corev1.Node) {
		for _, kind := range holds {
			n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: kind, Status: corev1.ConditionTrue})
		}
		return n
	}
	hosted := func(nodes ...corev1.Node) clusterFacts { return clusterFacts{nodes: nodes, hasDNS: true} }
	own := func(nodes ...corev1.Node) clusterFacts {
		return clusterFacts{nodes: nodes, hasDNS: true, controlPlane: &nodeLabel{controlPlaneLabels[0], "true"}, port: 7443}
	}
	up, down := node(corev1.NodeReady), node()
	for name, c := range map[string]struct {
		facts   clusterFacts
		request Request
		want    string // hostNetwork, the API server and dnsPolicy
	}{
		"a bare cluster":             {own(down), Request{}, "true 127.0.0.1:7443 <nil>"},
		"one node with a network":    {own(down, up), Request{}, "false :7443 <nil>"},
		"hosted":                     {hosted(up), Request{}, "false :<nil> <nil>"},
		"hosted, with no routes yet": {hosted(node(corev1.NodeReady, corev1.NodeNetworkUnavailable)), Request{}, "true :<nil> <nil>"},
		"hosted, with no nodes yet":  {hosted(), Request{}, "true :<nil> <nil>"},
		"a network and no DNS":       {clusterFacts{nodes: []corev1.Node{up}}, Request{}, "false :<nil> Default"},
		"the host network by wish":   {own(up), Request{Assignments: []string{"hostNetwork=true"}}, "true 127.0.0.1:7443 <nil>"},
		"the pod network by wish":    {own(down), Request{Assignments: []string{"hostNetwork=false"}}, "false :7443 <nil>"},
		"loopback by wish":           {own(up), Request{APIServer: "localhost:1"}, "true localhost:1 <nil>"},
		"the Service by wish":        {own(down), Request{APIServer: ThroughService}, "true :7443 <nil>"},
		"another host by wish":       {own(up), Request{Assignments: []string{"apiServer.host=api.test"}}, "false api.test:<nil> <nil>"},
	} {
		wished := must.Get(c.request.over(nil))
		values := loader.MergeMaps(placement(c.facts, wishesIn(wished)), wished)
		api := values["apiServer"].(map[string]any)
		if got := fmt.Sprintf("%v %v:%v %v", values["hostNetwork"], api["host"], api["port"], values["dnsPolicy"]); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
