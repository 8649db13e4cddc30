package resourceset_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// tenantSpaces gives each provider a Namespace, and a ConfigMap beside it.
var tenantSpaces = resourceSet("spaces", "inputsFrom: [{selector: {matchLabels: {tenants: all}}}]",
	"resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: '<< inputs.tenant >>'}, data: {key: x}},"+
		" {apiVersion: v1, kind: Namespace, metadata: {name: 'NAMESPACE-<< inputs.tenant >>'}}]")

func tenant(name string) string {
	return provider(name, "type: Static, defaultValues: {tenant: "+name+"}")
}

func (w world) claimIn(tenant string) {
	w.Create("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: NAMESPACE-" + tenant +
		"}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
}

func (w world) expect(result keelsontest.Result, texts ...string) {
	w.T.Helper()
	for _, text := range texts {
		if !strings.Contains(result.Stdout, w.Expand(text)) {
			w.T.Errorf("%q is missing: %s", text, result)
		}
	}
}

func TestRemovingAProviderIsPlannedAndGuarded(t *testing.T) {
	w := world{keelsontest.New(t)}
	w.Write("all.yaml", stream(tenantSpaces, tenant("green"), tenant("blue")))
	w.Write("red.yaml", tenant("red"))
	w.Apply()
	w.claimIn("red")
	remove := []string{"delete", "-n", w.Namespace, "--timeout", "1m"}

	w.Remove("red.yaml")
	w.Fails([]string{"apply", "-f", ".", "--name", "NAMESPACE", "--prune", "--timeout", "1m"}, "refused, and nothing was changed", "Namespace NAMESPACE-red")
	w.Fails(append(remove, "red"), "refused, and nothing was changed", "Namespace NAMESPACE-red")
	w.config("red").Expect(value, "x")

	w.expect(w.OK(append(remove, "blue", "--dry-run")...), "- ConfigMap NAMESPACE/blue", "- Namespace NAMESPACE-blue")
	w.OK(append(remove, "blue")...)
	w.config("blue").ExpectAbsent()

	w.OK(append(remove, "red", "--allow-data-loss")...)
	w.Object("v1", "Namespace", w.Expand("NAMESPACE-red")).ExpectAbsent()
	w.config("green").Expect(value, "x")
}

func TestAProviderIsFollowedIntoAnotherSet(t *testing.T) {
	w := world{keelsontest.New(t)}
	command := func(name, folder string, flags ...string) []string {
		return append([]string{name, "-f", folder, "--name", "NAMESPACE-" + folder}, flags...)
	}
	give := func(name string) {
		w.Write("providers/a.yaml", provider("one", "type: Static, defaultValues: {tenant: "+name+"}"))
	}
	give("red")
	w.Write("spaces/a.yaml", tenantSpaces)
	w.OK(command("apply", "providers", "--timeout", "1m")...)
	w.OK(command("apply", "spaces", "--timeout", "1m")...)
	w.OK(command("plan", "providers", "--exit-code")...)

	give("pink")
	w.expect(w.OK(command("plan", "providers")...), "+ Namespace NAMESPACE-pink", "- Namespace NAMESPACE-red")
	w.OK(command("apply", "providers", "--timeout", "1m")...)
	w.config("red").ExpectAbsent()
	w.config("pink").Expect(value, "x")

	// Consent by flag does not reach another set.
	w.claimIn("pink")
	give("blue")
	for _, flags := range [][]string{nil, {"--allow-data-loss"}} {
		w.Fails(command("apply", "providers", append(flags, "--timeout", "1m")...), "refused, and nothing was changed", "Namespace NAMESPACE-pink")
	}
	w.config("pink").Expect(value, "x")
}
