package kustomization_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/cloud/cloudtest"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// publicRepository makes the folder a checkout of one of those in $KEELSON_TEST_REPOS.
func publicRepository(e *keelsontest.Env, folder, name string) {
	if err := os.CopyFS(e.Dir, regularFiles{os.DirFS(filepath.Join(os.Getenv("KEELSON_TEST_REPOS"), folder))}); err != nil {
		e.T.Fatal(err)
	}
	e.Remove(".git")
	checkout(e, "https://github.com/"+name, nil)
	// The machine's own keys are none of this test's business.
	e.Vars = append(e.Vars, "HOME="+e.T.TempDir())
}

type regularFiles struct{ fs.FS }

func (r regularFiles) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(r.FS, name)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Type()&fs.ModeSymlink != 0 }), err
}

func needPublicRepositories(t *testing.T) {
	if os.Getenv("KEELSON_TEST_REPOS") == "" {
		t.Skip("KEELSON_TEST_REPOS names no folder of public repositories")
	}
}

func TestPublicRepositoriesRender(t *testing.T) {
	needPublicRepositories(t)
	for _, c := range []struct {
		folder, name, entry      string
		releases, kustomizations int
	}{
		{"flux2-kustomize-helm-example", "fluxcd/flux2-kustomize-helm-example", "clusters/staging", 3, 3},
		{"flux2-kustomize-helm-example", "fluxcd/flux2-kustomize-helm-example", "clusters/production", 3, 3},
		{"k3s-gitops", "wrmilling/k3s-gitops", ".", 49, 3},
		{"home-ops", "onedr0p/home-ops", "kubernetes/flux/cluster", 68, 78},
		{"k8s-gitops", "xunholy/k8s-gitops", "kubernetes/clusters/cluster-00", 66, 71},
		{"anchorlytics", "anchorlytics/k8s", ".", 22, 0},
		{"kraan", "fidelity/kraan", "testdata/addons", 6, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := keelsontest.Offline(t)
			publicRepository(e, c.folder, c.name)
			out := e.OK("render", "-f", c.entry, "--no-charts").Stdout
			releases := strings.Count(out, "\nkind: HelmRelease\n") + strings.Count(out, "\nkind: HelmChart\n")
			if sets := strings.Count(out, "\nkind: Kustomization\n"); releases != c.releases || sets != c.kustomizations {
				t.Errorf("got %d releases and %d Kustomizations, want %d and %d", releases, sets, c.releases, c.kustomizations)
			}
		})
	}
}

func TestPublicRepositoriesValidate(t *testing.T) {
	needPublicRepositories(t)
	for _, c := range []struct {
		name, entry string
		// wrong are the files that the API server would refuse too.
		wrong []string
	}{
		{name: "hmcts/sds-flux-config", entry: "clusters/prod/00"},
		{name: "fluxcd/flux2-multi-tenancy", entry: "clusters/staging"},
		{name: "controlplaneio-fluxcd/d2-fleet", entry: "clusters/staging"},
		{name: "equinor/radix-flux", entry: "clusters/development"},
		{name: "aws-samples/flux-eks-gitops-config", entry: "clusters/production"},
		{"immich-app/devtools", "kubernetes/flux", []string{"backup-secret.yaml", "db-backup-secret.yaml"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			// The repositories name real hosts, which the network namespace keeps out of reach.
			cloudtest.Run(t, func(t *testing.T, _ *cloudtest.Clouds) {
				e := keelsontest.Offline(t)
				publicRepository(e, filepath.Base(c.name), c.name)
				result := e.Run("validate", "-f", c.entry)
				var wrong []string
				for _, match := range regexp.MustCompile(`(?m)^error: (\S+):\d+: `).FindAllStringSubmatch(result.Stderr, -1) {
					wrong = append(wrong, filepath.Base(match[1]))
				}
				if slices.Sort(wrong); !slices.Equal(wrong, c.wrong) || (result.Code == 0) != (c.wrong == nil) {
					t.Errorf("got errors in %v, want them in %v: %s", wrong, c.wrong, result)
				}
			})
		})
	}
}

func crdOf(group, kind, plural, scope string) string {
	return strings.NewReplacer("widgets", plural, "NAMESPACE.example.com", group, "Widget", kind, "Namespaced", scope).Replace(keelsontest.WidgetCRD)
}

