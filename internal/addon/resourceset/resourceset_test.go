package resourceset_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const (
	api   = "fluxcd.controlplane.io/v1"
	value = "{.data.key}"

	// perTenant is a ConfigMap for each input.
	perTenant = "resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: '<< inputs.tenant >>'}, data: {key: '<< inputs.tenant | upper >>'}}]"
)

var (
	reason  = keelsontest.Condition("Ready", "reason")
	message = keelsontest.Condition("Ready", "message")
	stream  = keelsontest.Stream
)

func resourceSet(name string, fields ...string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: ResourceSet\nmetadata: {name: %s, namespace: NAMESPACE}\nspec:\n  %s\n", api, name, strings.Join(fields, "\n  "))
}

func provider(name, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: ResourceSetInputProvider\nmetadata: {name: %s, namespace: NAMESPACE, labels: {tenants: all}}\nspec: {%s}\n", api, name, spec)
}

func copyOf(kind, name, from string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s, annotations: {fluxcd.controlplane.io/copyFrom: %s}}}", kind, name, from)
}

type world struct{ *keelsontest.Env }

func (w world) set(name string) keelsontest.Object    { return w.Object(api, "ResourceSet", name) }
func (w world) config(name string) keelsontest.Object { return w.Object("v1", "ConfigMap", name) }

// TestOperator runs the scenarios side by side under one `keelson run`.
func TestOperator(t *testing.T) {
	keelsontest.New(t).Operator()
	for name, scenario := range map[string]func(world){
		"inputs come and go":                    lifecycle,
		"static providers give inputs":          staticProviders,
		"other providers stall":                 otherProviders,
		"each sort of dependency":               dependencies,
		"wait follows health":                   waits,
		"data is copied":                        copies,
		"an account reads only what it may":     accountsRights,
		"an empty result deletes nothing":       emptyResult,
		"the Flux Operator's objects are taken": adoption,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(world{keelsontest.New(t)})
		})
	}
}

func lifecycle(w world) {
	const kept = "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {fluxcd.controlplane.io/prune: disabled}}}"
	const conditional = `{apiVersion: v1, kind: Secret, metadata: {name: '<< inputs.tenant >>', annotations: {fluxcd.controlplane.io/reconcile: '<< if eq inputs.tenant "red" >>enabled<< else >>disabled<< end >>'}}}`
	w.Create(resourceSet("apps", "inputs: [{tenant: red}, {tenant: blue}]", "commonMetadata: {labels: {team: platform}}", strings.TrimSuffix(perTenant, "]")+", "+conditional+"]",
		`resourcesTemplate: "{apiVersion: v1, kind: ConfigMap, metadata: {name: red}, data: {key: loses}}\n---\n`+kept+`"`))
	set := w.set("apps")
	set.Await(reason+" {.status.inventory.entries[*].id}", w.Expand("ReconciliationSucceeded NAMESPACE_blue__ConfigMap NAMESPACE_kept__ConfigMap NAMESPACE_red__ConfigMap NAMESPACE_red__Secret"))
	w.config("red").Expect(value+` {.metadata.labels.team} {.metadata.labels.resourceset\.fluxcd\.controlplane\.io/name}`, "RED platform apps")

	w.config("red").Patch(`{"data":{"key":"edited"}}`)
	w.config("red").Await(value, "RED")

	set.Patch(`{"spec":{"inputs":[{"tenant":"red"},{}]}}`)
	set.Await(keelsontest.Condition("Stalled", "reason"), "BuildFailed")
	w.config("blue").Expect(value, "BLUE")

	set.Patch(`{"metadata":{"annotations":{"fluxcd.controlplane.io/reconcile":"disabled"}},"spec":{"inputs":[{"tenant":"red"}]}}`)
	if told := w.Run("why", "-n", w.Namespace, "ResourceSet/apps").Stdout; !strings.Contains(told, "Suspended") {
		w.T.Errorf("why does not tell of the suspension: %s", told)
	}
	w.config("blue").Expect(value, "BLUE")
	set.Patch(`{"metadata":{"annotations":null}}`)
	w.config("blue").AwaitAbsent()

	set.Delete()
	set.AwaitAbsent()
	w.config("red").ExpectAbsent()
	w.config("kept").Expect("{.metadata.name}", "kept")
}

