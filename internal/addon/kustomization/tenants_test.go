package kustomization_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// ofTeam moves manifests to the tenant's namespace.
func ofTeam(manifests ...string) string {
	return strings.ReplaceAll(stream(manifests...), "namespace: NAMESPACE}", "namespace: NAMESPACE-team}")
}

// onboarding is what `flux create tenant` makes, with a source and a Kustomization.
func onboarding(url string, fields ...string) string {
	return stream("apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-team}", ofTeam(
		document("v1", "ServiceAccount", "team", ""),
		document("rbac.authorization.k8s.io/v1", "RoleBinding", "team", `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: team, namespace: NAMESPACE}]`),
		gitSource("repo", url), kustomization("team", fields...)))
}

const asTeam = "serviceAccountName: team"

// newTeam returns the world of a tenant, with a repository of its own.
func (w *world) newTeam() *world {
	return &world{Env: w.Env, repo: sourcetest.NewGitServer(w.T, sourcetest.Options{}).NewRepo("team")}
}

func (w *world) ofTeam(kind, name string) keelsontest.Object {
	return w.Object(map[string]string{"ConfigMap": "v1", "Kustomization": kustomizeAPI}[kind], kind, w.Expand("NAMESPACE-team/"+name))
}

func TestATenantsErrorFailsOnlyTheTenant(t *testing.T) {
	w := newWorld(t)
	team := w.newTeam()
	platform := func(own string) {
		w.commit(files{"root/all.yaml": stream(configMap(own, "x"), onboarding(team.repo.URL, asTeam))})
	}
	apply := []string{"apply", "-f", "entry.yaml", "--name", "NAMESPACE", "--timeout", "1m"}
	const except = "is ready, except for its tenants' Kustomization NAMESPACE-team/team"
	w.Write("entry.yaml", stream(gitSource("repo", w.repo.URL), kustomization("root")))

	platform("first")
	team.commit(files{"team/a.yaml": ofTeam(configMap("a", "x"))})
	expectText(t, w.OK(apply...).String(), []string{"is ready:"})
	w.ofTeam("ConfigMap", "a").Expect(value, "x")

	// The platform writes and prunes, and the tenant loses nothing.
	platform("second")
	team.commit(files{"team/a.yaml": "a: [", "team/b.yaml": ofTeam(configMap("b", "x"))})
	w.Fails([]string{"render", "-f", "entry.yaml"}, "team/a.yaml:1")
	named := []string{w.Expand("team/a.yaml:1: warning: a tenant's Kustomization NAMESPACE-team/team will fail")}
	planned := w.OK("plan", "-f", "entry.yaml", "--name", "NAMESPACE")
	expectText(t, planned.Stderr, named)
	expectText(t, planned.Stdout, []string{"/second", "its tenant's repository has errors"}, "-team/a", "-team/b")
	applied := w.OK(apply...)
	expectText(t, applied.Stderr, named)
	expectText(t, applied.Stdout, []string{w.Expand(except)})
	w.config("second").Expect(value, "x")
	w.config("first").ExpectAbsent()
	w.ofTeam("ConfigMap", "a").Expect(value, "x")
	w.ofTeam("Kustomization", "team").Expect(reason, "BuildFailed")

	// Only the server tells these.
	for _, manifest := range []string{
		configMap("outside", "x"), ofTeam(keelsontest.Deployment("app", sandbox.SimulateCrashLoop)), ofTeam(document("example.test/v1", "Undefined", "a", "")),
	} {
		team.commit(files{"team/a.yaml": stream(ofTeam(configMap("a", "x")), manifest)})
		// Without a timeout, a wait for the tenant would never end.
		expectText(t, w.OK("apply", "-f", "entry.yaml", "--name", "NAMESPACE", "--timeout", "0").Stdout, []string{w.Expand(except)})
	}

	// The same holds beside an operator, whose set stays ready.
	w.Operator()
	platform("third")
	team.commit(files{"team/a.yaml": "a: ["})
	w.OK(apply...)
	w.config("second").ExpectAbsent()
	w.ofTeam("Kustomization", "team").Await(reason, "BuildFailed")
	w.Object("keelson.dev/v1alpha1", "AddonSet", w.Namespace).Await(keelsontest.Condition("Ready", "status"), "True")

	// What the platform drops in the tenant's namespace may be moving to the tenant.
	w.push(files{"root/all.yaml": stream(ofTeam(configMap("moving", "x")), onboarding(team.repo.URL, asTeam))})
	w.awaitReady("root")
	moving := w.ofTeam("ConfigMap", "moving").UID()
	w.push(files{"root/all.yaml": onboarding(team.repo.URL, asTeam)})
	w.Object("keelson.dev/v1alpha1", "AddonSet", w.Namespace).AwaitContains(message, "to be built before it deletes anything")
	team.commit(files{"team/a.yaml": ofTeam(configMap("moving", "x"))})
	expectText(t, w.OK(apply...).Stdout, []string{"is ready:"})
	w.ofTeam("ConfigMap", "moving").Await(owner, "team")
	w.expectUID(w.ofTeam("ConfigMap", "moving"), moving)
}

