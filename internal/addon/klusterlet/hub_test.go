package klusterlet_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func TestHub(t *testing.T) {
	e := keelsontest.New(t)
	installHub(t, e)
	start := e.Cluster.Mark(t)
	operator := e.Operator("--apis", "klusterlet")
	t.Run("each cluster", func(t *testing.T) {
		for name, test := range map[string]func(*spoke){
			"switches": testSwitches, "an existing add-on": testExistingAddon, "retired add-ons": testRetiredAddons,
			"deleted config": testDeletedConfig, "missing and leaving cluster": testClusterLifetime, "pause": testPause,
			"another name": testAnotherName, "node selector": testNodeSelector, "refused write": testRefusedWrite,
			"proxy policies": testProxyPolicies, "detection": testDetection, "automatic creation": testAutomaticCreation,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(newSpoke(t))
			})
		}
	})
	// These change what the whole hub has in common.
	t.Run("images", func(t *testing.T) { testImages(newSpoke(t)) })
	t.Run("hosted mode", func(t *testing.T) { testHostedMode(newSpoke(t)) })
	t.Run("placements", func(t *testing.T) { testPlacements(newSpoke(t)) })

	t.Run("watches are shared, and none is of Secrets", func(t *testing.T) {
		for _, request := range e.Cluster.RequestsSince(t, start) {
			if !strings.HasPrefix(request.UserAgent, "keelson") || (request.Verb != "list" && request.Verb != "watch") || request.Resource == "leases" {
				continue
			}
			// The prune guard lists these once for each deletion.
			if request.Verb == "list" && slices.Contains([]string{"persistentvolumeclaims", "statefulsets", "daemonsets"}, request.Resource) {
				continue
			}
			// The operator watches these two once, to know where events go.
			if strings.Contains(request.URI, "metadata.name%3Dnotification-controller") || request.Resource == "clustersettings" {
				continue
			}
			if request.Resource == "secrets" || strings.Contains(request.URI, "/namespaces/") || strings.Contains(request.URI, "metadata.name%3D") {
				t.Errorf("Keelson sent %s", request)
			}
		}
	})
	operator.Interrupt()
}

func testSwitches(s *spoke) {
	s.configure(managedCluster("annotations: {unrelated: x}") + config(on, on, on, on))
	s.expectAddons(everyAddon...)
	for _, name := range everyAddon {
		s.addon(name).Expect("{.spec.installNamespace}", "open-cluster-management-agent-addon")
		s.addon(name).Expect("{.metadata.labels}{.metadata.annotations}{.metadata.ownerReferences}{.metadata.finalizers}", "")
	}
	s.configure(config(off, on, "{proxyPolicy: Disabled}", on))
	s.expectAddons(certPolicy, search)
	s.configure(config(on, off, on, off))
	s.expectAddons(application, configPolicy, framework)

	s.addon(application).Delete()
	s.addon(application).Await("{.metadata.name}", application)
	s.Create(existingAddon(search, ""))
	s.addon(search).AwaitAbsent()
}

func testExistingAddon(s *spoke) {
	const own = `{"global":{"imageOverrides":{"mine":"x"},"proxyConfig":{"MINE":"y"}},"replicas":12345678901234567890}`
	s.configure(existingAddon(search, "annotations: {other: kept, "+valuesKey+": '"+own+"'}") + managedCluster("") + config(off, off, off, on))
	managed := s.addon(search)
	managed.Expect(values, own)

	s.configure(config(off, off, off, custom, "proxyConfig: {httpProxy: 'http://p.example:3128'}"))
	merged := strings.Replace(own, `"MINE":"y"`, `"HTTPS_PROXY":"","HTTP_PROXY":"http://p.example:3128","MINE":"y","NO_PROXY":""`, 1)
	managed.Expect(values, merged)
	managed.Expect("{.spec.installNamespace} {.metadata.annotations.other}", "elsewhere kept")

	managed.Patch(`{"metadata":{"annotations":{"` + valuesKey + `":"not JSON"}}}`)
	s.config.AwaitContains(readyMessage, "is not a JSON object")
	managed.Expect(values, "not JSON")
	managed.Patch(`{"metadata":{"annotations":{"` + valuesKey + `":"` + strings.ReplaceAll(own, `"`, `\"`) + `"}}}`)
	managed.Await(values, merged)

	s.configure(config(off, off, off, on))
	managed.Expect(values+annotation("keelson.dev/values-keys"), own)
}

