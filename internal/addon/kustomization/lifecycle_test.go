package kustomization_test

import (
	"strings"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func statusIsFluxs(w *world) {
	role := document("rbac.authorization.k8s.io/v1", "Role", "'a:b'", "")
	w.begin(files{"app/a.yaml": configMap("a", "1"), "app/.hidden/role.yml": role, "app/skipped.json": "{}"}, kustomization("app"))
	w.awaitReady("app")
	app := w.ks("app")
	app.Expect(message, "Applied revision: "+w.revision)
	app.Expect(inventory, "NAMESPACE_a__ConfigMap NAMESPACE_a__b_rbac.authorization.k8s.io_Role")
	app.Expect("{.status.observedGeneration} {.metadata.finalizers[0]} {.status.history[0].lastReconciledStatus}", "1 finalizers.fluxcd.io ReconciliationSucceeded")
	w.config("a").Await(owner+" {.metadata.managedFields[*].manager}{.metadata.ownerReferences}", "app kustomize-controller kustomize-controller")

	w.config("a").Patch(`{"data":{"key":"edited"}}`)
	w.config("a").Await(value, "1")

	app.Patch(`{"spec":{"suspend":true}}`)
	w.push(files{"app/b.yaml": configMap("b", "1")})
	w.Object(sourceAPI, "GitRepository", "repo").Await("{.status.artifact.revision}", w.revision)
	w.config("b").ExpectAbsent()
	app.Patch(`{"spec":{"suspend":false},"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"now"}}}`)
	app.Await(inventory+" {.status.lastHandledReconcileAt}", "NAMESPACE_b__ConfigMap now")
	w.config("a").ExpectAbsent()
}

func overlay(w *world) {
	w.begin(files{
		"app/kustomization.yaml":  "namespace: elsewhere\nresources: [web.yaml]",
		"app/web.yaml":            keelsontest.Deployment("web", ""),
		"part/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [a.yaml]",
		"part/a.yaml":             configMap("part", "1"),
	}, kustomization("app", "targetNamespace: NAMESPACE", "namePrefix: my-", "components: [../part, ../absent]", "ignoreMissingComponents: true",
		"images: [{name: registry.example.com/app, newTag: '2'}]", "commonMetadata: {labels: {team: a}}", "wait: true",
		`patches: [{target: {kind: Deployment, name: web}, patch: '[{"op": "replace", "path": "/spec/replicas", "value": 2}]'}]`))
	w.awaitReady("app")
	w.config("my-part").Expect(value, "1")
	w.Object("apps/v1", "Deployment", "my-web").Expect(
		"{.status.readyReplicas} {.spec.template.spec.containers[0].image} {.metadata.labels.team}{.spec.template.metadata.labels.team}", "2 registry.example.com/app:2 a")
}

func annotations(w *world) {
	content := func(text string) files {
		return files{"app/all.yaml": stream(configMap("plain", text), marked(configMap("once", text), "ssa: IfNotPresent"), marked(configMap("never", text), "ssa: Ignore"),
			marked(configMap("merged", text), "ssa: Merge"), marked(configMap("kept", text), "prune: disabled"), configMap("paused", text),
			marked(configMap("forced", text)+"\nimmutable: true", "force: enabled"))}
	}
	w.begin(content("1"), kustomization("app"))
	w.awaitReady("app")
	w.config("plain").Patch(`{"data":{"extra":"x"}}`)
	w.config("merged").Patch(`{"data":{"extra":"x"}}`)
	w.config("paused").Patch(`{"metadata":{"annotations":{"kustomize.toolkit.fluxcd.io/reconcile":"disabled"}}}`)
	w.push(content("2"))
	w.awaitReady("app")
	for name, want := range map[string]string{"plain": "2", "once": "1", "never": "", "merged": "2x", "paused": "1", "forced": "2"} {
		w.config(name).Expect(value+"{.data.extra}", want)
	}
	w.push(files{"app/kustomization.yaml": "resources: []"})
	w.awaitReady("app")
	for name, want := range map[string]string{"plain": "", "once": "", "kept": "2", "paused": "1"} {
		w.config(name).Await(value, want)
	}
}

func missingPath(w *world) {
	w.begin(files{"app/a.yaml": configMap("a", "1")}, kustomization("app"), kustomization("outside", "path: ../.."))
	w.awaitReady("app")
	w.awaitFailure("outside", "ArtifactFailed", "leads outside the source")
	w.push(files{"other/a.yaml": configMap("a", "2")})
	w.awaitFailure("app", "ArtifactFailed", "has no folder app")
	w.push(files{"app/a.yaml": "kind: [", "app/b.yaml": configMap("b", "1")})
	w.awaitFailure("app", "BuildFailed", "app/a.yaml")
	w.config("a").Expect(value, "1")
	w.config("b").ExpectAbsent()
}

func deletionPolicies(w *world) {
	w.begin(files{"README": ""})
	for _, c := range []struct{ name, stays string }{{"MirrorPrune", "1"}, {"Orphan", "1"}, {"Delete", ""}, {"WaitForTermination", ""}} {
		name, prune := strings.ToLower(c.name), map[bool]string{true: "prune: true", false: "prune: false"}[c.name == "Orphan"]
		w.push(files{name + "/a.yaml": configMap(name, "1")})
		w.Create(kustomization(name, prune, "deletionPolicy: "+c.name))
		w.awaitReady(name)
		w.ks(name).Delete()
		w.ks(name).AwaitAbsent()
		w.config(name).Expect(value, c.stays)
	}
}

func adoptionKeepsContent(w *world) {
	w.Create(configMap("found", "1"))
	w.config("found").PatchAs("kubectl-client-side-apply", `{"data": {"password": "kept"}}`)
	w.begin(files{"app/a.yaml": configMap("found", "1")}, kustomization("app"))
	w.awaitReady("app")
	w.push(files{"app/a.yaml": configMap("found", "2")})
	w.awaitReady("app")
	w.config("found").Expect(value+" {.data.password}", "2 kept")
}

func portChanges(w *world) {
	service := func(port string) string {
		return document("v1", "Service", "web", "spec: {ports: [{name: http, port: "+port+"}]}")
	}
	const ports = "{.spec.ports[*].port}"
	web := w.Object("v1", "Service", "web")
	w.Create(service("80"))
	w.begin(files{"app/a.yaml": service("81")}, kustomization("app"))
	w.awaitReady("app")
	web.Expect(ports, "81")
	web.Patch(`{"spec": {"ports": [{"name": "http", "port": 83}]}}`)
	web.Await(ports, "81")
}

func unreadableSpec(w *world) {
	w.begin(files{"app/a.yaml": configMap("a", "1")}, kustomization("app"))
	w.awaitReady("app")
	w.ks("app").Patch(`{"spec": {"interval": "9999999999h"}}`)
	w.ks("app").AwaitContains(message, "9999999999h")
	w.ks("app").Delete()
	w.ks("app").Await(`{.status.observedGeneration} {.metadata.finalizers}`, `3 ["finalizers.fluxcd.io"]`)
	w.ks("app").Patch(`{"spec": {"interval": "1h"}}`)
	w.ks("app").AwaitAbsent()
	w.config("a").ExpectAbsent()
}

func variablesFromCluster(w *world) {
	w.begin(files{"app/a.yaml": stream(configMap("a", "${key} ${inline} ${none:=default} $${kept}"), marked(configMap("literal", "${key}"), "substitute: disabled"))},
		kustomization("app", "postBuild: {substitute: {inline: wins}, substituteFrom: [{kind: ConfigMap, name: vars}, {kind: Secret, name: more, optional: true}]}"))
	w.awaitFailure("app", "BuildFailed", "waits for ConfigMap NAMESPACE/vars")
	w.Create(document("v1", "ConfigMap", "vars", "data: {key: first, inline: loses}"))
	w.config("a").Await(value, "first wins default ${kept}")
	w.Create(document("v1", "Secret", "more", "stringData: {key: later}"))
	w.config("a").Await(value, "later wins default ${kept}")
	w.config("literal").Await(value, "${key}")
}

func celHealth(w *world) {
	w.begin(files{"app/a.yaml": configMap("a", "1")}, configMap("gate", "shut"),
		kustomization("app", "healthChecks: [{apiVersion: v1, kind: ConfigMap, name: gate, namespace: NAMESPACE}]",
			`healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, failed: "data.key == 'shut'", current: "data.key != 'ajar'"}]`),
		kustomization("broken", "path: ./app", `healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: "data.("}]`))
	w.awaitFailure("broken", "InvalidCELExpression")
	w.awaitFailure("app", "HealthCheckFailed", "ConfigMap NAMESPACE/gate")
	w.ks("app").Expect("{.status.lastAppliedRevision}", "")
	w.config("gate").Patch(`{"data":{"key":"open"}}`)
	w.awaitReady("app")
}

func impersonation(w *world) {
	w.begin(files{"app/a.yaml": configMap("a", "1")}, document("v1", "ServiceAccount", "tenant", ""), kustomization("app", "serviceAccountName: tenant"))
	w.awaitFailure("app", "ReconciliationFailed", "tenant")
	w.config("a").ExpectAbsent()
	w.Create(document("rbac.authorization.k8s.io/v1", "RoleBinding", "tenant",
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}\nsubjects: [{kind: ServiceAccount, name: tenant}]"))
	w.awaitReady("app")

	// An object that was refused holds nothing up once it has left the files.
	w.push(files{"app/a.yaml": stream(configMap("a", "1"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAMESPACE, namespace: default}}")})
	w.awaitFailure("app", "ReconciliationFailed", "forbidden")
	w.push(files{"app/a.yaml": configMap("a", "2")})
	w.awaitReady("app")
	w.ks("app").Expect(inventory, "NAMESPACE_a__ConfigMap")
}

func generator(source, copies string) string {
	return document("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split",
		"spec: {sources: [{alias: repo, kind: GitRepository, name: "+source+"}], artifacts: [{name: apps, originRevision: '@repo', copy: ["+copies+"]}]}")
}

func generatedArtifacts(w *world) {
	content := files{"base/a.yaml": configMap("a", "base"), "base/b.yaml": configMap("b", "base"), "base/notes.yaml": "stray: true", "prod/a.yaml": configMap("a", "prod"), "more/c.yaml": configMap("c", "1")}
	w.begin(content, kustomization("app", "path: ./", "sourceRef: {kind: ExternalArtifact, name: apps}"), generator("repo",
		`{from: '@repo/base/**', to: '@artifact/', exclude: [notes.yaml]}, {from: '@repo/prod/a.yaml', to: '@artifact/'}, {from: '@repo/more/', to: '@artifact/sub/'}`))
	w.ks("app").Await(reason+" {.status.lastAppliedOriginRevision}", "ReconciliationSucceeded "+w.revision)
	w.ks("app").AwaitContains("{.status.lastAppliedRevision}", "latest@sha256:")
	for name, want := range map[string]string{"a": "prod", "b": "base", "c": "1"} {
		w.config(name).Expect(value, want)
	}
	delete(content, "more/c.yaml")
	w.push(content)
	w.awaitFailure("app", "ArtifactFailed", "@repo/more/")
	w.config("c").Expect(value, "1")

	w.Object("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split").Delete()
	w.Object(sourceAPI, "ExternalArtifact", "apps").AwaitAbsent()
}

func decryption(w *world) {
	key := sopstest.NewKey(w.T)
	w.begin(files{
		"app/kustomization.yaml": "resources: [vars.yaml, a.yaml]\nsecretGenerator: [{name: env, envs: [db.env], options: {disableNameSuffixHash: true}}]",
		"app/db.env":             key.Dotenv("PASSWORD", "hunter2"), "app/a.yaml": configMap("a", "${domain}"),
		"app/vars.yaml": key.Object("apiVersion: v1\nkind: Secret\nmetadata: {name: vars}\nstringData: {domain: example.org}"),
	}, kustomization("app", decrypts, "targetNamespace: NAMESPACE", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"), kustomization("keyless", "path: ./app"))
	w.awaitFailure("keyless", "BuildFailed", "has no spec.decryption")
	w.awaitFailure("app", "BuildFailed", "waits for Secret NAMESPACE/keys")
	w.Create(keySecret(sopstest.NewKey(w.T)))
	w.awaitFailure("app", "BuildFailed", "it is encrypted to "+key.Recipient)
	w.Object("v1", "Secret", "env").ExpectAbsent()

	w.Create(keySecret(key))
	w.awaitReady("app")
	w.Object("v1", "Secret", "env").Expect("{.data}", `{"PASSWORD":"aHVudGVyMg=="}`)
	w.config("a").Expect(value, "example.org")
}

const fluxCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: helmreleases.helm.toolkit.fluxcd.io}
spec: {group: helm.toolkit.fluxcd.io, scope: Namespaced, names: {kind: HelmRelease, plural: helmreleases}, versions: []}`

var fluxController = strings.Replace(keelsontest.Deployment("kustomize-controller", ""), "registry.example.com/app:1", "ghcr.io/fluxcd/kustomize-controller:v1.7.0", 1)

func fluxStaysAway(w *world) {
	root := kustomization("root", "wait: true")
	crd := w.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "helmreleases.helm.toolkit.fluxcd.io")
	before := crd.Field("{.metadata.uid} {.metadata.generation}")
	w.begin(files{"root/components.yaml": stream(fluxCRD, fluxController), "root/sync.yaml": root}, root)
	w.awaitReady("root")
	w.ks("root").AwaitContains(keelsontest.Condition("Warning", "message"), "neither applied nor pruned: Deployment NAMESPACE/kustomize-controller, 1 of its CRDs")
	w.ks("root").AwaitContains(inventory, "NAMESPACE_kustomize-controller_apps_Deployment")
	w.Object("apps/v1", "Deployment", "kustomize-controller").ExpectAbsent()

	// As Flux would have left it.
	crd.Patch(`{"metadata":{"labels":{"kustomize.toolkit.fluxcd.io/name":"root","kustomize.toolkit.fluxcd.io/namespace":"NAMESPACE"}}}`)
	w.push(files{"root/sync.yaml": root})
	w.awaitReady("root")
	w.ks("root").Await(inventory, "NAMESPACE_root_kustomize.toolkit.fluxcd.io_Kustomization")
	crd.Expect("{.metadata.uid} {.metadata.generation}{.metadata.deletionTimestamp}", before)
}

func remoteResource(w *world) {
	url := sourcetest.NewRepository(w.T, sourcetest.Options{}).Put("a.yaml", []byte(w.Expand(configMap("remote", "1"))))
	w.begin(files{"app/kustomization.yaml": "resources: ['" + url + "']"}, kustomization("app"))
	w.awaitReady("app")
	w.config("remote").Expect(value, "1")

	w.push(files{"app/kustomization.yaml": "resources: ['" + url + ".gone.yaml']"})
	w.awaitFailure("app", "BuildFailed", "app/kustomization.yaml:1")
	w.config("remote").Expect(value, "1")
}

func remoteBase(w *world) {
	vendor := sourcetest.NewGitServer(w.T, sourcetest.Options{}).NewRepo("vendor")
	release := func(key string) string {
		return vendor.Commit("main", files{
			".sourceignore": "*", "base/kustomization.yaml": "resources: [../shared/a.yaml]", "shared/a.yaml": w.Expand(configMap("remote", key)),
		})
	}
	base := func(ref string) files {
		return files{"app/kustomization.yaml": "resources: ['" + vendor.URL + "//base?ref=" + ref + "']"}
	}
	first := release("1")
	vendor.Tag("v2", release("2"))
	w.begin(base(first), kustomization("app", "interval: 1s"))
	w.config("remote").Await(value, "1")
	w.push(base("v2"))
	w.config("remote").Await(value, "2")

	release("3")
	w.push(base("main"))
	w.config("remote").Await(value, "3")
	release("4") // Only the interval shows this.
	w.config("remote").Await(value, "4")

	w.push(base("gone"))
	w.awaitFailure("app", "BuildFailed", "app/kustomization.yaml:1", "there is no refs/heads/gone")
	w.config("remote").Expect(value, "4")
	w.push(files{"app/a.yaml": configMap("remote", "5")}) // This ends the polling.
	w.awaitReady("app")
}

func celForCharts(w *world) {
	const checks = `keelson.dev/health-checks: "[{apiVersion: v1, kind: ConfigMap, failed: data.key == 'bad', current: data.key == 'good'}]", `
	w.Write("web.yaml", strings.Replace(keelsontest.HelmChart("web", ""), "annotations: {", "annotations: {"+checks, 1))
	w.ChartOf("web", configMap("web", "bad"))
	w.Fails([]string{"apply", "-f", ".", "--timeout", "1m"}, "ConfigMap NAMESPACE/web", "nothing more can happen")
	w.ChartOf("web", configMap("web", "good"))
	w.Apply()
}
