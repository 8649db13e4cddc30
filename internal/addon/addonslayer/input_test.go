package addonslayer_test

import (
	"maps"
	"strconv"
	"strings"

	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func brokenFolder(w *world) {
	w.begin(files{"one/all.yaml": release("app"), "two/all.yaml": configMap("other", "") + release("moving")}, layer("one"), layer("two"))
	w.awaitDeployed("one", "two")
	app, moving := w.identity("app"), w.identity("moving")
	for i, step := range []struct {
		content files
		says    string
	}{
		{files{"uno/all.yaml": release("app")}, "GitRepository NAMESPACE/platform has no folder ./one"},
		{files{"one/all.yaml": release("moving") + "  values: {a: [\n"}, "one/all.yaml:"},
		{files{"one/all.yaml": release("moving", "maxHistory: many")}, "one/all.yaml:8: "},
		{files{"one/a.yaml": release("moving"), "one/b.yaml": release("moving")}, "one/b.yaml:2: HelmRelease NAMESPACE/moving is defined twice; the other is at one/a.yaml:2"},
		{files{"one/kustomization.yaml": "resources: [absent.yaml]\n"}, "one/kustomization.yaml:1: "},
	} {
		content := files{"two/all.yaml": configMap("other", "step: '"+strconv.Itoa(i)+"'")}
		maps.Copy(content, step.content)
		w.push(content)
		w.awaitState("one", "Failed", step.says)
		w.awaitDeployed("two")
		w.config("other").Expect("{.data.step}", strconv.Itoa(i))
		w.layer("two").AwaitContains(warnings, "HelmRelease NAMESPACE/moving is not pruned yet: it waits for NAMESPACE-one")
		w.expectUntouched("app", app)
		w.expectUntouched("moving", moving)
	}
	w.push(files{"one/all.yaml": release("app") + release("moving"), "two/all.yaml": configMap("other", "")})
	w.awaitDeployed("one", "two")
	w.layer("two").Await(warnings, "")
	w.expectUntouched("moving", moving)
}

func misspeltKind(w *world) {
	w.begin(files{"one/all.yaml": release("app")}, layer("one", "timeout: 0s"))
	w.awaitDeployed("one")
	before := w.identity("app")
	w.push(files{"one/all.yaml": strings.Replace(release("app"), "HelmRelease", "HelmReleas", 1)})
	w.awaitState("one", "Failed", "HelmReleas: NAMESPACE/app, not applied: waits for the CRD")
	w.awaitState("one", "Failed", "(one/all.yaml:2)")
	w.expectUntouched("app", before)
}

func clash(w *world) {
	w.Create(configMap("parent", ""))
	w.Create(strings.Replace(configMap("child", ""), "NAMESPACE}",
		"NAMESPACE, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: parent, controller: true, uid: "+w.config("parent").UID()+"}]}", 1))
	w.Create(configMap("loose", "a: before"))
	w.begin(files{"one/all.yaml": release("app", says("one")) + configMap("loose", "a: after"), "two/all.yaml": release("own")}, layer("one"), layer("two"))
	w.awaitDeployed("one", "two")
	w.config("loose").Expect("{.data.a} "+belongsTo, "after NAMESPACE-one NAMESPACE-one")
	app, own := w.identity("app"), w.identity("own")

	w.push(files{"one/all.yaml": release("app", says("one")), "two/all.yaml": release("app", says("two"))})
	w.awaitState("two", "Failed", "HelmRelease: NAMESPACE/app, also included in layer: NAMESPACE-one (two/all.yaml:2)")
	w.awaitDeployed("one")
	w.expectUntouched("app", app)
	w.expectUntouched("own", own)

	w.push(files{"one/all.yaml": release("app", says("one")), "two/all.yaml": release("own") + configMap("child", "")})
	w.awaitState("two", "Failed", "ConfigMap: NAMESPACE/child, not applied: is controlled by ConfigMap parent")
}

func wrongKeys(w *world) {
	w.commit(files{"one/all.yaml": configMap("plain", "")})
	stranger := sourcetest.NewGitServer(w.T, sourcetest.Options{})
	otherHostKey := strings.ReplaceAll(string(stranger.KnownHosts), stranger.SSHHost[strings.LastIndex(stranger.SSHHost, ":"):], w.git.SSHHost[strings.LastIndex(w.git.SSHHost, ":"):])
	w.Create(w.sshSource(w.git.Identity, []byte(otherHostKey)) + layer("one"))
	w.awaitState("one", "Pending", "host key")
	w.config("plain").ExpectAbsent()

	w.Create(w.sshSource(w.git.Identity, w.git.KnownHosts))
	w.awaitDeployed("one")
	w.Create(w.sshSource(sourcetest.NewIdentity(w.T), w.git.KnownHosts))
	w.awaitState("one", "Pending", w.git.SSHHost)
	w.source().Expect(`{.status.conditions[?(@.type=="Ready")].reason}`, "AuthenticationFailed")
	w.config("plain").UID()
}

func missingObjects(w *world) {
	w.Create(layer("one", after("zero")))
	w.awaitState("one", "Failed", "its source GitRepository NAMESPACE/platform does not exist")
	w.begin(files{"one/all.yaml": strings.Replace(configMap("plain", ""), "NAMESPACE", "NAMESPACE-absent", 1), "zero/.gitkeep": ""})
	w.awaitState("one", "Failed", "it depends on layer NAMESPACE-zero, which does not exist")
	w.Create(layer("zero"))
	w.awaitState("one", "Failed", "waits for Namespace NAMESPACE-absent, which does not exist (one/all.yaml:2)")
	w.Create("apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-absent}")
	w.awaitDeployed("one")
}
