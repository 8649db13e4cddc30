package cli_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func fluxObject(kind, name, spec string) string {
	version := "source.toolkit.fluxcd.io/v1"
	if kind == "HelmRelease" {
		version = "helm.toolkit.fluxcd.io/v2"
	}
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: {interval: 1h, %s}\n", version, kind, name, spec)
}

func releaseFrom(name, repository string) string {
	return fluxObject("HelmRelease", name, fmt.Sprintf("chart: {spec: {chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: %s}}}", repository))
}

// withOwnLogins returns an Env that has no logins but those which the test writes to the folder home.
func withOwnLogins(t *testing.T) *keelsontest.Env {
	e := keelsontest.Offline(t)
	home := filepath.Join(e.Dir, "home")
	e.Vars = append(e.Vars, "HELM_REPOSITORY_CONFIG="+home+"/repositories.yaml", "HELM_REGISTRY_CONFIG="+home+"/registry.json", "DOCKER_CONFIG="+home)
	return e
}

func TestLocalLoginsStandInForThoseOfTheCluster(t *testing.T) {
	t.Parallel()
	e, login := withOwnLogins(t), sourcetest.Options{Username: "ann", Password: "hunter2"}
	classic, registry := sourcetest.NewRepository(t, login), sourcetest.NewRegistry(t, login)
	chart := sourcetest.Chart(t, "app", "1.0.0", map[string]string{"templates/a.yaml": settingsTemplate})
	classic.Add(chart)
	registry.PushChart("", chart)
	artifact := func(name, spec string) string {
		return keelsontest.Stream(
			fluxObject("OCIRepository", name, fmt.Sprintf("url: %q, insecure: true, ref: {tag: 1.0.0}, %s", registry.URL+"/app", spec)),
			fluxObject("HelmRelease", name, "chartRef: {kind: OCIRepository, name: "+name+"}"))
	}
	e.Write("addons.yaml", keelsontest.Stream(
		"apiVersion: v1\nkind: Secret\nmetadata: {name: sealed}\nstringData: {password: 'ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]'}\n"+
			"sops: {version: 3.9.0, lastmodified: '2024-01-01T00:00:00Z', mac: x, age: [{recipient: age1x, enc: x}]}",
		helmChart("k3s-classic", "", fmt.Sprintf("{repo: %q, chart: app, version: 1.0.0, authSecret: {name: sealed}, repoCAConfigMap: {name: ca}}", classic.URL)),
		helmChart("k3s-oci", "", fmt.Sprintf("{chart: %q, version: 1.0.0, plainHTTP: true, dockerRegistrySecret: {name: pull}}", registry.URL+"/app")),
		fluxObject("HelmRepository", "classic", fmt.Sprintf("url: %q, secretRef: {name: basic}, certSecretRef: {name: tls}", classic.URL)),
		releaseFrom("flux-classic", "classic"),
		fluxObject("HelmRepository", "cloud", fmt.Sprintf("url: %q, type: oci, insecure: true, provider: aws", registry.URL)),
		releaseFrom("flux-cloud", "cloud"),
		artifact("flux-account", "serviceAccountName: puller"),
	))
	render := []string{"render", "-f", "addons.yaml"}

	e.OK("validate", "-f", "addons.yaml")
	expectShown(t, e.Run(render...).Stderr, []string{
		"only the cluster has ConfigMap default/ca and Secret default/sealed", "Secret default/pull", "Secret default/basic and Secret default/tls",
		"its identity at aws", "ServiceAccount default/puller", "`helm repo add`", "`helm registry login " + registry.Host + "`",
	})

	e.Write("home/repositories.yaml", fmt.Sprintf("repositories: [{url: %q, username: ann, password: hunter2}]", classic.URL))
	e.Write("home/config.json", string(registry.DockerConfig))
	if result := e.OK(render...); strings.Count(result.Stdout, "kind: ConfigMap") != 5 || strings.Contains(result.String(), "hunter2") {
		t.Errorf("want five charts and no password: %s", result)
	}
	expectShown(t, e.OK("validate", "-f", "addons.yaml").Stdout, []string{"rendered from 4 charts"})

	e.Write("signed.yaml", artifact("signed", "verify: {provider: cosign, secretRef: {name: keys}}"))
	expectShown(t, e.Run("render", "-f", "signed.yaml").String(), []string{"waits for Secret default/keys"}, "kind: ConfigMap")
}
