package kustomization_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestKeysInVault(t *testing.T) {
	p, w := sourcetest.NewPrograms(t, "sops", "vault"), newWorld(t)
	var down atomic.Bool
	var requests atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(p.StartVault("a"))))
	vault := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(vault.Close)
	encrypted := func(name string) string {
		p.Write(map[string]string{"a.yaml": w.Expand(document("v1", "Secret", name, "stringData: {key: hunter2}"))})
		return string(p.Run("sops", "encrypt", "--hc-vault-transit", vault.URL+"/v1/transit/keys/a", "--encrypted-regex", "^stringData$", "a.yaml"))
	}
	expectRequests := func(want int64) {
		t.Helper()
		if got := requests.Swap(0); got != want {
			t.Fatalf("Vault got %d requests, want %d", got, want)
		}
	}
	w.Vars = append(w.Vars, "VAULT_ADDR="+vault.URL, "VAULT_TOKEN="+sourcetest.VaultRootToken, "VAULT_MAX_RETRIES=0")
	content := files{"token/a.yaml": encrypted("token"), "account/a.yaml": encrypted("account"), "nobody/a.yaml": encrypted("nobody")}

	// A plain folder is opened with the command's own token, but not offline.
	w.Write("plain/a.yaml", encrypted("plain"))
	requests.Store(0)
	expectText(t, w.OK("validate", "-f", "plain").Stderr, []string{"stays encrypted", "key services are not called"})
	expectRequests(0)
	w.OK("apply", "-f", "plain", "--name", "NAMESPACE")
	w.Object("v1", "Secret", "plain").Expect(value, "aHVudGVyMg==")
	expectRequests(1)

	// Vault has the cluster review the tokens that it is shown.
	w.Create(keelsontest.ClusterAdmin("admin"))
	reviewer := must.Get(w.Cluster.Client.CoreV1().ServiceAccounts(w.Namespace).CreateToken(t.Context(), "admin", &authenticationv1.TokenRequest{}, metav1.CreateOptions{}))
	p.Write(map[string]string{"ca.crt": string(w.Cluster.Config.CAData), "policy.hcl": `path "transit/decrypt/a" { capabilities = ["update"] }`})
	p.Run("vault", "auth", "enable", "kubernetes")
	p.Run("vault", "policy", "write", "sops", "policy.hcl")
	p.Run("vault", "write", "auth/kubernetes/config", "kubernetes_host="+w.Cluster.Config.Host, "kubernetes_ca_cert=@ca.crt",
		"token_reviewer_jwt="+reviewer.Status.Token, "disable_local_ca_jwt=true")
	p.Run("vault", "write", "auth/kubernetes/role/"+w.Namespace+"_sops", "bound_service_account_names=sops",
		"bound_service_account_namespaces="+w.Namespace, "audience="+vault.URL, "token_policies=sops")

	down.Store(true)
	token := document("v1", "Secret", "keys", "stringData: {sops.vault-token: "+sourcetest.VaultRootToken+"}")
	w.Create(stream(strings.Replace(token, "name: keys", "name: shared", 1), document("v1", "ConfigMap", "vaults", "data: {config.yaml: 'instances: []'}")))
	operator := w.Operator("--default-service-account", "admin", "--sops-vault-configmap", "NAMESPACE/vaults", "--sops-age-secret", "NAMESPACE/shared")
	w.begin(content, token, kustomization("token", decrypts), kustomization("nobody", "decryption: {provider: sops}"),
		kustomization("account", "decryption: {provider: sops, serviceAccountName: sops}"))

	// An outage ends without any event in the cluster.
	w.awaitFailure("token", "BuildFailed", "token/a.yaml:1", "Vault: status 503")
	w.ks("token").Expect(keelsontest.Condition("Stalled", "status"), "")
	down.Store(false)
	w.awaitReady("token")
	w.Object("v1", "Secret", "token").Expect(value, "aHVudGVyMg==")

	// A tenant gets neither the operator's token nor the one beside the shared keys.
	w.awaitFailure("nobody", "BuildFailed", "no token for this address")
	w.ks("nobody").Await(keelsontest.Condition("Stalled", "status"), "True")
	expectText(t, w.Run("why", "nobody").Stdout, []string{"no token for this address"})
	w.ks("nobody").Delete()
	w.ks("nobody").AwaitAbsent()

	w.config("vaults").Patch(fmt.Sprintf(`{"data": {"config.yaml": "instances: [{address: '%s', loginPath: auth/kubernetes/login}]"}}`, vault.URL))
	w.ks("account").AwaitContains(message, "waits for ServiceAccount NAMESPACE/sops")
	w.Create(document("v1", "ServiceAccount", "sops", ""))
	w.awaitReady("account")
	w.Object("v1", "Secret", "account").Expect(value, "aHVudGVyMg==")

	// Neither another revision nor a look at the status asks again.
	requests.Store(0)
	content["token/b.yaml"], content["account/b.yaml"] = configMap("b", "1"), configMap("c", "1")
	w.push(content)
	w.awaitReady("token", "account")
	expectText(t, w.OK("why", "token").Stdout, []string{"token is ready"})
	expectRequests(0)
	expectText(t, operator.Stderr(), nil, "hunter2", sourcetest.VaultRootToken)
}
