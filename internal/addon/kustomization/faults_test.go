package kustomization_test

import (
	"strings"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
)

// These are the faults of kustomize-controller that Keelson leaves out.

func service(name, spec string) string {
	return document("v1", "Service", name, "spec: {"+spec+"}")
}

func claim(name, mode string) string {
	return document("v1", "PersistentVolumeClaim", name, "spec: {accessModes: ["+mode+"], resources: {requests: {storage: 1Gi}}}")
}

func movesDeleteNothing(w *world) {
	web := configMap("web", "1")
	w.begin(files{"root/web.yaml": web}, kustomization("root"))
	w.awaitReady("root")
	uid := w.config("web").UID()

	w.push(files{"root/child.yaml": kustomization("child"), "child/web.yaml": web})
	w.awaitReady("root", "child")
	w.config("web").Await(owner, "child")
	w.expectUID(w.config("web"), uid)

	w.push(files{"root/child.yaml": kustomization("renamed"), "renamed/web.yaml": web})
	w.awaitReady("root", "renamed")
	w.ks("child").AwaitAbsent()
	w.config("web").Await(owner, "renamed")
	w.expectUID(w.config("web"), uid)

	w.push(files{"root/child.yaml": kustomization("again", "path: ./renamed"), "renamed/web.yaml": web})
	w.awaitReady("root", "again")
	w.ks("renamed").AwaitAbsent()
	w.config("web").Await(owner, "again")
	w.expectUID(w.config("web"), uid)
}

func inventoryHolds(w *world) {
	w.begin(files{"app/all.yaml": stream(configMap("half", "1"), claim("data", "ReadWriteOnce"), service("bad", "ports: [{port: 99999}]"))}, kustomization("app"))
	w.awaitFailure("app", "ReconciliationFailed", "Service NAMESPACE/bad")
	w.config("half").Await(value, "1")
	uid := w.Object("v1", "PersistentVolumeClaim", "data").UID()

	w.push(files{"app/all.yaml": configMap("other", "1")})
	w.config("half").AwaitAbsent()
	w.awaitFailure("app", "PruneFailed", "PersistentVolumeClaim NAMESPACE/data")
	w.ks("app").AwaitContains(inventory, "NAMESPACE_data__PersistentVolumeClaim")
	w.expectUID(w.Object("v1", "PersistentVolumeClaim", "data"), uid)

	w.ks("app").Patch(`{"metadata":{"annotations":{"keelson.dev/allow-data-loss":"true"}}}`)
	w.ks("app").Await(inventory, "NAMESPACE_other__ConfigMap")
}

func forceIsCareful(w *world) {
	content := func(port, fixed, mode string) files {
		return files{"app/all.yaml": stream(service("web", "ports: [{port: "+port+"}]"), configMap("fixed", fixed)+"\nimmutable: true", claim("data", mode))}
	}
	web, data := w.Object("v1", "Service", "web"), w.Object("v1", "PersistentVolumeClaim", "data")
	w.begin(content("80", "1", "ReadWriteOnce"), kustomization("app", "force: true"))
	w.awaitReady("app")
	webUID, dataUID := web.UID(), data.UID()

	w.push(content("99999", "2", "ReadWriteOnce"))
	w.awaitFailure("app", "ReconciliationFailed", "99999")
	w.config("fixed").Await(value, "2")
	w.expectUID(web, webUID)

	w.push(content("80", "2", "ReadWriteMany"))
	w.awaitFailure("app", "ReconciliationFailed", "PersistentVolumeClaim NAMESPACE/data", "allow-data-loss")
	w.expectUID(data, dataUID)
}

func reverseDeletion(w *world) {
	held := strings.Replace(configMap("resource", "1"), "metadata: {", "metadata: {finalizers: [example.com/hold], ", 1)
	w.begin(files{
		"root/all.yaml":     stream(kustomization("controller"), kustomization("user", "dependsOn: [{name: controller}]")),
		"controller/a.yaml": configMap("controller", "1"), "user/a.yaml": held,
	}, kustomization("root"))
	w.awaitReady("root", "controller", "user")
	uid := w.config("controller").UID()

	w.ks("root").Delete()
	w.config("resource").AwaitContains("{.metadata.deletionTimestamp}", "T")
	w.ks("user").AwaitContains(message, "example.com/hold")
	w.expectUID(w.config("controller"), uid)
	w.config("resource").Patch(`{"metadata":{"finalizers":null}}`)
	w.ks("root").AwaitAbsent()
	w.config("controller").ExpectAbsent()
}

func restIsApplied(w *world) {
	pod := document("v1", "Pod", "job", "spec: {serviceAccountName: worker, containers: [{name: a, image: example.test/a}]}")
	w.begin(files{
		// The CRD comes from something that the same build has to apply first.
		"app/all.yaml": stream(pod, document("v1", "ServiceAccount", "worker", ""), keelsontest.Widget("first"), kustomization("crds")),
		"crds/a.yaml":  keelsontest.WidgetCRD,
	}, kustomization("app"))
	w.awaitReady("app", "crds")
	w.Object("v1", "Pod", "job").Expect(owner, "app")
	w.Object(w.Expand("NAMESPACE.example.com/v1"), "Widget", "first").Expect(owner, "app")
}

