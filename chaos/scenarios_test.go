package chaos

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/pki"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// A scenario is one command, which is interrupted and then run again.
type scenario struct {
	name string
	// prepare brings a world to just before the command.
	prepare func(w *world)
	command []string
	// code is the exit code of a run that is left alone.
	code int
	// namespaces are further ones to compare.
	namespaces []string
	// fleet asks for a second cluster.
	fleet bool
	// again, if set, goes on after an interruption, where the command would ask for more.
	again []string
	// check, if set, tests what a census does not show.
	check func(w *world)
}

var scenarios = []scenario{
	{name: "install", prepare: func(w *world) { writeStack(w, "one", "dropped") }, command: apply},
	{name: "upgrade", command: apply, prepare: func(w *world) {
		writeStack(w, "one", "dropped")
		w.Apply()
		writeStack(w, "two", "added")
	}},
	{name: "uninstall", command: []string{"delete", "-f", ".", "--timeout", "1m"}, prepare: func(w *world) {
		writeStack(w, "one", "dropped")
		w.Apply()
	}, check: awaitNoStoredContent},
	{name: "move between releases", command: apply, prepare: func(w *world) {
		w.Write("all.yaml", stream(helmChart("giver", ""), helmChart("taker", "")))
		w.ChartOf("giver", configMap("given", "stays"), configMap("moving", "before"))
		w.ChartOf("taker", configMap("taken", "stays"))
		w.Apply()
		w.ChartOf("giver", configMap("given", "stays"))
		w.ChartOf("taker", configMap("taken", "stays"), configMap("moving", "after"))
	}},
	{name: "rollback", command: apply, code: 1, prepare: func(w *world) {
		source := serveChart(w, configMap("app", "{{ .Values.value }}"), `{{ if eq .Values.value "bad" }}`+stream(configMap("added", "bad"), hookPod("post-upgrade", "fail"))+"\n{{ end }}")
		write := func(value string) {
			w.Write("all.yaml", stream(source, helmRelease("app", "upgrade: {remediation: {remediateLastFailure: true}}, values: {value: "+value+"}")))
		}
		write("good")
		w.Apply()
		write("bad")
	}},
	{name: "requested rollback", command: []string{"rollback", "app", "--namespace", "NAMESPACE", "--timeout", "1m"}, prepare: func(w *world) {
		w.Write("all.yaml", helmChart("app", ""))
		for _, value := range []string{"good", "bad"} {
			w.ChartOf("app", configMap("app", value), configMap("only-"+value, value))
			w.Apply()
		}
	}},
	{name: "layer move", command: append([]string{"--source", "platform=.repository"}, apply...), prepare: func(w *world) {
		source := serveChart(w, configMap("{{ .Release.Name }}", "value"))
		w.Write("all.yaml", stream(source, gitRepository, layer("base", ""), layer("apps", "NAMESPACE-base@1")))
		w.Write(".repository/base/all.yaml", stream(helmRelease("first", ""), helmRelease("moving", "")))
		w.Write(".repository/apps/all.yaml", helmRelease("second", ""))
		w.Apply("--source", "platform=.repository")
		w.Write(".repository/base/all.yaml", helmRelease("first", ""))
		w.Write(".repository/apps/all.yaml", stream(helmRelease("second", ""), helmRelease("moving", "")))
	}, check: func(w *world) { w.ExpectHistory("moving", "1 deployed") }},
	{name: "fleet wave", fleet: true, command: fleetApply, prepare: func(w *world) {
		write := func(value string) {
			w.ChartOf("app", configMap("app", value))
			w.Write("all.yaml", stream(rollout, "apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE}", helmChart("app", ""), configMap("only-"+value, value)))
		}
		write("one")
		w.OK(fleetApply...)
		write("two")
	}},
	{
		name: "CA rotation", command: []string{"certs", "rotate", "tigera-ca-private", "--timeout", "1m"},
		again: applyCalico, namespaces: []string{"calico-system", "tigera-operator"}, check: expectOneAuthority,
		prepare: func(w *world) {
			w.Write("calico.yaml", "apiVersion: operator.tigera.io/v1\nkind: Installation\nmetadata: {name: default}\nspec: {}")
			w.OK(applyCalico...)
		},
	},
}