func staticProviders(w world) {
	w.Create(resourceSet("apps", "inputsFrom: [{name: red}, {selector: {matchLabels: {tenants: all}}}]", perTenant))
	w.set("apps").AwaitContains(message, "ResourceSetInputProvider NAMESPACE/red, which does not exist")
	w.Create(stream(provider("red", "type: Static, defaultValues: {tenant: red}"), provider("blue", "type: Static, defaultValues: {tenant: blue}")))
	w.config("blue").Await(value, "BLUE")
	red := w.Object(api, "ResourceSetInputProvider", "red")
	red.Await(reason+" {.status.exportedInputs[0].tenant}", "ReconciliationSucceeded red")

	red.Patch(`{"spec":{"defaultValues":{"tenant":"pink"}}}`)
	w.config("pink").Await(value, "PINK")
	w.config("red").AwaitAbsent()
	w.Object(api, "ResourceSetInputProvider", "blue").Delete()
	w.config("blue").AwaitAbsent()
}

func otherProviders(w world) {
	w.Create(stream(provider("previews", "type: Static, defaultValues: {tenant: red}"), resourceSet("apps", "inputs: [{tenant: blue}]", "inputsFrom: [{name: previews}]", perTenant)))
	w.config("red").Await(value, "RED")
	previews := w.Object(api, "ResourceSetInputProvider", "previews")
	previews.Patch(`{"spec":{"type":"GitHubPullRequest","url":"https://example.test/a","filter":{"limit":3}}}`)
	previews.Await(keelsontest.Condition("Stalled", "status")+" {.spec.filter.limit} {.status.exportedInputs[0].tenant}", "True 3 red")
	w.set("apps").AwaitContains(message, "does not support providers of the type GitHubPullRequest")
	w.config("red").Expect(value, "RED")

	w.Create(resourceSet("staged", "steps: [{name: first}]"))
	w.set("staged").AwaitContains(keelsontest.Condition("Stalled", "message"), "does not support steps")
}

func dependencies(w world) {
	dependant := func(name, on string) string {
		return resourceSet(name, "inputs: [{tenant: "+name+"}]", "dependsOn: [{"+on+"}]", perTenant)
	}
	const web = "apiVersion: apps/v1, kind: Deployment, name: web"
	w.Create(stream(
		dependant("exists", web), dependant("ready", web+", ready: true"),
		dependant("gated", `apiVersion: v1, kind: Secret, name: gate, ready: true, readyExpr: "string(base64.decode(data.gate)) == 'opened'"`),
		dependant("later", "apiVersion: "+api+", kind: ResourceSet, name: gated, ready: true"),
		dependant("crd", "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: helmreleases.helm.toolkit.fluxcd.io, ready: true"),
		dependant("invalid", web+", readyExpr: 'a =='")))
	w.set("crd").Await(reason, "ReconciliationSucceeded")
	w.set("invalid").Await(keelsontest.Condition("Stalled", "reason"), "InvalidCELExpression")
	w.set("exists").Await(reason, "DependencyNotReady")

	w.Create(stream(keelsontest.Deployment("web", "image-pull"), "{apiVersion: v1, kind: Secret, metadata: {name: gate}, stringData: {gate: closed}}"))
	w.set("exists").Await(reason, "ReconciliationSucceeded")
	w.set("gated").AwaitContains(message, "readyExpr is false")
	for _, name := range []string{"ready", "gated", "later"} {
		w.set(name).Await(reason, "DependencyNotReady")
		w.config(name).ExpectAbsent()
	}
	w.Object("v1", "Secret", "gate").Patch(`{"stringData":{"gate":"opened"}}`)
	w.Object("apps/v1", "Deployment", "web").Patch(`{"spec":{"replicas":0}}`)
	for _, name := range []string{"ready", "gated", "later"} {
		w.set(name).Await(reason, "ReconciliationSucceeded")
	}
}

func waits(w world) {
	failing := func(name string) string {
		return fmt.Sprintf("resourcesTemplate: %q", w.Expand(keelsontest.Deployment(name, "image-pull")))
	}
	w.Create(stream(resourceSet("applies", failing("one")),
		strings.Replace(resourceSet("waits", "wait: true", failing("two")), "metadata: {", "metadata: {annotations: {fluxcd.controlplane.io/reconcileTimeout: 1s}, ", 1)))
	w.set("applies").Await(reason, "ReconciliationSucceeded")
	w.set("waits").Await(reason, "HealthCheckFailed")
}