func TestFluxsExampleGetsReady(t *testing.T) {
	needPublicRepositories(t)
	e := keelsontest.On(t, sandboxtest.New(t))
	publicRepository(e, "flux2-kustomize-helm-example", "fluxcd/flux2-kustomize-helm-example")
	registry, repository := sourcetest.NewRegistry(t, sourcetest.Options{}), sourcetest.NewRepository(t, sourcetest.Options{})
	chart := func(name, version string, objects ...string) []byte {
		workload := strings.Replace(keelsontest.Deployment(name, ""), ", namespace: NAMESPACE", "", 1)
		return sourcetest.Chart(t, name, version, files{"templates/all.yaml": stream(append(objects, workload)...)})
	}
	const gateways = "gateway.networking.k8s.io"
	approved := func(crd string) string {
		return strings.Replace(crd, "metadata: {", "metadata: {annotations: {api-approved.kubernetes.io: unapproved}, ", 1)
	}
	registry.PushChart("charts", chart("cert-manager", "1.19.0", crdOf("cert-manager.io", "ClusterIssuer", "clusterissuers", "Cluster")))
	registry.PushChart("charts", chart("gateway-helm", "1.8.0", approved(crdOf(gateways, "GatewayClass", "gatewayclasses", "Cluster")), approved(crdOf(gateways, "Gateway", "gateways", "Namespaced"))))
	repository.Add(chart("podinfo", "6.9.0"))
	for file, address := range map[string]string{
		"infrastructure/controllers/cert-manager.yaml":  registry.URL + "/charts/cert-manager\n  insecure: true",
		"infrastructure/controllers/envoy-gateway.yaml": registry.URL + "/charts/gateway-helm\n  insecure: true",
		"apps/base/podinfo/repository.yaml":             repository.URL,
	} {
		data, err := os.ReadFile(filepath.Join(e.Dir, file))
		if err != nil {
			t.Fatal(err)
		}
		e.Write(file, regexp.MustCompile(`(?m)^  url: .*`).ReplaceAllString(string(data), "  url: "+address))
	}

	t.Log(e.OK("apply", "-f", "clusters/staging", "--timeout", "3m").Stdout)
	for _, name := range []string{"infra-controllers", "infra-configs", "apps"} {
		e.Object(kustomizeAPI, "Kustomization", "flux-system/"+name).Expect(keelsontest.Condition("Ready", "status"), "True")
	}
	e.Object("apps/v1", "Deployment", "podinfo/podinfo").Expect("{.status.readyReplicas}", "1")
	e.ExpectNoWrites(func() { e.OK("apply", "-f", "clusters/staging", "--timeout", "3m") })
	e.OK("plan", "-f", "clusters/staging", "--exit-code")
	e.OK("delete", "-f", "clusters/staging", "--timeout", "3m", "--allow-data-loss")
	e.Object(sourceAPI, "GitRepository", "flux-system/flux-system").ExpectAbsent()
	e.Object("apps/v1", "Deployment", "podinfo/podinfo").ExpectAbsent()
}

func TestPublicManifestsValidate(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	paths, _ := filepath.Glob("../../../../shared/corpus/manifests/*/*.yaml")
	if len(paths) == 0 {
		t.Skip("there are no public manifests beside the project")
	}
	t.Parallel()
	refused := map[string]string{
		"AddonsLayer/sample":                       `:6: .*spec.version is required`,
		"HelmChart/cert-manager-numeric-version":   `:9: .*spec.version must be a string`,
		"HelmChart/k3s-unquoted-placeholder":       `:9: .*valuesContent is not a YAML map`,
		"HelmChart/traefik-non-string-set":         `:12: .*spec.set.kubernetes must be`,
		"HelmRelease/podinfo-patch-fragment":       `:6: .*spec.interval is required`,
		"Installation/vpp-dev-vars":                `:11: .*mtu must be an integer`,
		"KlusterletAddonConfig/spoke-with-version": `:4: .*not a valid name`,
		// These are sound, and ask for what Keelson does not run.
		"Installation/vpp-default": `:10: .*VPP`, "Installation/vpp-eks": `:13: .*VPP`, "Installation/vpp-openshift": `:9: .*VPP`,
	}
	e := keelsontest.Offline(t)
	for _, path := range paths {
		path, _ = filepath.Abs(path)
		cause, result := refused[filepath.Base(filepath.Dir(path))+"/"+strings.TrimSuffix(filepath.Base(path), ".yaml")], e.Run("validate", "-f", path)
		if (result.Code == 0) != (cause == "") || !regexp.MustCompile(cause).MatchString(result.Stderr) {
			t.Errorf("%s: %s", path, result)
		}
	}
}