func testRetiredAddons(s *spoke) {
	s.Create(existingAddon("iam-policy-controller", "finalizers: [example.com/hold]") + existingAddon("work-manager", "") + existingAddon("policy-controller", ""))
	s.Create(managedCluster("") + config(off, off, off, off, "iamPolicyController: "+on))
	s.config.Await(readyMessage, "ManagedClusterAddOn NAMESPACE/iam-policy-controller is being deleted")
	s.addon("iam-policy-controller").Patch(`{"metadata":{"finalizers":null}}`)
	s.awaitState("Ready")
	s.expectAddons("work-manager", "policy-controller")
	s.addon("work-manager").Expect("{.metadata.generation}{.metadata.annotations}", "1")
	s.config.AwaitContains(keelsontest.Condition("Warning", "message"), "spec.iamPolicyController is retired")
}

func testDeletedConfig(s *spoke) {
	s.configure(managedCluster("") + config(on, on, on, on))
	uid := s.addon(search).UID()
	s.config.Delete()
	s.config.ExpectAbsent()
	awaitSeeding(s.T.(*testing.T))
	s.expectAddons(everyAddon...)
	s.configure(config(off, off, off, on))
	s.addon(search).Expect("{.metadata.uid}", uid)
}

func testClusterLifetime(s *spoke) {
	s.Create(existingAddon(search, "") + config(on, off, off, off))
	s.config.Await(readyMessage, "waits for ManagedCluster NAMESPACE, which does not exist")
	s.expectAddons(search)
	s.configure(managedCluster("finalizers: [example.com/detach]"))
	s.expectAddons(application)

	s.cluster.Delete()
	s.config.AwaitContains(readyMessage, "is being deleted")
	s.Create(config(off, on, off, off))
	s.awaitState("Waiting")
	s.expectAddons(application)
}

func testPause(s *spoke) {
	s.configure(managedCluster("") + config(on, off, off, off))
	s.config.Patch(`{"metadata":{"annotations":{"klusterletaddonconfig-pause":"TRUE"}}}`)
	s.Create(installConfig("proxy: {httpProxy: 'http://p.example'}") + config(off, on, off, off))
	s.awaitState("Suspended")
	s.config.Expect("{.status.ocpGlobalProxy.httpProxy}", "http://p.example")
	s.expectAddons(application)
	s.config.Patch(`{"metadata":{"annotations":null}}`)
	s.awaitState("Ready")
	s.expectAddons(certPolicy)
}

func testAnotherName(s *spoke) {
	s.configure(managedCluster("") + config(on, off, off, off))
	s.Create(strings.Replace(config(off, on, on, on), "name: NAMESPACE", "name: second", 1))
	s.Object("agent.open-cluster-management.io/v1", "KlusterletAddonConfig", "second").AwaitContains(readyMessage, "name and namespace must both be")
	s.expectAddons(application)
}

func testNodeSelector(s *spoke) {
	const selector = `annotations: {open-cluster-management/nodeSelector: '{"role":"infra"}'}`
	s.configure(managedCluster(selector) + config(on, on, on, on))
	s.addon(search).Expect(values, "")
	s.Create(managedCluster(selector + `, labels: {local-cluster: "True"}`))
	for _, name := range everyAddon {
		s.addon(name).Await(values, `{"global":{"nodeSelector":{"role":"infra"}}}`)
	}

	// What needs no values still happens, and the rest stays as it is.
	s.cluster.Patch(`{"metadata":{"annotations":{"open-cluster-management/nodeSelector":"{"}}}`)
	s.config.AwaitContains(readyMessage, "the annotation open-cluster-management/nodeSelector of ManagedCluster NAMESPACE cannot be read")
	s.Create(config(on, on, on, off))
	s.addon(search).AwaitAbsent()
	s.addon(application).Expect(values, `{"global":{"nodeSelector":{"role":"infra"}}}`)
}

func testRefusedWrite(s *spoke) {
	// The server takes 256 KiB of annotations, and the proxy does not fit beside these.
	s.Create(existingAddon(application, "annotations: {big: "+strings.Repeat("x", 256<<10-50)+"}"))
	s.Create(managedCluster("") + config(custom, off, off, on))
	s.awaitState("Failed")
	s.config.AwaitContains(readyMessage, "ManagedClusterAddOn NAMESPACE/application-manager")
	s.expectAddons(application, search)
	s.addon(application).Patch(`{"metadata":{"annotations":null}}`)
	s.awaitState("Ready")
}