// awaitNoStoredContent waits for the garbage collector, which removes a set's last revision after the set.
func awaitNoStoredContent(w *world) {
	sandboxtest.Eventually(w.T, func() error {
		if left := len(w.census().State["stored content"]); left > 0 {
			return fmt.Errorf("%d Secrets of stored content outlive their set", left)
		}
		return nil
	})
}

const rollout = `apiVersion: keelson.dev/v1alpha1
kind: Rollout
metadata: {name: NAMESPACE}
spec: {clusters: {contexts: [{name: hub}, {name: member}]}, template: {prune: true}}`

var fleetApply = []string{"fleet", "apply", "-f", ".", "--timeout", "1m"}

var applyCalico = []string{"apply", "-f", "calico.yaml", "--name", "calico", "--timeout", "1m"}

// expectOneAuthority fails unless Calico trusts just the CA that is stored, and that has signed its pairs.
func expectOneAuthority(w *world) {
	certificate := func(name string) *x509.Certificate {
		encoded, _ := base64.StdEncoding.DecodeString(w.Object("v1", "Secret", name).Field(`{.data.tls\.crt}`))
		chain, err := pki.ParseBundle(encoded)
		if err != nil {
			w.T.Fatalf("%s: %v", name, err)
		}
		return chain[0]
	}
	authority := certificate("tigera-operator/tigera-ca-private")
	trusted, err := pki.ParseBundle([]byte(w.Object("v1", "ConfigMap", "calico-system/tigera-ca-bundle").Field(`{.data.ca\.crt}`)))
	if err != nil || len(trusted) != 1 || !trusted[0].Equal(authority) {
		w.T.Errorf("the bundle has %d certificates, and is not the CA alone: %v", len(trusted), err)
	}
	for _, name := range []string{"calico-system/typha-certs", "calico-system/node-certs"} {
		if err := certificate(name).CheckSignatureFrom(authority); err != nil {
			w.T.Errorf("%s: %v", name, err)
		}
	}
}

// writeStack writes two releases in a chain, one with a hook, and plain objects. The optional ones
// tell two revisions apart.
func writeStack(w *world, value, optional string) {
	hook := `apiVersion: v1
kind: ConfigMap
metadata: {name: hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade,pre-delete", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}}`
	w.ChartOf("base", configMap("base", value), configMap("base-"+optional, value), hook, keelsontest.Deployment("web", ""))
	w.ChartOf("app", configMap("app", value))
	w.Write("all.yaml", stream(helmChart("base", "", "failurePolicy: abort"), helmChart("app", "base"), configMap("plain", value), configMap("plain-"+optional, value)))
}

func hookPod(event, trouble string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: hook, labels: {%s: %q}, annotations: {helm.sh/hook: %s}}
spec: {restartPolicy: Never, containers: [{name: main, image: registry.example.com/hook}]}`, sandbox.SimulateLabel, trouble, event)
}

// serveChart returns the HelmRepository that has a chart of these objects.
func serveChart(w *world, objects ...string) string {
	repository := sourcetest.NewRepository(w.T, sourcetest.Options{})
	repository.Add(sourcetest.Chart(w.T, "demo", "1.0.0", map[string]string{"templates/all.yaml": w.Expand(stream(objects...))}))
	return "apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {name: charts, namespace: NAMESPACE}\nspec: {interval: 1h, url: " + repository.URL + "}"
}

func helmRelease(name, spec string) string {
	return fmt.Sprintf(`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %s, namespace: NAMESPACE}
spec: {interval: 1h, chart: {spec: {chart: demo, sourceRef: {kind: HelmRepository, name: charts}}}, %s}`, name, spec)
}

// gitRepository is never fetched, since a folder stands in for it.
const gitRepository = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: platform, namespace: NAMESPACE}
spec: {interval: 1h, url: "http://127.0.0.1:1/platform"}`

func layer(name, dependsOn string) string {
	return fmt.Sprintf(`apiVersion: kraan.io/v1alpha1
kind: AddonsLayer
metadata: {name: NAMESPACE-%[1]s}
spec: {version: "1", interval: 0s, source: {name: platform, namespace: NAMESPACE, path: ./%[1]s}, prereqs: {dependsOn: [%s]}}`, name, dependsOn)
}
