package sops

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"github.com/keelson-dev/keelson/internal/cloud"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// front stands before Vault, to note requests and to play an outage.
type front struct {
	URL string

	mu      sync.Mutex
	headers []http.Header
	broken  bool
}

func newFront(t *testing.T, vault string) *front {
	f, proxy := &front{}, httputil.NewSingleHostReverseProxy(must.Get(url.Parse(vault)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.headers = append(f.headers, r.Header); f.broken {
			http.Error(w, "a page of another server", http.StatusBadGateway)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	f.URL = server.URL
	return f
}

// reset returns the headers of the requests since the last call.
func (f *front) reset(broken bool) (headers []http.Header) {
	f.mu.Lock()
	defer f.mu.Unlock()
	headers, f.headers, f.broken = f.headers, nil, broken
	return headers
}

// signer issues the tokens of service accounts, as a cluster would.
type signer struct{ key *ecdsa.PrivateKey }

func (s signer) AccountToken(_ context.Context, namespace, name string, audiences []string) (string, error) {
	return jwt.NewWithClaims(jwt.SigningMethodES256, jwt.RegisteredClaims{
		Subject: "system:serviceaccount:" + namespace + ":" + name, Audience: audiences,
		IssuedAt: jwt.NewNumericDate(time.Now()), ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour)),
	}).SignedString(s.key)
}

func newCache() *utilcache.LRUExpireCache { return utilcache.NewLRUExpireCache(keptKeys) }

func asking(ctx context.Context, cache *utilcache.LRUExpireCache, access Access) *Decrypter {
	d := &Decrypter{Services: NewServices(ctx, access)}
	d.Services.cache = cache
	return d
}

func opens(t *testing.T, d *Decrypter, data []byte) {
	t.Helper()
	if plain, err := d.File("a.yaml", data); !strings.Contains(string(plain), "hunter2") {
		t.Errorf("got %q, %v", plain, err)
	}
}

// refuses expects an error with a text, which calls for a retry or does not.
func refuses(t *testing.T, d *Decrypter, data []byte, want string, retried bool) {
	t.Helper()
	if _, err := d.File("a.yaml", data); !errors.Is(err, ErrNoKey) || !strings.Contains(err.Error(), want) || errors.Is(err, ErrService) != retried {
		t.Errorf("got %v; want %q, with a retry %t", err, want, retried)
	}
}

func TestVault(t *testing.T) {
	p, key := sourcetest.NewPrograms(t, "sops", "vault"), sopstest.NewKey(t)
	direct := p.StartVault("a")
	vault := newFront(t, direct)
	const path = "/v1/transit/keys/a"
	encrypt := func(rule string) []byte {
		p.Write(map[string]string{"a.yaml": secret, ".sops.yaml": "creation_rules: [{" + rule + "}]"})
		defer vault.reset(false)
		return p.Run("sops", "encrypt", "a.yaml")
	}
	uri := fmt.Sprintf("hc_vault_transit_uri: '%s'", vault.URL+path)
	file, other := encrypt(uri), encrypt(uri)
	withToken := Access{Credentials: CredentialsOf(map[string][]byte{"sops.vault-token": []byte(sourcetest.VaultRootToken + "\n")}), Confined: true}
	for name, value := range map[string]string{"HOME": t.TempDir(), "VAULT_MAX_RETRIES": "0", "VAULT_ADDR": "", "VAULT_TOKEN": ""} {
		t.Setenv(name, value)
	}
	requests := func(t *testing.T, want int) {
		t.Helper()
		if got := len(vault.reset(false)); got != want {
			t.Errorf("Vault got %d requests, want %d", got, want)
		}
	}

	t.Run("a data key is kept for the credentials that asked", func(t *testing.T) {
		cache := newCache()
		opens(t, asking(t.Context(), cache, withToken), file)
		opens(t, asking(t.Context(), cache, withToken), file)
		requests(t, 1)
		refuses(t, asking(t.Context(), cache, Access{Credentials: Credentials{Vault: []byte("wrong")}, Confined: true}), file, "Vault: status 403", true)
		requests(t, 1)
	})
	t.Run("without services nobody is asked", func(t *testing.T) {
		t.Setenv("VAULT_ADDR", vault.URL)
		t.Setenv("VAULT_TOKEN", sourcetest.VaultRootToken)
		if _, err := (&Decrypter{Keys: Keys{Ambient: true}}).File("a.yaml", file); !errors.Is(err, ErrNoKey) || !errors.Is(err, ErrNotAsked) {
			t.Errorf("got %v", err)
		}
		requests(t, 0)
	})
	t.Run("local keys go first", func(t *testing.T) {
		second := sopstest.NewKey(t)
		groups := encrypt(fmt.Sprintf("shamir_threshold: 2, key_groups: [{hc_vault: ['%s']}, {age: [%s]}, {age: [%s]}]", vault.URL+path, key.Recipient, second.Recipient))
		either := encrypt(uri + ", age: " + key.Recipient)
		d := asking(t.Context(), newCache(), withToken)
		d.Keys.Age = [][]byte{[]byte(key.Identity), []byte(second.Identity)}
		opens(t, d, either)
		opens(t, d, groups)
		requests(t, 0)
		d.Keys.Age = d.Keys.Age[:1]
		opens(t, d, groups)
		requests(t, 1)
	})
	t.Run("an outage costs a build one request", func(t *testing.T) {
		both := fmt.Sprintf("hc_vault_transit_uri: '%s,%s'", vault.URL+path, direct+path)
		spare := [][]byte{encrypt(both), encrypt(both)}
		cache := newCache()
		d := asking(t.Context(), cache, withToken)
		vault.reset(true)
		refuses(t, d, file, "Vault: status 502", true)
		if _, err := d.File("a.yaml", other); !errors.Is(err, ErrService) || strings.Contains(err.Error(), "another server") {
			t.Errorf("got %v", err)
		}
		requests(t, 1)
		vault.reset(true)
		d = asking(t.Context(), cache, withToken)
		opens(t, d, spare[0])
		opens(t, d, spare[1])
		requests(t, 1)
		opens(t, d, file)
		requests(t, 1)
	})
	t.Run("the process's token goes only to its own Vault", func(t *testing.T) {
		t.Setenv("VAULT_TOKEN", sourcetest.VaultRootToken)
		t.Setenv("VAULT_HEADERS", `{"Proxy-Login": "of the operator"}`)
		t.Setenv("VAULT_ADDR", direct)
		refuses(t, asking(t.Context(), newCache(), Access{}), file, "no token for this address", false)
		t.Setenv("VAULT_ADDR", vault.URL+"/")
		refuses(t, asking(t.Context(), newCache(), Access{Confined: true}), file, "no token for this address", false)
		refuses(t, asking(t.Context(), newCache(), Access{Confined: true, Credentials: Credentials{Vault: []byte("\n")}}), file, "no token", false)
		requests(t, 0)
		opens(t, asking(t.Context(), newCache(), withToken), file)
		opens(t, asking(t.Context(), newCache(), Access{}), file)
		if headers := vault.reset(false); len(headers) != 2 || headers[0].Get("Proxy-Login") != "" || headers[1].Get("Proxy-Login") == "" {
			t.Errorf("Vault got %v", headers)
		}
		t.Setenv("VAULT_TOKEN", "")
		t.Setenv("HOME", p.Dir)
		p.Write(map[string]string{".vault-token": sourcetest.VaultRootToken})
		opens(t, asking(t.Context(), newCache(), Access{}), file)
		requests(t, 1)
	})
	t.Run("a service account logs in where the list says", func(t *testing.T) {
		private := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
		p.Write(map[string]string{
			"public.pem": string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must.Get(x509.MarshalPKIXPublicKey(private.Public()))})),
			"policy.hcl": `path "transit/decrypt/a" { capabilities = ["update"] }`,
		})
		p.Run("vault", "auth", "enable", "jwt")
		p.Run("vault", "policy", "write", "sops", "policy.hcl")
		p.Run("vault", "write", "auth/jwt/config", "jwt_validation_pubkeys=@public.pem")
		p.Run("vault", "write", "auth/jwt/role/red_sops", "role_type=jwt", "user_claim=sub", "token_policies=sops",
			"bound_subject=system:serviceaccount:red:sops", "bound_audiences="+vault.URL)
		t.Setenv("VAULT_TOKEN", sourcetest.VaultRootToken)
		access := Access{Identity: cloud.Identity{Namespace: "red", Name: "sops", Issuer: signer{private}}, Confined: true}
		refuses(t, asking(t.Context(), newCache(), access), file, "list the address in --sops-vault-configmap", false)
		access.VaultLogins = must.Get(VaultLoginsOf(map[string]string{"config.yaml": "instances: [{address: '" + vault.URL + "/', loginPath: auth/jwt/login}]"}))
		d := asking(t.Context(), newCache(), access)
		opens(t, d, file)
		opens(t, d, other)
		if headers := vault.reset(false); len(headers) != 3 || strings.Contains(fmt.Sprint(headers), sourcetest.VaultRootToken) {
			t.Errorf("Vault got %v", headers)
		}
		access.Identity.Namespace = "blue"
		refuses(t, asking(t.Context(), newCache(), access), file, "logging in at auth/jwt/login as blue_sops: status 400", true)
		requests(t, 1)
	})
	t.Run("a file chooses no other request", func(t *testing.T) {
		for old, changed := range map[string]string{"key_name: a": "key_name: ../../sys/seal", "engine_path: transit": "engine_path: ../v2", vault.URL: "unix://" + p.Dir + "/none"} {
			refuses(t, asking(t.Context(), newCache(), withToken), []byte(strings.Replace(string(file), old, changed, 1)), "Vault: the key's", false)
		}
		requests(t, 0)
	})
}
