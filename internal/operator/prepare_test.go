package operator_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/api/crds"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// TestCRDs needs its order: the first part starts with no CRD, and the second leaves one that cannot be used.
func TestCRDs(t *testing.T) {
	cluster := sandboxtest.New(t)
	t.Run("which are installed", func(t *testing.T) { testWhichCRDsAreInstalled(t, keelsontest.On(t, cluster)) })
	t.Run("upgraded and never downgraded", func(t *testing.T) { testCRDUpgrades(t, keelsontest.On(t, cluster)) })
}

func testWhichCRDsAreInstalled(t *testing.T, e *keelsontest.Env) {
	// expectGroups looks where kubectl does. It leaves out Kubernetes' own groups.
	expectGroups := func(want string) {
		t.Helper()
		var groups []string
		for _, group := range must.Get(e.Cluster.Client.Discovery().ServerGroups()).Groups {
			if strings.Contains(group.Name, ".") && !strings.HasSuffix(group.Name, ".k8s.io") {
				groups = append(groups, group.Name)
			}
		}
		if slices.Sort(groups); strings.Join(groups, " ") != want {
			t.Fatalf("the API groups are %q, want %q", groups, want)
		}
	}

	t.Log("run installs those of --apis")
	e.Operator("--apis", "helmchart").Interrupt()
	expectGroups("helm.cattle.io keelson.dev")

	t.Log("apply adds those of the APIs in the folder")
	e.Write("source.yaml", `{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {type: oci, url: "oci://127.0.0.1:1"}}`)
	e.Apply()
	expectGroups("helm.cattle.io keelson.dev source.toolkit.fluxcd.io")

	t.Log("run installs all by default, so that kubectl finds a kind that nothing has used")
	e.Operator().Interrupt()
	expectGroups("agent.open-cluster-management.io fluxcd.controlplane.io helm.cattle.io helm.toolkit.fluxcd.io keelson.dev kraan.io " +
		"kustomize.toolkit.fluxcd.io operator.openshift.io operator.tigera.io source.extensions.fluxcd.io source.toolkit.fluxcd.io")
}

func testCRDUpgrades(t *testing.T, e *keelsontest.Env) {
	e.Write("app.yaml", keelsontest.ConfigMap("app", "1"))
	e.Apply()
	builtIn, _ := crds.For(addonset.Kind.GroupKind())
	revision := strconv.Itoa(crds.Revision(builtIn))
	crd := e.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", builtIn.Name)
	const (
		marks  = `{.metadata.annotations.keelson\.dev/schema-revision}/{.metadata.annotations.keelson\.dev/schema-digest}`
		schema = "{.spec.versions[0].schema.openAPIV3Schema.description}"
	)
	description := crd.Field(schema)
	// replace stands for another Keelson's write. Revision and digest are JSON values.
	replace := func(revision, digest, versions string) {
		crd.PatchAs("keelson-crds", fmt.Sprintf(`{"metadata":{"annotations":{"keelson.dev/schema-revision":%s,"keelson.dev/schema-digest":%s}},
			"spec":{"versions":[%s]}}`, revision, digest, versions))
	}
	version := func(name string, served, storage bool) string {
		return fmt.Sprintf(`{"name":%q,"served":%t,"storage":%t,"subresources":{"status":{}},
			"schema":{"openAPIV3Schema":{"type":"object","description":"other","x-kubernetes-preserve-unknown-fields":true}}}`, name, served, storage)
	}
	other := version("v1alpha1", true, true)

	t.Log("a later CRD is left alone by a command and by the operator")
	replace(`"1000"`, `"sha256:other"`, other)
	e.Write("app.yaml", keelsontest.ConfigMap("app", "2"))
	e.Apply()
	e.Object("v1", "ConfigMap", "app").Expect("{.data.key}", "2")
	e.Operator("--apis", "helmchart").Interrupt()
	crd.Expect(schema+" "+marks, "other 1000/sha256:other")

	t.Log("an earlier one is upgraded, and loses the mark by which the first release would take it back")
	for _, earlier := range [][2]string{{"null", `"sha256:other"`}, {`"0"`, "null"}} {
		replace(earlier[0], earlier[1], other)
		e.Apply()
		crd.Expect(schema+" "+marks, description+" "+revision+"/")
	}
	e.ExpectNoWrites(func() { e.Apply() })

	t.Log("a later one that this Keelson cannot use stops it")
	replace(`"1000"`, "null", version("v1alpha1", false, false)+","+version("v1", true, true))
	e.Fails([]string{"run"}, "addonsets.keelson.dev was written by a later Keelson", "upgrade keelson")
	crd.Expect("{.spec.versions[*].name}", "v1alpha1 v1")
}