func copies(w world) {
	w.Create(stream(keelsontest.ConfigMap("settings", "1"),
		resourceSet("apps", "resources: ["+copyOf("ConfigMap", "copy", "NAMESPACE/settings")+", "+copyOf("Secret", "copy", "NAMESPACE/login")+"]")))
	w.set("apps").AwaitContains(message, "Secret NAMESPACE/login, which does not exist")
	w.Create("{apiVersion: v1, kind: Secret, type: kubernetes.io/basic-auth, metadata: {name: login, labels: {own: label}}, stringData: {username: a}}")
	w.Object("v1", "Secret", "copy").Await("{.type} {.data.username} {.metadata.labels.own}", "kubernetes.io/basic-auth YQ== ")
	w.config("settings").Patch(`{"data":{"key":"2"}}`)
	w.config("copy").Await(value, "2")
}

func accountsRights(w world) {
	other := keelsontest.New(w.T)
	other.Create("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {key: hunter2}}")
	grant := func(e *keelsontest.Env, verbs string) {
		e.Create(stream("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant}, rules: [{apiGroups: [''], resources: ['*'], verbs: ["+verbs+"]}]}",
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant},"+
				" subjects: [{kind: ServiceAccount, name: tenant, namespace: "+w.Namespace+"}]}"))
	}
	grant(w.Env, "'*'")
	w.Create(stream("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant}}",
		resourceSet("copies", "serviceAccountName: tenant", "resources: ["+copyOf("Secret", "copy", other.Namespace+"/login")+"]"),
		resourceSet("guesses", "serviceAccountName: tenant", "inputs: [{tenant: guessed}]", perTenant,
			"dependsOn: [{apiVersion: v1, kind: Secret, name: login, namespace: "+other.Namespace+", readyExpr: \"data.key.startsWith('a')\"}]")))
	for _, name := range []string{"copies", "guesses"} {
		w.set(name).AwaitContains(message, `cannot get resource "secrets"`)
	}
	w.Object("v1", "Secret", "copy").ExpectAbsent()
	w.config("guessed").ExpectAbsent()

	grant(other, "get")
	w.Object("v1", "Secret", "copy").Await(value, "aHVudGVyMg==")
	w.config("guessed").Await(value, "GUESSED")
	for _, name := range []string{"copies", "guesses"} { // Their access reviews would count as writes in later tests.
		w.set(name).Delete()
		w.set(name).AwaitAbsent()
	}
}

func emptyResult(w world) {
	w.Create(stream(provider("red", "type: Static, defaultValues: {tenant: red}"), resourceSet("apps", "inputsFrom: [{selector: {matchLabels: {tenants: all}}}]", perTenant)))
	w.config("red").Await(value, "RED")
	w.Object(api, "ResourceSetInputProvider", "red").Patch(`{"metadata":{"labels":null}}`)
	w.set("apps").AwaitContains(message, `"resources: []"`)
	w.config("red").Expect(value, "RED")
	w.set("apps").Patch(`{"spec":{"resources":[]}}`)
	w.config("red").AwaitAbsent()
	w.set("apps").Await(reason, "ReconciliationSucceeded")
}

func adoption(w world) {
	const byID = "resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: 'app-<< inputs.id >>'}, data: {key: new}}]"
	w.Create(stream(
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: app-123, labels: {resourceset.fluxcd.controlplane.io/name: apps, resourceset.fluxcd.controlplane.io/namespace: NAMESPACE}}}",
		strings.Replace(resourceSet("apps", "inputs: [{}]", byID), "metadata: {", "metadata: {annotations: {fluxcd.controlplane.io/reconcile: disabled}, ", 1)))
	set, uid := w.set("apps"), w.config("app-123").UID()
	set.Patch(w.Expand(`{"status":{"lastAppliedRevision":"sha256:0","inventory":{"entries":[{"id":"NAMESPACE_app-123__ConfigMap","v":"v1"}]}}}`), "status")
	set.Patch(`{"metadata":{"annotations":null}}`)
	set.AwaitContains(message, "its name may come from an inputs.id that the Flux Operator generated")
	set.Patch(`{"spec":{"inputs":[{"id":"123"}]}}`)
	set.Await(reason, "ReconciliationSucceeded")
	w.config("app-123").Expect("{.metadata.uid} "+value, uid+" new")
}

