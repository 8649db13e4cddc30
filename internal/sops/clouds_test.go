package sops

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/keelson-dev/keelson/internal/cloud"
	"github.com/keelson-dev/keelson/internal/cloud/cloudtest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
)

type issuer struct{}

func (issuer) AccountToken(_ context.Context, namespace, name string, audiences []string) (string, error) {
	return cloudtest.AccountToken(namespace, name, audiences...), nil
}

// serveKMS lets each principal, and each login of serveLogins, use the key of its name.
func serveKMS(t *testing.T, clouds *cloudtest.Clouds) *sopstest.KMS {
	kms := sopstest.NewKMS(t, func(key, credential string) bool {
		return key == clouds.GrantOf(credential).Principal || key == credential
	})
	for _, host := range []string{sopstest.AWSHost, sopstest.AzureHost, sopstest.GCPHost} {
		clouds.Handle(host, "/", kms)
	}
	return kms
}

// serveLogins gives the token "static" for the client secret s3cret, and for any assertion.
func serveLogins(clouds *cloudtest.Clouds) {
	const entra, tenant = "login.microsoftonline.com", "https://login.microsoftonline.com/tenant"
	login := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("client_secret") == "s3cret" || r.FormValue("client_assertion")+r.FormValue("assertion") != "" {
			fmt.Fprint(w, `{"token_type": "Bearer", "access_token": "static", "expires_in": 3600}`)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret. Trace ID: %s"}`, rand.Text())
		}
	})
	clouds.Handle("oauth2.googleapis.com", "POST /token", login)
	clouds.Handle(entra, "POST /tenant/token", login)
	clouds.Handle(entra, "GET /tenant/v2.0/.well-known/openid-configuration", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer": "%[1]s/v2.0", "token_endpoint": "%[1]s/token", "authorization_endpoint": "%[1]s/authorize"}`, tenant)
	}))
}

func TestClouds(t *testing.T) {
	cloudtest.Run(t, func(t *testing.T, clouds *cloudtest.Clouds) {
		t.Setenv("AWS_MAX_ATTEMPTS", "1")
		kms := serveKMS(t, clouds)
		serveLogins(clouds)
		files := func(key string) map[string][]byte {
			return map[string][]byte{
				awsEntry: []byte(kms.AWSKey(key).Object(secret)), azureEntry: []byte(kms.AzureKey(key).Object(secret)), gcpEntry: []byte(kms.GCPKey(key).Object(secret)),
			}
		}
		with := func(access Access) *Decrypter { return asking(t.Context(), newCache(), access) }
		withLogin := func(entry, login string) *Decrypter {
			return with(Access{Credentials: CredentialsOf(map[string][]byte{entry: []byte(login)}), Confined: true})
		}

		t.Run("nobody is asked without need or right", func(t *testing.T) {
			for entry, file := range files(cloudtest.Own) {
				if _, err := new(Decrypter).File("a.yaml", file); !errors.Is(err, ErrNotAsked) {
					t.Errorf("got %v", err)
				}
				refuses(t, with(Access{NoIdentity: errors.New("its account is missing")}), file, "its account is missing", false)
				for _, login := range []string{"", "hunter2: [", "hunter2: a"} {
					if _, err := withLogin(entry, login).File("a.yaml", file); !strings.Contains(fmt.Sprint(err), entry) || strings.Contains(err.Error(), "hunter2") {
						t.Errorf("%s as %q: %v", entry, login, err)
					}
				}
			}
			own := files(cloudtest.Own)
			for _, url := range []string{"https://test.example", "https://test.vault.azure.net.example", "https://test.vault.azure.net@test.example", "http://test.vault.azure.net"} {
				refuses(t, with(Access{}), []byte(strings.Replace(string(own[azureEntry]), "https://"+sopstest.AzureHost, url, 1)), "is not one of Azure's", false)
			}
			refuses(t, with(Access{}), []byte(strings.Replace(string(own[awsEntry]), "eu-west-1", "test.example/", 1)), "names no region", false)
			refuses(t, withLogin(azureEntry, "clientId: keelson"), own[azureEntry], "a tenant may not use", false)
			refuses(t, withLogin(gcpEntry, `{"type": "external_account", "token_url": "https://test.example"}`), own[gcpEntry], "of the type service_account", false)
			if asked := clouds.Requests(""); len(asked) > 0 {
				t.Errorf("asked %v", asked)
			}
		})
		t.Run("an identity opens only its own", func(t *testing.T) {
			red := Access{Identity: cloud.Identity{Namespace: "red", Name: "sops", Annotations: clouds.Trust("red", "red", "sops"), Issuer: issuer{}}, Confined: true}
			cache, before, ofRed := newCache(), kms.Decrypted.Load(), files("red")
			for entry, file := range files(cloudtest.Own) {
				for range 2 {
					opens(t, asking(t.Context(), cache, Access{}), file)
					opens(t, asking(t.Context(), cache, red), ofRed[entry])
				}
				refuses(t, asking(t.Context(), cache, red), file, "Forbidden", true)
				blue := red
				blue.Identity.Namespace = "blue"
				refuses(t, asking(t.Context(), cache, blue), ofRed[entry], "does not trust this token", true)
			}
			if given := kms.Decrypted.Load() - before; given != 6 {
				t.Errorf("%d data keys were given for 6 files", given)
			}
		})
		t.Run("a Secret's login goes first", func(t *testing.T) {
			private := must.Get(rsa.GenerateKey(rand.Reader, 2048))
			key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(private))})
			certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must.Get(cert.NewSelfSignedCACert(cert.Config{}, private)).Raw})
			static := files("static")
			for entry, logins := range map[string][]string{
				awsEntry: {"aws_access_key_id: static\naws_secret_access_key: a", "{aws_access_key_id: a, aws_secret_access_key: b, aws_session_token: static}"},
				azureEntry: {
					"tenantId: tenant\r\nclientId: a\r\nclientSecret: s3cret\r\n", "\ufeff" + `{"appId": "a", "displayName": "b", "password": "s3cret", "tenant": "tenant"}`,
					fmt.Sprintf("{tenantId: tenant, clientId: a, clientCertificate: %q}", append(certificate, key...)),
				},
				gcpEntry: {
					fmt.Sprintf(`{"type": "service_account", "client_email": "a@test.example", "private_key": %q}`, key),
					`{"type": "authorized_user", "client_id": "a", "client_secret": "s3cret", "refresh_token": "b"}`,
				},
			} {
				for _, login := range logins {
					opens(t, withLogin(entry, login), static[entry])
				}
			}
			wrong := func() error {
				_, err := withLogin(azureEntry, "{tenantId: tenant, clientId: a, clientSecret: hunter2}").File("a.yaml", static[azureEntry])
				return err
			}
			if text := fmt.Sprint(wrong()); !strings.Contains(text, "AADSTS7000215: Invalid client secret.") || strings.Contains(text, "hunter2") || text != fmt.Sprint(wrong()) {
				t.Errorf("a wrong secret gave %s", text)
			}
		})
		t.Run("an outage calls for a retry", func(t *testing.T) {
			cache := newCache()
			for _, file := range files(cloudtest.Own) {
				kms.Down.Store(true)
				refuses(t, asking(t.Context(), cache, Access{}), file, "Internal", true)
				kms.Down.Store(false)
				opens(t, asking(t.Context(), cache, Access{}), file)
			}
		})
	})
}