func undefinedVariable(w *world) {
	content := files{"app/script.yaml": configMap("script", "echo ${known} ${HOME}.")}
	app := kustomization("app", "postBuild: {substitute: {known: x}}")
	w.begin(content, app)
	w.awaitFailure("app", "BuildFailed", "app/script.yaml:1", "${HOME} is not defined", "--allow-undefined-variables")
	w.config("script").ExpectAbsent()

	checkout(w.Env, w.repo.URL, content)
	w.Write("entry.yaml", stream(app, gitSource("repo", w.repo.URL)))
	w.Fails([]string{"render", "-f", "entry.yaml"}, "app/script.yaml:1", "${HOME} is not defined")
	expectText(w.T, w.OK("render", "-f", "entry.yaml", "--allow-undefined-variables").Stdout, []string{"key: echo x ."})
}

func typingIsExplained(w *world) {
	w.begin(files{"app/a.yaml": configMap("a", "${port}")}, kustomization("app", `postBuild: {substitute: {port: "80", quoted: '"80"'}}`))
	w.awaitFailure("app", "BuildFailed", "app/a.yaml:4", "data.key must be a string", "put quotes in the value")

	w.push(files{"app/a.yaml": configMap("a", "${my-port}")})
	w.awaitFailure("app", "BuildFailed", "${my-port} is not a variable")

	w.push(files{"app/a.yaml": stream(configMap("a", "${quoted}"), service("web", `ports: [{port: "${port}"}]`))})
	w.awaitReady("app")
	w.config("a").Expect(value, "80")
	w.Object("v1", "Service", "web").Expect("{.spec.ports[0].port}", "80")
}

// waitsArePreempted would take an hour if any of its waits ran out.
func waitsArePreempted(w *world) {
	content := func(trouble string) files {
		return files{"app/a.yaml": keelsontest.Deployment("web", trouble), "next/a.yaml": configMap("next", "1"), "stuck/a.yaml": keelsontest.Deployment("stuck", sandbox.SimulateHold)}
	}
	w.begin(content(sandbox.SimulateHold), kustomization("app", "wait: true", "timeout: 1h"), kustomization("stuck", "wait: true", "timeout: 1h"),
		kustomization("next", "dependsOn: [{name: app}]"))
	w.ks("app").Await(keelsontest.Condition("Healthy", "status"), "Unknown")
	w.ks("stuck").Await(keelsontest.Condition("Healthy", "status"), "Unknown")
	w.ks("next").Await(reason, "DependencyNotReady")
	w.config("next").ExpectAbsent()

	w.push(content(""))
	w.awaitReady("app", "next")
	w.ks("stuck").Delete()
	w.ks("stuck").AwaitAbsent()
}

const decrypts = "decryption: {provider: sops, secretRef: {name: keys}}"

func keySecret(key *sopstest.Key) string {
	return document("v1", "Secret", "keys", "stringData: {identity.agekey: "+key.Identity+"}")
}

func errorsKeepSecrets(w *world) {
	const password = "hunter2-hunter2"
	key := sopstest.NewKey(w.T)
	secret := func(value string) string {
		return key.Object(w.Expand(document("v1", "Secret", "db", "stringData: {password: '"+value+"'}")))
	}
	w.begin(files{
		"app/kustomization.yaml": "resources: [db.yaml]\npatches: [{path: patch.yaml}]",
		"app/db.yaml":            secret("other"), "app/patch.yaml": secret(password),
	}, keySecret(key), kustomization("app", decrypts, "postBuild: {substitute: {a: b}, substituteFrom: [{kind: Secret, name: vars}]}"),
		document("v1", "Secret", "vars", "stringData: {word: "+password+"}"))
	w.awaitFailure("app", "BuildFailed", "stringData.password has a plaintext value")
	w.expectUntold("app", "hunter2")

	w.push(files{"app/db.yaml": secret("${" + password)})
	w.awaitFailure("app", "BuildFailed", "an expression that begins with ${")
	w.expectUntold("app", "hunter2")

	// The API server quotes what it refuses.
	w.push(files{"app/web.yaml": service("web", `type: "${word}", ports: [{port: 80}]`)})
	w.awaitFailure("app", "ReconciliationFailed", `Unsupported value: "***"`)
	w.expectUntold("app", "hunter2")
}

func strayFiles(w *world) {
	content := files{"app/a.yaml": configMap("a", "1"), "app/.yamllint.yaml": "rules: {}", "app/deep/settings.yml": "nameReference: []"}
	w.begin(content, kustomization("app"))
	w.awaitFailure("app", "BuildFailed", "app/.yamllint.yaml:1", "app/deep/settings.yml:1", ".sourceignore")
	content[".sourceignore"] = ".yamllint.yaml\nsettings.yml"
	w.push(content)
	w.awaitReady("app")
}
