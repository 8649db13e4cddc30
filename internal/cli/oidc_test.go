package cli_test

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// issuer is an OpenID provider on loopback. Its refresh tokens are numbered, and each works once.
type issuer struct {
	*httptest.Server
	key       *rsa.PrivateKey
	caFile    string
	refreshes atomic.Int32
}

func newIssuer(t *testing.T) *issuer {
	i := &issuer{key: must.Get(rsa.GenerateKey(rand.Reader, 2048)), caFile: filepath.Join(t.TempDir(), "ca.crt")}
	i.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/.well-known/openid-configuration":
			fmt.Fprintf(w, `{"issuer": "%s", "jwks_uri": "%[1]s/keys", "token_endpoint": "%[1]s/token"}`, i.URL)
		case r.URL.Path == "/keys":
			fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, base64.RawURLEncoding.EncodeToString(i.key.N.Bytes()))
		case r.PostFormValue("refresh_token") == fmt.Sprint("hunter2-", i.refreshes.Load()):
			fmt.Fprintf(w, `{"access_token": "a", "id_token": %q, "refresh_token": "hunter2-%d"}`, i.token(time.Hour), i.refreshes.Add(1))
		default:
			http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		}
	}))
	i.StartTLS()
	t.Cleanup(i.Close)
	must.Succeed(t, os.WriteFile(i.caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Certificate().Raw}), 0o600))
	return i
}

func (i *issuer) token(life time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"iss": %q, "aud": "kubernetes", "sub": "ann", "groups": ["system:masters"], "exp": %d}`, i.URL, time.Now().Add(life).Unix())
	signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode(claims)
	hash := sha256.Sum256([]byte(signed))
	return signed + "." + encode(must.Get(rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, hash[:])))
}

func TestAKubeconfigWithTheOIDCProvider(t *testing.T) {
	sandboxtest.SkipIfShort(t)
	t.Parallel()
	idp := newIssuer(t)
	e := keelsontest.On(t, sandboxtest.New(t, sandboxtest.WithNodes(0), sandboxtest.WithAPIServerFlags(
		"--oidc-issuer-url="+idp.URL, "--oidc-client-id=kubernetes", "--oidc-groups-claim=groups", "--oidc-ca-file="+idp.caFile)))
	file := filepath.Join(t.TempDir(), "kubeconfig")
	logIn := func(idToken, refreshToken string) {
		config := must.Get(clientcmd.LoadFromFile(e.Cluster.Kubeconfig))
		config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{AuthProvider: &clientcmdapi.AuthProviderConfig{Name: "oidc", Config: map[string]string{
			"idp-issuer-url": idp.URL, "idp-certificate-authority": idp.caFile, "client-id": "kubernetes", "id-token": idToken, "refresh-token": refreshToken,
		}}}
		must.Succeed(t, clientcmd.WriteToFile(*config, file))
	}
	logIn(idp.token(time.Hour), "hunter2-0")
	// The API server reads the issuer's keys after it is ready.
	sandboxtest.Eventually(t, func() error { return e.Cluster.Command("kubectl", "--kubeconfig", file, "get", "namespaces").Run() })

	e.ChartOf("web", keelsontest.ConfigMap("web", "one"))
	e.Write("web.yaml", keelsontest.HelmChart("web", ""))
	e.Apply("--kubeconfig", file)

	t.Log("an expired token is refreshed once, and the file keeps the new ones")
	logIn(idp.token(-time.Hour), "hunter2-0")
	e.ChartOf("web", keelsontest.ConfigMap("web", "two"))
	e.Apply("--kubeconfig", file)
	e.OK("status", "--kubeconfig", file)
	e.Object("v1", "ConfigMap", "web").Expect("{.data.key}", "two")
	if n := idp.refreshes.Load(); n != 1 || !strings.Contains(string(must.Get(os.ReadFile(file))), "hunter2-1") {
		t.Errorf("%d refreshes, want 1 that is saved", n)
	}

	logIn(idp.token(-time.Hour), "hunter2-0")
	if result := e.Fails([]string{"status", "--kubeconfig", file}, "invalid_grant"); strings.Contains(result.Stderr, "hunter2") {
		t.Errorf("the refresh token is shown: %s", result)
	}
}
