package cli_test

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
)

func rehearsing(t *testing.T) *keelsontest.Env {
	if testing.Short() {
		t.Skip("starts a sandbox")
	}
	t.Parallel()
	return keelsontest.Offline(t)
}

const widgetCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.default.example.com}
spec:
  group: default.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns: [{name: Ready, type: string, jsonPath: .status.ready}]
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}, color: {type: string}}}}}}`

func TestARealFolderGetsThroughARehearsal(t *testing.T) {
	e := rehearsing(t)
	outside, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer outside.Close()
	var contacts atomic.Int32
	go func() {
		for conn, err := outside.Accept(); err == nil; conn, err = outside.Accept() {
			contacts.Add(1)
			conn.Close()
		}
	}()
	address := "http://" + outside.Addr().String()
	kubeconfig := fmt.Sprintf("{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", address)
	e.Write("kubeconfig", kubeconfig)
	e.Vars = append(e.Vars, "KUBECONFIG="+e.Dir+"/kubeconfig")

	e.Write("cluster/all.yaml", keelsontest.Stream(
		fluxKustomization("infra", "infra", "prune: true", "wait: true", "decryption: {provider: sops, secretRef: {name: sops-age}}"),
		fluxKustomization("apps", "apps", "prune: true", "wait: true", "dependsOn: [{name: infra}, {name: other-repository}]",
			"postBuild: {substituteFrom: [{kind: Secret, name: cluster}]}", "healthCheckExprs: [{apiVersion: default.example.com/v1, kind: Widget, current: status.done}]")))
	e.Write("infra/all.yaml", keelsontest.Stream(widgetCRD, claim,
		"apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {name: closed}\nwebhooks:\n"+
			"- {name: closed.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: 'https://"+outside.Addr().String()+"'}, "+
			"rules: [{apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: ['*']}]}",
		fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: remote, namespace: default}\nstringData: {value: %q}", kubeconfig),
		"apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: again, namespace: default}\nspec: {interval: 1h, ref: {branch: main}, url: "+originURL+"}",
		"apiVersion: notification.toolkit.fluxcd.io/v1beta3\nkind: Provider\nmetadata: {name: chat, namespace: default}\nspec: {type: generic, address: '"+address+"'}",
		"apiVersion: notification.toolkit.fluxcd.io/v1beta3\nkind: Alert\nmetadata: {name: all, namespace: default}\n"+
			"spec: {providerRef: {name: chat}, eventSources: [{kind: HelmRelease, name: '*'}]}"))
	e.Write("infra/secret.yaml", sopstest.NewKey(t).Object("apiVersion: v1\nkind: Secret\nmetadata: {name: sealed, namespace: default}\nstringData: {values.yaml: 'a: b'}"))
	e.Write("apps/all.yaml", keelsontest.Stream(keelsontest.Widget("one"), fluxRelease("remote", "kubeConfig: {secretRef: {name: remote}}"),
		"apiVersion: monitoring.example.com/v1\nkind: Probe\nmetadata: {name: web, namespace: elsewhere}",
		strings.Replace(fluxRelease("web", "values: {host: 'web.${DOMAIN}'}",
			"valuesFrom: [{kind: Secret, name: sealed}, {kind: Secret, name: login, valuesKey: password, targetPath: password}]"),
			"name: flux-system, namespace: flux-system", "name: again", 1)))
	e.ChartOf("web", keelsontest.Deployment("web", ""), keelsontest.ConfigMap("web", "{{ required `host` .Values.host }} {{ required `password` .Values.password | len }}"))
	e.ChartOf("remote", keelsontest.ConfigMap("remote", "a"))
	e.ChartOf("own", keelsontest.ConfigMap("own", "a"))
	e.Write("apps/own.yaml", fluxRelease("own"))
	e.Write("infra/team.yaml", keelsontest.Stream("apiVersion: v1\nkind: Namespace\nmetadata: {name: team}", fluxKustomization("team", "team", "prune: true")))
	e.Write("team/all.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: team, namespace: team}")
	e.Commit()
	e.Git("remote", "add", "origin", originURL)

	e.Remove("infra/team.yaml")
	e.Remove("team")
	e.Edit("charts/web/templates/all.yaml", "app:1", "app:2")
	result := e.Run("diff", "-f", "cluster", "--rehearse", "--timeout", "2m")
	expectHas(t, result, 0, "passed:\n  all is ready", "order: HelmRelease default/web",
		"ValidatingWebhookConfiguration closed is bypassed", "PersistentVolumeClaim default/data ", "Widget default/one counts as ready",
		"Secret default/login has a stand-in", "Secret flux-system/cluster has a stand-in", "Namespace elsewhere has a stand-in",
		"CustomResourceDefinition probes.monitoring.example.com has a stand-in", "Kustomization flux-system/apps has a stand-in for the variable DOMAIN",
		"Kustomization flux-system/infra has stand-ins for the values that no available key", "apps does not wait for", "HelmRelease default/remote is skipped")
	if !strings.Contains(result.Stderr, "revision 2 of web") || contacts.Load() > 0 {
		t.Errorf("want an upgrade and no contact, but there were %d: %s", contacts.Load(), result)
	}
}

func TestARehearsalNamesEachMistake(t *testing.T) {
	e := rehearsing(t)
	const service = "apiVersion: v1\nkind: Service\nmetadata: {name: %s, namespace: default}\nspec: {ports: [{port: 80}]}"
	e.ChartOf("selector", keelsontest.Deployment("selector", ""))
	e.ChartOf("port", fmt.Sprintf(service, "port"))
	e.ChartOf("after", keelsontest.ConfigMap("after", "a"))
	e.ChartOf("account", keelsontest.Deployment("account", ""))
	e.ChartOf("old", keelsontest.Deployment("old", "crash-loop"), keelsontest.Deployment("sound", ""))
	e.ChartOf("store", claim, keelsontest.ConfigMap("store", "a"))
	e.Write("addons/inputs.yaml", keelsontest.Stream(keelsontest.HelmChart("store", ""), keelsontest.Deployment("inputs", "")))
	e.ChartOf("crd", widgetCRD)
	e.Write("addons/all.yaml", keelsontest.Stream(keelsontest.HelmChart("selector", ""), keelsontest.HelmChart("port", ""), keelsontest.HelmChart("after", "port"),
		keelsontest.HelmChart("account", ""), keelsontest.HelmChart("old", ""), keelsontest.HelmChart("crd", "")))
	e.ChartOf("gone", keelsontest.ConfigMap("gone", "a"))
	e.Write("addons/gone.yaml", keelsontest.HelmChart("gone", ""))
	e.Write("addons/widget.yaml", keelsontest.Widget("one")+"\nspec: {size: 1, color: red}")
	gadgets := strings.NewReplacer("Widget", "Gadget", "widget", "gadget")
	e.ChartOf("kinds", gadgets.Replace(widgetCRD), keelsontest.ConfigMap("kinds", "a"))
	e.Write("addons/gadget.yaml", keelsontest.Stream(keelsontest.HelmChart("kinds", ""), gadgets.Replace(keelsontest.Widget("one"))))
	e.Commit()

	e.ChartOf("selector", strings.ReplaceAll(keelsontest.Deployment("selector", ""), "app: selector", "app: other"))
	e.Edit("charts/port/templates/all.yaml", "port: 80", "port: 80000")
	e.ChartOf("after", keelsontest.ConfigMap("after", "b"))
	e.Edit("charts/account/templates/all.yaml", "      containers:", "      serviceAccountName: nobody\n      containers:")
	e.Edit("charts/crd/templates/all.yaml", ", color: {type: string}", "")
	e.Edit("addons/widget.yaml", ", color: red", "")
	e.Remove("addons/gone.yaml")
	e.ChartOf("kinds", keelsontest.ConfigMap("kinds", "a"))
	e.ChartOf("old", keelsontest.Deployment("old", "crash-loop"), strings.Replace(keelsontest.Deployment("sound", ""), "      containers:", "      priorityClassName: gold\n      containers:", 1))
	e.ChartOf("store", keelsontest.ConfigMap("store", "a"))
	e.Edit("addons/inputs.yaml", "      containers:", "      volumes: [{name: a, configMap: {name: typo}}, {name: b, secret: {secretName: elsewhere}}]\n      containers:")
	e.Write("addons/new.yaml", keelsontest.Stream("apiVersion: monitoring.example.com/v1\nkind: Probe\nmetadata: {name: web, namespace: default}",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: lost, namespace: nowhere}"))
	diff, result := diffOf(e, "-f", "addons", "--rehearse", "--timeout", "2m")
	if result.Code != 1 || diff.Rehearsal == nil || len(diff.Failures) > 0 {
		t.Fatalf("it should render, and then fail: %s", result)
	}
	want := map[string]string{
		"selector": "immutable", "port": "80000", "account": `serviceaccount "nobody" not found`, "crd": "spec.color", "web": "Probe", "lost": "Namespace nowhere", "old": "crash loop",
		"sound": "PriorityClass", "data": "--allow-data-loss", "inputs": "need ConfigMap default/typo", "gadgets.default.example.com": "would also delete Gadget",
	}
	for _, failure := range diff.Rehearsal.Failures {
		name := cmp.Or(failure.Object.Name, failure.Addon.Name)
		blocksAfter := slices.ContainsFunc(failure.Blocks, func(ref object.Ref) bool { return ref.Name == "after" })
		if want[name] == "" || !strings.Contains(failure.Message, want[name]) || failure.InBase != (name == "old") || blocksAfter != (name == "port") {
			t.Errorf("unexpected: %+v %s", failure.Blocks, failure)
		}
		delete(want, name)
	}
	if len(want) > 0 {
		t.Errorf("not found: %v\n%s", want, result)
	}
}

func TestARehearsalAsksTheDataGuard(t *testing.T) {
	e := rehearsing(t)
	e.ChartOf("store", claim)
	e.Write("addons/store.yaml", keelsontest.HelmChart("store", ""))
	e.Write("addons/web.yaml", keelsontest.Deployment("web", ""))
	e.Commit()
	e.Write("addons/web.yaml", strings.ReplaceAll(keelsontest.Deployment("web", ""), "app: web", "app: other"))
	e.Remove("addons/store.yaml")
	expectHas(t, e.Run("diff", "-f", "addons", "--rehearse"), 1, "x HelmChart default/store: deleting PersistentVolumeClaim default/data would lose its volume",
		"x AddonSet addons: Deployment default/web: apply will fail, because spec.selector cannot be changed", "nothing of the change was applied")
}