func testProxyPolicies(s *spoke) {
	s.configure(managedCluster("") + config(on, "{enabled: true, proxyPolicy: Disabled}", custom, detected, "proxyConfig: {httpProxy: 'http://p.example:3128'}"))
	s.addon(application).Expect(values, "")
	s.addon(certPolicy).Expect(values, "")
	for _, name := range []string{configPolicy, framework} {
		s.addon(name).Expect(values, `{"global":{"proxyConfig":{"HTTPS_PROXY":"","HTTP_PROXY":"http://p.example:3128","NO_PROXY":""}}}`)
	}
	s.addon(search).Expect(values, `{"global":{"proxyConfig":{"HTTPS_PROXY":"","HTTP_PROXY":"","NO_PROXY":""}}}`)
	s.configure(config(on, on, on, on))
	s.addon(framework).Expect("{.metadata.annotations}", "")
}

func installConfig(text string) string {
	return "---\napiVersion: v1\nkind: Secret\nmetadata: {name: NAMESPACE-install-config, namespace: NAMESPACE}\ndata: {install-config.yaml: " + base64.StdEncoding.EncodeToString([]byte(text)) + "}\n"
}

func testDetection(s *spoke) {
	found := keelsontest.Condition("OCPGlobalProxyDetected", "status") + " " + keelsontest.Condition("OCPGlobalProxyDetected", "reason") + " {.status.ocpGlobalProxy.httpsProxy}"
	s.configure(managedCluster("") + config(on, on, off, detected))
	s.config.Expect(found, "False OCPGlobalProxyNotDetected ")

	s.Create(installConfig("proxy: {httpsProxy: 'http://p.example', noProxy: '*'}") + managedCluster("labels: {event: one}"))
	s.config.Await(found, "True OCPGlobalProxyDetected http://p.example")
	s.config.Await("{.spec.applicationManager.proxyPolicy}/{.spec.certPolicyController.proxyPolicy}", "OCPGlobalProxy/")
	for _, name := range []string{application, search} {
		s.addon(name).Await(values, `{"global":{"proxyConfig":{"HTTPS_PROXY":"http://p.example","HTTP_PROXY":"","NO_PROXY":"*"}}}`)
	}
	s.addon(certPolicy).Expect(values, "")

	s.Create(installConfig("proxy: [") + managedCluster("labels: {event: two}"))
	s.config.Await(found, "False OCPGlobalProxyNotDetectedFail ")
	s.config.Expect("{.spec.applicationManager.proxyPolicy}", "OCPGlobalProxy")
}

func testAutomaticCreation(s *spoke) {
	const wish = `agent.open-cluster-management.io/create-with-default-klusterletaddonconfig: "true"`
	s.Create(managedCluster("annotations: {" + wish + "}"))
	s.config.Await(keelsontest.Condition("Ready", "status"), "True")
	s.config.Expect("{.spec.clusterName} {.spec.clusterNamespace}{.metadata.ownerReferences}", "NAMESPACE NAMESPACE")
	s.expectAddons(everyAddon...)

	s.configure(config(off, off, off, on))
	awaitSeeding(s.T.(*testing.T))
	s.config.Expect("{.spec.applicationManager.enabled}", "false")
	s.config.Delete()
	s.config.Await("{.spec.applicationManager.enabled}", "true")
}

func imageManifest(name, version, data string) string {
	return "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + ", labels: {ocm-configmap-type: image-manifest, ocm-release-version: " + version + "}}\ndata: {" + data + "}\n"
}

const registries = `open-cluster-management.io/image-registries: '{"pullSecret":"a.b","registries":[{"source":"a.example/org","mirror":"m.example/x/"}]}'`