func TestCommandsFollowAResourceSet(t *testing.T) {
	w := world{keelsontest.New(t)}
	write := func(tenants string) {
		w.Write("all.yaml", stream(provider("green", "type: Static, defaultValues: {tenant: green}"),
			resourceSet("apps", "inputs: ["+tenants+"]", "inputsFrom: [{selector: {matchLabels: {tenants: all}}}]", perTenant,
				"dependsOn: [{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: helmreleases.helm.toolkit.fluxcd.io}]")))
	}
	write("{tenant: red}, {tenant: blue}")
	w.expect(w.OK("render", "-f", "."), "key: RED", "key: BLUE", "key: GREEN")
	w.expect(w.OK("plan", "-f", "."), "ConfigMap NAMESPACE/red", "ConfigMap NAMESPACE/green")
	w.Apply()
	w.config("green").Expect(value, "GREEN")
	w.ExpectNoWrites(func() { w.Apply() })
	w.OK("plan", "-f", ".", "--exit-code")

	write("{tenant: red}")
	w.expect(w.OK("plan", "-f", "."), "- ConfigMap NAMESPACE/blue")
	w.Apply()
	w.config("blue").ExpectAbsent()

	write("{tenant: red}, {tenant: Not_A_Name}")
	w.Fails([]string{"validate", "-f", "."}, "all.yaml:13", "not a valid name")
	write("{tenant: red}")
	w.OK("delete", "-f", ".", "--timeout", "1m")
	w.config("red").ExpectAbsent()
}

func TestASecretVariableStaysSecretThroughATemplate(t *testing.T) {
	const password = "hunter2-and-more"
	t.Parallel()
	e := keelsontest.Offline(t)
	e.Write("cluster/all.yaml", stream(
		"{apiVersion: v1, kind: Secret, metadata: {name: variables}, stringData: {WORD: "+password+"}}",
		"{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps}, spec: {interval: 1h, prune: true,"+
			" sourceRef: {kind: GitRepository, name: repo}, postBuild: {substituteFrom: [{kind: Secret, name: variables}]}}}"))
	write := func(action string) {
		e.Write("repo/all.yaml", stream(provider("given", "type: Static, defaultValues: {tenant: given, word: '${WORD}'}"),
			resourceSet("apps", "inputs: [{tenant: inline, word: '${WORD}'}]", "inputsFrom: [{name: given}]",
				"resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: '<< inputs.tenant >>'}, data: {open: 'is-<< inputs.tenant >>', key: '<< "+action+" >>'}}]")))
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(password))
	write("inputs.word | b64enc")
	shown := e.OK("render", "-f", "cluster", "--source", "repo=repo").String()
	write("inputs.word | b64enc | fail")
	shown += e.Fails([]string{"validate", "-f", "cluster", "--source", "repo=repo"}, "may quote a secret").String()
	if strings.Contains(shown, encoded) || strings.Contains(shown, password) || !strings.Contains(shown, "open: is-inline") || !strings.Contains(shown, "open: is-given") {
		t.Errorf("want all but the secret: %s", shown)
	}
}

func TestCredentialsAndSecretDataStaySecret(t *testing.T) {
	w := world{keelsontest.New(t)}
	write := func(word string) {
		w.Write("all.yaml", strings.ReplaceAll(stream(provider("given", "type: Static, defaultValues: {tenant: given, password: WORD}"),
			resourceSet("apps", "inputs: [{tenant: inline, password: WORD}]", "inputsFrom: [{name: given}]",
				"resources: [{apiVersion: v1, kind: Secret, metadata: {name: listed}, stringData: {license: WORD}},"+
					" {apiVersion: v1, kind: ConfigMap, metadata: {name: '<< inputs.tenant >>'}, data: {open: 'is-<< inputs.tenant >>', a: '<< inputs.password >>', b: '<< inputs.password | upper >>'}}]",
				`resourcesTemplate: "apiVersion: v1\nkind: Secret\nmetadata: {name: written}\nstringData:\n  license: WORD\n"`)), "WORD", word))
	}
	write("hunter-before")
	shown := w.OK("render", "-f", ".").String() + w.OK("render", "-f", ".", "--no-charts").String()
	w.Apply()
	write("hunter-after")
	shown += w.OK("plan", "-f", ".", "-o", "json").String()
	if strings.Contains(strings.ToLower(shown), "hunter") || !strings.Contains(shown, "open: is-inline") || !strings.Contains(shown, "open: is-given") {
		t.Errorf("want all but the secrets: %s", shown)
	}
}
