package workflow_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const owner = `{.metadata.annotations.keelson\.dev/owner}`

func configMap(e *keelsontest.Env, name string) keelsontest.Object {
	return e.Object("v1", "ConfigMap", name)
}

// applyAs returns the arguments that apply a folder as the set NAMESPACE-dir.
func applyAs(dir string, flags ...string) []string {
	return slices.Concat([]string{"apply", "-f", dir, "--name", "NAMESPACE-" + dir, "--timeout", "1m"}, flags)
}

func expectSays(e *keelsontest.Env, text string, wanted ...string) {
	e.T.Helper()
	for _, each := range wanted {
		if !strings.Contains(text, e.Expand(each)) {
			e.T.Fatalf("no %q in: %s", e.Expand(each), text)
		}
	}
}

func TestAnAddonOfTwoSetsStaysUntilNeitherHasIt(t *testing.T) {
	e := keelsontest.New(t)
	e.ChartOf("certs", keelsontest.ConfigMap("ca", "x"))
	chart := strings.Replace(keelsontest.HelmChart("certs", ""), "charts/", "../charts/", 1)
	for _, team := range []string{"a", "b"} {
		e.Write(team+"/certs.yaml", chart)
		e.Write(team+"/own.yaml", keelsontest.ConfigMap(team, "x"))
		e.OK(applyAs(team)...)
	}
	certs, uid := e.Object("helm.cattle.io/v1", "HelmChart", "certs"), configMap(e, "ca").UID()
	certs.Expect(owner, e.Expand("AddonSet.keelson.dev/NAMESPACE-b"))
	e.ExpectNoWrites(func() {
		e.OK(applyAs("b")...)
		e.Fails([]string{"delete", "certs", "-n", "NAMESPACE"}, "AddonSets NAMESPACE-a and NAMESPACE-b")
	})

	e.Remove("b/certs.yaml")
	expectSays(e, e.OK("plan", "-f", "b", "--name", "NAMESPACE-b", "--prune").Stdout, "moves to AddonSet NAMESPACE-a")
	e.OK(applyAs("b", "--prune")...)
	certs.Expect(owner, e.Expand("AddonSet.keelson.dev/NAMESPACE-a"))
	e.ExpectNoWrites(func() { e.OK(applyAs("a")...) })

	e.Write("b/certs.yaml", chart)
	e.OK(applyAs("b")...)
	e.OK("delete", "AddonSet/NAMESPACE-b", "--timeout", "1m")
	configMap(e, "b").ExpectAbsent()
	configMap(e, "ca").Expect("{.metadata.uid}", uid)
	e.ExpectHistory("certs", "1 deployed")
	e.ExpectNoWrites(func() { e.OK(applyAs("a")...) })

	e.OK("delete", "-f", "a", "--timeout", "1m")
	configMap(e, "ca").ExpectAbsent()
}

func TestDifferentContentNeedsTakeOwnership(t *testing.T) {
	e := keelsontest.New(t)
	shared := configMap(e, "shared")
	e.Write("a/all.yaml", keelsontest.ConfigMap("shared", "a"))
	e.Write("b/all.yaml", keelsontest.ConfigMap("shared", "b"))
	e.OK(applyAs("a")...)
	e.ExpectNoWrites(func() {
		expectSays(e, e.OK("plan", "-f", "b").Stdout, "AddonSet NAMESPACE-a", "--take-ownership")
		e.Fails(applyAs("b"), "AddonSet NAMESPACE-a", "--take-ownership")
		expectSays(e, e.OK("delete", "-f", "b", "--name", "NAMESPACE-b").Stdout, "nothing to delete")
		expectSays(e, e.OK("delete", "-f", "b").Stderr, "pass --name NAMESPACE-a")
	})

	e.OK(applyAs("b", "--take-ownership")...)
	shared.Expect("{.data.key}", "b")
	e.ExpectNoWrites(func() {
		e.OK(applyAs("b")...)
		e.Fails(applyAs("a"), "--take-ownership")
	})
	e.OK("delete", "-f", "b", "--timeout", "1m")
	shared.Expect("{.data.key}", "a")

	t.Log("having taken an equal object is no leave to change it")
	e.Write("b/all.yaml", keelsontest.ConfigMap("shared", "a"))
	e.OK(applyAs("b")...)
	e.Write("b/all.yaml", keelsontest.ConfigMap("shared", "b"))
	e.ExpectNoWrites(func() { e.Fails(applyAs("b"), "--take-ownership") })
}

func TestAFileThatWasAppliedAloneIsStillPrunedWithItsFolder(t *testing.T) {
	e := keelsontest.New(t)
	alone := e.Namespace + "-alone.yaml"
	e.Write("stays.yaml", keelsontest.ConfigMap("stays", "x"))
	e.Write(alone, keelsontest.ConfigMap("alone", "x"))
	e.Apply()
	e.Write(alone, keelsontest.ConfigMap("alone", "edited"))
	e.OK("apply", "-f", alone)
	configMap(e, "alone").Expect("{.data.key}", "edited")

	e.Remove(alone)
	expectSays(e, e.OK("plan", "-f", ".", "--prune").Stdout, "- ConfigMap NAMESPACE/alone")
	e.Apply("--prune")
	configMap(e, "alone").ExpectAbsent()
	e.Object("keelson.dev/v1alpha1", "AddonSet", "NAMESPACE-alone").ExpectAbsent()
}

func TestAnotherDefaultNamespaceMovesNothing(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAMESPACE}}")
	e.Apply("-n", "NAMESPACE")
	e.ExpectNoWrites(func() {
		e.Fails([]string{"apply", "-f", ".", "--prune"}, "pass -n NAMESPACE to keep it")
		e.Fails([]string{"delete", "-f", "."}, "pass -n NAMESPACE to keep it")
	})
}
