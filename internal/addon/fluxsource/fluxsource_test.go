package fluxsource_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const api = "source.toolkit.fluxcd.io/v1"

func says(condition string) string {
	return keelsontest.Condition(condition, "status") + " " + keelsontest.Condition(condition, "reason")
}

var (
	ready   = says("Ready")
	message = keelsontest.Condition("Ready", "message")
	files   = map[string]string{"file": "text"}
)

const revision = "{.status.artifact.revision}"

func create(e *keelsontest.Env, kind, name, spec string) keelsontest.Object {
	e.Create(fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: {interval: 1h, %s}\n", api, kind, name, spec))
	return e.Object(api, kind, name)
}

func secret(e *keelsontest.Env, name string, pairs ...any) {
	var data []string
	for i := 0; i < len(pairs); i += 2 {
		data = append(data, fmt.Sprintf("%q: %q", pairs[i], pairs[i+1]))
	}
	e.Create(fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {%s}\n", name, strings.Join(data, ", ")))
}

// fetchNow returns once the request has been answered.
func fetchNow(o keelsontest.Object, token string) {
	o.Patch(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"` + token + `"}}}`)
	o.Await("{.status.lastHandledReconcileAt}", token)
}

func TestSources(t *testing.T) {
	keelsontest.New(t).Operator()
	for name, test := range map[string]func(*testing.T, *keelsontest.Env){
		"Git over HTTPS": testHTTPS, "Git over SSH": testSSH, "Git references": testReferences, "one fetch per revision": testOneFetch,
		"outage": testOutage, "suspend": testSuspend, "PGP": testPGP, "OCI": testOCI, "cosign": testCosign,
		"chart repository": testRepository, "its outage": testRepositoryOutage, "what is not honoured": testUnsupported,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, keelsontest.New(t))
		})
	}
}

func testHTTPS(t *testing.T, e *keelsontest.Env) {
	server := sourcetest.NewGitServer(t, sourcetest.Options{TLS: true, Username: "user", Password: "hunter2"})
	repo := server.NewRepo("fleet")
	commit := repo.Commit("master", files)
	git := create(e, "GitRepository", "git", "secretRef: {name: login}, url: "+repo.URL)
	git.Await(ready+" "+message, "False AuthenticationFailed waits for Secret NAMESPACE/login, which does not exist")
	secret(e, "login", "username", "user", "password", "hunter2-wrong", "ca.crt", server.CA)
	git.Await(says("Stalled")+" "+says("FetchFailed"), "True AuthenticationFailed True AuthenticationFailed")
	if status := git.Field("{.status}"); strings.Contains(status, "hunter2") {
		t.Errorf("the status shows the password: %s", status)
	}
	secret(e, "login", "username", "user", "password", "hunter2", "ca.crt", server.CA)
	git.Await(ready+" "+message, "True Succeeded stored artifact for revision 'master@sha1:"+commit+"'")
	git.Expect("{.status.observedGeneration} {.status.conditions[*].type}", "1 Ready ArtifactInStorage")
}

func testSSH(t *testing.T, e *keelsontest.Env) {
	server, stranger := sourcetest.NewGitServer(t, sourcetest.Options{}), sourcetest.NewGitServer(t, sourcetest.Options{})
	repo := server.NewRepo("fleet")
	commit := repo.Commit("master", files)
	secret(e, "key", "identity", server.Identity, "known_hosts", stranger.KnownHosts)
	git := create(e, "GitRepository", "git", "secretRef: {name: key}, url: "+repo.SSHURL)
	git.AwaitContains(message, "no valid entry for")
	git.Expect(ready+revision, "False GitOperationFailed")
	secret(e, "key", "identity", stranger.Identity, "known_hosts", server.KnownHosts)
	git.AwaitContains(message, "did not accept the SSH identity")
	git.Expect(ready+revision, "False AuthenticationFailed")
	secret(e, "key", "identity", server.Identity, "known_hosts", server.KnownHosts)
	git.Await(ready+" "+revision, "True Succeeded master@sha1:"+commit)
}

func testReferences(t *testing.T, e *keelsontest.Env) {
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("fleet")
	first, second := repo.Commit("main", files), repo.Commit("main", map[string]string{"file": "later"})
	repo.Tag("v1.0.0", first)
	repo.Tag("v2.0.0", second)
	for ref, want := range map[string]string{
		"branch: main": "main@sha1:" + second, "branch: main, tag: v1.0.0": "v1.0.0@sha1:" + first, "tag: v1.0.0, semver: '>1'": "v2.0.0@sha1:" + second,
		"name: refs/tags/v1.0.0": "refs/tags/v1.0.0@sha1:" + first, "commit: '" + first + "'": "sha1:" + first,
	} {
		create(e, "GitRepository", "git", "ref: {"+ref+"}, url: "+repo.URL).Await(revision, want)
	}
	git := create(e, "GitRepository", "git", "ref: {branch: absent}, url: "+repo.URL)
	git.Await(ready+revision, "False GitOperationFailed")
	git.AwaitContains(message, "absent")
}

func testOneFetch(t *testing.T, e *keelsontest.Env) {
	server := sourcetest.NewGitServer(t, sourcetest.Options{})
	repo := server.NewRepo("fleet")
	for round := 1; round <= 2; round++ {
		commit := repo.Commit("master", map[string]string{"file": fmt.Sprint(round)})
		for _, name := range []string{"a", "b", "c"} {
			git := create(e, "GitRepository", name, "url: "+repo.URL)
			fetchNow(git, commit)
			git.Await(revision, "master@sha1:"+commit)
		}
		if got := server.Fetches(); got != round {
			t.Fatalf("got %d fetches of %d revisions", got, round)
		}
	}
}

func testOutage(t *testing.T, e *keelsontest.Env) {
	server := sourcetest.NewGitServer(t, sourcetest.Options{})
	repo := server.NewRepo("fleet")
	want := "master@sha1:" + repo.Commit("master", files)
	git := create(e, "GitRepository", "git", "timeout: 30s, url: "+repo.URL)
	git.Await(revision, want)
	server.Close()
	fetchNow(git, "outage")
	git.Expect(ready+" "+says("ArtifactInStorage")+" "+says("Reconciling")+" "+revision, "False GitOperationFailed True Succeeded True ProgressingWithRetry "+want)
}

func testSuspend(t *testing.T, e *keelsontest.Env) {
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("fleet")
	first := repo.Commit("master", files)
	git := create(e, "GitRepository", "git", "url: "+repo.URL)
	git.Await(revision, "master@sha1:"+first)
	git.Patch(`{"spec":{"suspend":true,"interval":"100ms"}}`)
	second := repo.Commit("master", map[string]string{"file": "later"})
	create(e, "GitRepository", "other", "url: "+repo.URL).Await(revision, "master@sha1:"+second)
	git.Expect(revision, "master@sha1:"+first)
	git.Patch(`{"spec":{"suspend":false,"interval":"1h"}}`)
	git.Await(revision, "master@sha1:"+second)
}

func testPGP(t *testing.T, e *keelsontest.Env) {
	repo, key := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("fleet"), sourcetest.NewPGPKey(t)
	signed := "master@sha1:" + repo.SignedCommit("master", files, key)
	git := create(e, "GitRepository", "git", "url: "+repo.URL)
	git.Await(revision, signed)

	// What was fetched without a check does not count as checked.
	secret(e, "keys", "author.asc", sourcetest.NewPGPKey(t).Public)
	git.Patch(`{"spec":{"verify":{"secretRef":{"name":"keys"}}}}`)
	git.Await(ready+" "+says("SourceVerified")+revision, "False VerificationError False VerificationError")
	secret(e, "keys", "author.asc", key.Public, "other.sshpub", ssh.MarshalAuthorizedKey(must.Get(ssh.ParsePrivateKey(sourcetest.NewIdentity(t))).PublicKey()))
	git.Await(ready+" "+says("SourceVerified")+" "+revision, "True Succeeded True Succeeded "+signed)

	repo.Commit("master", map[string]string{"file": "unsigned"})
	fetchNow(git, "unsigned")
	git.Expect(ready+" "+revision, "False VerificationError "+signed)
}

func testOCI(t *testing.T, e *keelsontest.Env) {
	registry := sourcetest.NewRegistry(t, sourcetest.Options{TLS: true, Username: "user", Password: "hunter2"})
	first, second := registry.PushFiles("fleet", "1.0.0", files), registry.PushFiles("fleet", "1.1.0", map[string]string{"file": "later"})
	secret(e, "ca", "ca.crt", registry.CA)
	secret(e, "pull", ".dockerconfigjson", registry.DockerConfig)
	e.Create("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: puller}\nimagePullSecrets: [{name: pull}]\n")
	spec := "certSecretRef: {name: ca}, url: " + registry.URL + "/fleet, "
	create(e, "OCIRepository", "anonymous", spec+"ref: {tag: 1.0.0}").Await(ready, "False AuthenticationFailed")
	create(e, "OCIRepository", "range", spec+"secretRef: {name: pull}, ref: {semver: 1.x}").Await(revision, "1.1.0@"+second)
	create(e, "OCIRepository", "digest", spec+"serviceAccountName: puller, ref: {digest: '"+first+"'}").Await(revision, first)
	create(e, "OCIRepository", "latest", spec+"secretRef: {name: pull}").Await(ready, "False OCIArtifactPullFailed")
}

func testCosign(t *testing.T, e *keelsontest.Env) {
	registry, key := sourcetest.NewRegistry(t, sourcetest.Options{}), sourcetest.NewCosignKey(t)
	digest := registry.PushFiles("fleet", "latest", files)
	registry.Sign("fleet", digest, key)
	spec := "insecure: true, url: " + registry.URL + "/fleet, verify: "
	create(e, "OCIRepository", "keyless", spec+"{provider: cosign}").Await(ready+revision, "False VerificationError")
	create(e, "OCIRepository", "notation", spec+"{provider: notation, secretRef: {name: keys}}").Await(ready+revision, "False VerificationError")
	secret(e, "keys", "cosign.pub", sourcetest.NewCosignKey(t).Public)
	oci := create(e, "OCIRepository", "oci", spec+"{secretRef: {name: keys}}")
	oci.Await(says("Stalled")+revision, "True VerificationError")
	secret(e, "keys", "cosign.pub", key.Public)
	oci.Await(says("SourceVerified")+" "+revision, "True Succeeded latest@"+digest)

	authority := sourcetest.NewSigstore(t)
	registry.Attach("fleet", digest, authority.Bundle("release@example.com", digest, sourcetest.SigningPredicate))
	identity := func(subject string) string {
		return `{"provider":"cosign","trustedRootSecretRef":{"name":"root"},"matchOIDCIdentity":[{"issuer":"example","subject":"` + subject + `"}]}`
	}
	signed := create(e, "OCIRepository", "signed", spec+identity("^release@"))
	signed.AwaitContains(message+revision, "Secret NAMESPACE/root, which does not exist")
	secret(e, "root", "trusted_root.json", authority.Trust().JSON(t))
	signed.Await(says("SourceVerified")+" "+revision, "True Succeeded latest@"+digest)
	signed.Patch(`{"spec":{"verify":` + identity("^admin@") + "}}")
	signed.Await(ready+revision, "False VerificationError")
}

func testRepository(t *testing.T, e *keelsontest.Env) {
	server := sourcetest.NewRepository(t, sourcetest.Options{ClientCert: true})
	server.Add(sourcetest.Chart(t, "app", "1.0.0", nil))
	secret(e, "tls", "ca.crt", server.CA, "tls.crt", server.ClientCert, "tls.key", server.ClientKey)
	create(e, "HelmRepository", "untrusted", "url: "+server.URL).Await(ready, "False IndexationFailed")
	create(e, "HelmRepository", "mixed", "type: oci, url: "+server.URL).Await(says("Stalled"), "True URLInvalid")
	create(e, "HelmRepository", "charts", "certSecretRef: {name: tls}, url: "+server.URL).AwaitContains(ready+" "+revision, "True Succeeded sha256:")
	create(e, "HelmChart", "app", "chart: app, sourceRef: {kind: HelmRepository, name: charts}").Await(ready+" "+revision, "True Succeeded 1.0.0")
}

func testRepositoryOutage(t *testing.T, e *keelsontest.Env) {
	const state = `{.status.artifact.metadata} {.status.conditions[*].type}`
	var status atomic.Int32
	server := sourcetest.NewRepository(t, sourcetest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if code := status.Load(); code != 0 {
				w.WriteHeader(int(code))
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}})
	repository := create(e, "HelmRepository", "charts", "url: "+server.URL)
	repository.Await(ready, "True Succeeded")
	healthy := repository.Field(state)
	for code, want := range map[int32]string{
		http.StatusServiceUnavailable: `False IndexationFailed {"keelson.dev/outage":"true"}`, http.StatusUnauthorized: "False AuthenticationFailed ",
	} {
		status.Store(code)
		fetchNow(repository, fmt.Sprint(code))
		repository.Await(ready+" {.status.artifact.metadata}", want)
		status.Store(0)
		fetchNow(repository, fmt.Sprint("after-", code))
		repository.Await(ready+" "+state, "True Succeeded "+healthy)
	}
}

func TestSilentServerHoldsUpNoCommand(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	var silent atomic.Bool
	server, e := sourcetest.NewRepository(t, sourcetest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if silent.Load() {
				<-r.Context().Done()
			}
			next.ServeHTTP(w, r)
		})
	}}), keelsontest.Offline(t)
	e.Write("all.yaml", fmt.Sprintf("apiVersion: %s\nkind: HelmRepository\nmetadata: {name: charts}\nspec: {interval: 1h, url: %q}\n", api, server.URL))
	e.OK("render", "-f", ".")
	silent.Store(true)
	if result := e.OK("render", "-f", "."); !strings.Contains(result.Stderr, "the server sent nothing for 3s") {
		t.Errorf("want the short wait: %s", result)
	}
}

func testUnsupported(t *testing.T, e *keelsontest.Env) {
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("fleet")
	repo.Commit("master", files)
	cloud := create(e, "GitRepository", "cloud", "provider: azure, url: "+repo.URL)
	cloud.Await(says("Stalled"), "True InvalidProviderConfiguration")
	create(e, "GitRepository", "app", "provider: github, url: "+repo.URL).Await(says("Stalled"), "True InvalidProviderConfiguration")
}
