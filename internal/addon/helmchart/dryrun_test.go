package helmchart_test

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func namedPort(name string, port int, more string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata: {name: %s}\nspec: {type: NodePort, ports: [{name: http, port: %d, %s}]}", name, port, more)
}

func aClientSideReleaseChangesItsPort(s *site) {
	s.check(s.installAsK3s(s.pack("1.0.0", templates(namedPort("web", 80, ""), deployment)), nil))
	recreated := strings.Replace(deployment, "spec:\n", "spec:\n  strategy: {type: Recreate}\n", 1)
	s.Write("app.yaml", helmChart("app", s.inline(namedPort("web", 8080, ""), recreated)))
	s.expectText(s.plan(), "8080", "Recreate", "!refuses")
	s.Apply()
	s.ExpectHistory("app", "1 superseded, 2 deployed")
	s.Object("v1", "Service", "web").Expect("{.spec.ports[*].port}", "8080")
	s.Object("apps/v1", "Deployment", "web").Expect("{.spec.strategy}", `{"type":"Recreate"}`)
}

func aHookClearsTheWay(s *site) {
	chart := s.inline(service, deployment, hook("pre-upgrade"))
	s.Write("app.yaml", helmChart("app", chart))
	s.Apply()
	s.Write("app.yaml", helmChart("app", chart, "values: {label: renamed, hook: hold}"))
	s.expectText(s.plan(), "the server refuses it until Pod NAMESPACE/hook is applied", "!apply will fail")
	apply := s.Start(applyAll...)
	s.chart.AwaitContains(readyMessage, "hook Pod NAMESPACE/hook")
	s.Object("apps/v1", "Deployment", "web").Delete()
	s.release("hook")
	if result := apply.Wait(); result.Code != 0 {
		s.t.Fatal(result)
	}
	s.ExpectHistory("app", "1 superseded, 2 deployed")
	s.Object("apps/v1", "Deployment", "web").Expect("{.spec.selector.matchLabels.app}", "renamed")
}

func aHookThatDoesNotHelpRunsOnce(s *site) {
	s.put(s.inline(service, deployment, hook("pre-upgrade")))
	s.awaitRevision(1)
	s.chart.Patch(`{"spec":{"values":{"label":"renamed"}}}`)
	s.chart.AwaitContains(readyMessage, "nothing was changed, because the server would refuse Deployment")
	s.ExpectHistory("app", "1 deployed, 2 failed")
	s.expectText(s.Releases("app")[1].Info.Description, "only the hooks have run")
	s.Object("v1", "Service", "web").Expect("{.spec.selector.app}", "web")
}

func aMalformedObjectRunsNoHook(s *site) {
	s.put(s.inline(deployment, hook("pre-upgrade")))
	s.awaitRevision(1)
	s.chart.Patch(`{"spec":{"values":{"replicas":-1}}}`)
	s.chart.AwaitContains(readyMessage, "nothing was changed, because the server would refuse Deployment")
	s.ExpectHistory("app", "1 deployed")
	s.Object("v1", "Pod", "hook").ExpectAbsent()
}

func theCRDChangesFirst(s *site) {
	s.put(s.inline(crdWith("a")))
	s.awaitRevision(1)
	s.put(s.inline(crdWith("a", "b"), widget("first")+"\nspec: {b: new}"))
	s.awaitRevision(2)
	s.widget("first").Expect("{.spec.b}", "new")
}

func aNodePortChangesHands(s *site) {
	// The server allocates no port this low by itself while it has others.
	s.put(s.inline(namedPort("a", 80, "nodePort: 30001"), namedPort("b", 80, "nodePort: 30002")))
	s.awaitRevision(1)
	s.put(s.inline(namedPort("a", 80, "nodePort: 30003"), namedPort("b", 80, "nodePort: 30001")))
	s.awaitRevision(2)
	s.Object("v1", "Service", "b").Expect("{.spec.ports[0].nodePort}", "30001")
}

func aPolicyIsMendedOnlyByItsParameters(s *site) {
	const limit = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: limit}\ndata: {most: '{{ .Values.most | default 1 }}'}"
	s.put(s.inline(limit, service, deployment))
	s.awaitRevision(1)
	s.Create(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAMESPACE}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]}
  validations: [{expression: "object.spec.replicas <= int(params.data.most)", message: too many}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAMESPACE}
spec:
  policyName: NAMESPACE
  validationActions: [Deny]
  paramRef: {name: limit, parameterNotFoundAction: Deny}
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}}`)
	sandboxtest.Eventually(s.t, func() error {
		_, err := s.Cluster.Client.AppsV1().Deployments(s.Namespace).Patch(s.t.Context(), "web", types.MergePatchType,
			[]byte(`{"spec":{"replicas":2}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil || !strings.Contains(err.Error(), "too many") {
			return fmt.Errorf("the policy is not in force: %w", err)
		}
		return nil
	})
	s.chart.Patch(`{"spec":{"values":{"replicas":2,"type":"NodePort"}}}`)
	s.chart.AwaitContains(readyMessage, "nothing was changed")
	s.Object("v1", "Service", "web").Expect("{.spec.type}", "ClusterIP")
	s.chart.Patch(`{"spec":{"values":{"most":2}}}`)
	s.awaitRevision(2)
}