func TestWaitKeepsFluxsMeaningForATenant(t *testing.T) {
	w := newWorld(t)
	team := w.newTeam()
	team.commit(files{"team/a.yaml": "a: ["})
	w.commit(files{"root/all.yaml": onboarding(team.repo.URL, asTeam), "after/a.yaml": configMap("after", "x")})
	apply := []string{"apply", "-f", "entry.yaml", "--name", "NAMESPACE", "--timeout", "1m"}
	w.Write("entry.yaml", stream(gitSource("repo", w.repo.URL), kustomization("root", "wait: true")))
	expectText(t, w.OK(apply...).Stdout, []string{"is ready, except for its tenants'"})
	w.ks("root").Expect(reason, "HealthCheckFailed")

	w.Operator()
	expectText(t, w.OK(apply...).Stdout, []string{"is ready, except for its tenants'"})

	w.Create(kustomization("after", "dependsOn: [{name: root}]"))
	w.awaitFailure("after", "DependencyNotReady", w.Expand("Kustomization NAMESPACE-team/team"))
	w.config("after").ExpectAbsent()
	team.commit(files{"team/a.yaml": ofTeam(configMap("a", "x"))})
	expectText(t, w.OK(apply...).Stdout, []string{"is ready:"})
	w.awaitReady("root", "after")
}

func TestWhatCountsAsATenant(t *testing.T) {
	w := newWorld(t)
	team := w.newTeam()
	team.commit(files{"team/a.yaml": "a: ["})
	for name, c := range map[string]struct {
		manifests string
		// inEntry has the folder itself hold the manifests, in place of a Kustomization.
		inEntry, tenant bool
	}{
		"onboarded by a Kustomization": {manifests: onboarding(team.repo.URL, asTeam), tenant: true},
		"onboarded by the folder":      {manifests: onboarding(team.repo.URL, asTeam), inEntry: true, tenant: true},
		"a repository that is gone":    {manifests: onboarding(team.repo.URL+"-gone", asTeam), tenant: true},
		"no account":                   {manifests: onboarding(team.repo.URL)},
		"the platform's repository":    {manifests: onboarding(w.repo.URL, asTeam)},
		"the platform's source":        {manifests: onboarding(team.repo.URL, asTeam, "sourceRef: {kind: GitRepository, name: repo, namespace: NAMESPACE }")},
		"the tenant's own folder":      {manifests: ofTeam(gitSource("repo", team.repo.URL), kustomization("team", asTeam)), inEntry: true},
		"an error in the platform's":   {manifests: onboarding(team.repo.URL, asTeam, "prune: maybe")},
		"annotated": {manifests: strings.Replace(onboarding(team.repo.URL, asTeam),
			"Kustomization\nmetadata: {", "Kustomization\nmetadata: {annotations: {keelson.dev/tenant: 'false'}, ", 1)},
	} {
		w.commit(files{"root/all.yaml": c.manifests, "team/a.yaml": "a: ["})
		w.Write("entry.yaml", stream(gitSource("repo", w.repo.URL), kustomization("root")))
		if c.inEntry {
			w.Write("entry.yaml", c.manifests)
		}
		result := w.Run("plan", "-f", "entry.yaml", "--name", "NAMESPACE")
		if (result.Code == 0) != c.tenant || (c.tenant && !strings.Contains(result.Stderr, "will fail")) {
			t.Errorf("%s: %s", name, result)
		}
	}
}