func testImages(s *spoke) {
	s.Create(managedCluster("annotations: {"+registries+"}") + config(off, off, on, off))
	s.config.AwaitContains(readyMessage, "no ConfigMap has the label ocm-configmap-type=image-manifest, and CONFIG_POLICY_CONTROLLER is not set")

	const images = "config_policy_controller: a.example/org/config:1, governance_policy_framework_addon: a.example/org/framework:1"
	s.Create(imageManifest("b", "2.14.0", images))
	s.config.AwaitContains(readyMessage, "no image manifest has the label ocm-release-version=0.0.0")
	s.Create("apiVersion: operator.open-cluster-management.io/v1\nkind: MultiClusterHub\nmetadata: {name: hub}\nspec: {}")
	hub := s.Object("operator.open-cluster-management.io/v1", "MultiClusterHub", "hub")
	hub.Patch(`{"status":{"currentVersion":"2.14.0"}}`, "status")
	s.config.AwaitContains(readyMessage, "ConfigMap NAMESPACE/b has no image kube_rbac_proxy")
	s.expectAddons()

	// The sidecar is listed although no rule moves it, and of two manifests the later counts.
	s.configure(imageManifest("a", "2.14.0", "") + imageManifest("b", "2.14.0", images+", kube_rbac_proxy: b.example/proxy:1"))
	s.addon(configPolicy).Expect(values, `{"global":{"imageOverrides":{"config_policy_controller":"m.example/x/config:1","kube_rbac_proxy":"b.example/proxy:1"}}}`)

	s.Create(imageManifest("c", "2.15.0", strings.ReplaceAll(images, ":1", ":2")+", kube_rbac_proxy: b.example/proxy:2"))
	hub.Patch(`{"status":{"currentVersion":"2.15.0"}}`, "status")
	s.addon(framework).Await(values, `{"global":{"imageOverrides":{"governance_policy_framework_addon":"m.example/x/framework:2","kube_rbac_proxy":"b.example/proxy:2"}}}`)

	s.cluster.Patch(`{"metadata":{"annotations":{"open-cluster-management.io/image-registries":""}}}`)
	s.config.AwaitContains(readyMessage, "the annotation open-cluster-management.io/image-registries of ManagedCluster NAMESPACE cannot be read")
	s.cluster.Patch(`{"metadata":{"annotations":null}}`)
	s.addon(framework).Await(values, "")
	hub.Delete()
}

func testHostedMode(s *spoke) {
	s.Create(imageManifest("all", "0.0.0", `cert_policy_controller: a.example/org/cert:1, config_policy_controller: a.example/i, kube_rbac_proxy: a.example/i,
  governance_policy_framework_addon: a.example/i, search_collector: a.example/i, multicluster_operators_subscription: a.example/i`))
	s.Create(existingAddon(framework, "") + config(on, custom, on, on, "proxyConfig: {noProxy: hub}"))
	s.configure(managedCluster("annotations: {" + hosted + ", " + registries + "}"))
	place := "{.spec.installNamespace} " + annotation("addon.open-cluster-management.io/hosting-cluster-name")
	for name, want := range map[string]string{
		certPolicy: "klusterlet-NAMESPACE host", configPolicy: "klusterlet-NAMESPACE host", framework: "elsewhere ",
		application: "open-cluster-management-agent-addon ", search: "open-cluster-management-agent-addon ",
	} {
		s.addon(name).Expect(place, want)
	}
	s.addon(certPolicy).Expect(values,
		`{"global":{"imageOverrides":{"cert_policy_controller":"m.example/x/cert:1"},"proxyConfig":{"HTTPS_PROXY":"","HTTP_PROXY":"","NO_PROXY":"hub"}}}`)
	s.addon(framework).Delete()
	s.addon(framework).Await(place, "klusterlet-NAMESPACE host")
}

func testPlacements(s *spoke) {
	strategy := func(name, kind string) string {
		return "---\napiVersion: " + addonAPI + "\nkind: ClusterManagementAddOn\nmetadata: {name: " + name + "}\nspec: {installStrategy: {type: " + kind + "}}\n"
	}
	s.Create(strategy(application, "Placements") + strategy(certPolicy, "Placements") + strategy(search, "Placements") + strategy(framework, "Manual"))
	awaitSeeding(s.T.(*testing.T))
	s.configure(existingAddon(certPolicy, "") + existingAddon(search, "") + managedCluster("") + config(on, off, on, custom))
	s.expectAddons(certPolicy, search, configPolicy, framework)
	s.addon(search).Expect(values, "")
	s.Create(strategy(application, "Manual") + strategy(certPolicy, "Manual") + strategy(search, "Manual"))
	s.addon(certPolicy).AwaitAbsent()
	s.addon(application).Await("{.metadata.name}", application)
}
