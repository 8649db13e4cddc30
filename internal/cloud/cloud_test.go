package cloud_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/cloud"
	"github.com/keelson-dev/keelson/internal/cloud/cloudtest"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

type issuer struct{}

func (issuer) AccountToken(_ context.Context, namespace, name string, audiences []string) (string, error) {
	return cloudtest.AccountToken(namespace, name, audiences...), nil
}

func account(namespace string, annotations map[string]string) cloud.Identity {
	return cloud.Identity{Namespace: namespace, Name: "deployer", Annotations: annotations, Issuer: issuer{}}
}

var registries = map[string]string{"aws": cloudtest.ECR, "azure": cloudtest.ACR, "gcp": cloudtest.ArtifactRegistry}

func TestEachIdentityGetsItsOwnTokens(t *testing.T) {
	cloudtest.Run(t, func(t *testing.T, clouds *cloudtest.Clouds) {
		ctx, red := t.Context(), clouds.Trust("red", "red", "deployer")
		for principal, id := range map[string]cloud.Identity{cloudtest.Own: {}, "red": account("red", red)} {
			tokens := map[string]string{
				"AWS":   must.Get(id.AWS(ctx, cloudtest.Region).Retrieve(ctx)).SessionToken,
				"Azure": must.Get(id.Azure(ctx).GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://vault.azure.net/.default"}})).Token,
				"GCP":   must.Get(id.GCP(ctx).Token()).AccessToken,
			}
			for provider, host := range registries {
				login := cloud.Login{Provider: provider, Identity: id}
				_, password, err := login.Registry(ctx, host, nil)
				asked := len(clouds.Requests(""))
				if _, again, _ := login.Registry(ctx, host, nil); err != nil || again != password || len(clouds.Requests("")) != asked {
					t.Errorf("%s as %s: the login failed, or was not kept: %v", host, id, err)
				}
				tokens[host] = password
			}
			for what, token := range tokens {
				if got := clouds.GrantOf(token).Principal; got != principal {
					t.Errorf("%s: %s is %q, want %q", what, id, got, principal)
				}
			}
		}
		// Red's tokens are cached by now, and its annotations are no secret.
		for provider, host := range registries {
			_, _, err := cloud.Login{Provider: provider, Identity: account("blue", red)}.Registry(ctx, host, nil)
			if text := fmt.Sprint(err); !strings.Contains(text, "as ServiceAccount blue/deployer") || !strings.Contains(text, "does not trust this token") || strings.Contains(text, "\n") {
				t.Errorf("%s with another account's annotations: %v", provider, err)
			}
		}
	})
}

func TestNoTokenIsAskedForAnotherHost(t *testing.T) {
	cloudtest.Run(t, func(t *testing.T, clouds *cloudtest.Clouds) {
		for provider, host := range registries {
			for _, other := range []string{"registry.example", host + ".example"} {
				if _, _, err := (cloud.Login{Provider: provider}).Registry(t.Context(), other, nil); !fault.IsStall(err) {
					t.Errorf("%s for %s: %v", provider, other, err)
				}
			}
			for _, other := range []string{"https://git.example/a", "http://dev.azure.com/a", "https://dev.azure.com.example/a", "ssh://" + cloudtest.CodeCommit + "/a"} {
				if _, _, _, err := (cloud.Login{Provider: provider}).Git(t.Context(), must.Get(url.Parse(other)), nil); !fault.IsStall(err) {
					t.Errorf("%s for %s: %v", provider, other, err)
				}
			}
		}
		if asked := clouds.Requests(""); len(asked) > 0 {
			t.Errorf("asked %v", asked)
		}
	})
}

func TestAServerThatHangsStopsNoOtherLogin(t *testing.T) {
	cloudtest.Run(t, func(t *testing.T, clouds *cloudtest.Clouds) {
		reached, login := make(chan struct{}), cloud.Login{Provider: "azure"}
		clouds.Handle("slow.azurecr.io", "/", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			reached <- struct{}{}
			<-t.Context().Done()
		}))
		ended := make(chan error, 1)
		go func() {
			_, _, err := login.Registry(t.Context(), "slow.azurecr.io", nil)
			ended <- err
		}()
		<-reached
		if _, _, err := login.Registry(t.Context(), cloudtest.ACR, nil); err != nil || len(ended) > 0 {
			t.Errorf("the login failed, or waited for the other: %v", err)
		}
	})
}

func TestAConnectionOutlivesItsTokens(t *testing.T) {
	cloudtest.Run(t, func(t *testing.T, clouds *cloudtest.Clouds) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }))
		defer server.Close()
		clouds.SetLifetime(time.Second)
		id := account("red", clouds.Trust("red", "red", "deployer"))
		for provider, data := range clouds.Clusters(&rest.Config{Host: server.URL}, "red") {
			remote := cloud.Remote{ConfigMap: data, Identity: id}
			config, err := remote.Config(t.Context())
			if err != nil || remote.Validate() != nil {
				t.Fatalf("%s: %v, %v", provider, err, remote.Validate())
			}
			client := must.Get(rest.HTTPClientFor(config))
			for range 2 {
				sandboxtest.Eventually(t, func() error {
					response, err := client.Get(config.Host)
					if err != nil {
						return err
					}
					defer response.Body.Close()
					if body, _ := io.ReadAll(response.Body); string(body) != "ok" {
						return fmt.Errorf("%s: %s", provider, response.Status)
					}
					return nil
				})
				if provider != "aws" { // Its token is said to last 15 minutes, whatever the credentials that signed it.
					clouds.Expire()
				}
			}
		}
	})
}

func TestRemoteValidate(t *testing.T) {
	for want, data := range map[string]map[string]string{
		`and is ""`:                         nil,
		`and is "AWS"`:                      {"provider": "AWS", "cluster": "a"},
		"needs the key address":             {"provider": "generic", "cluster": "a"},
		"needs the key cluster":             {"provider": "gcp", "address": "a"},
		"must use https":                    {"provider": "gcp", "address": "http://a", "ca.crt": "a"},
		"not a host name of provider azure": {"provider": "azure", "address": "a.azmk8s.io.example", "ca.crt": "a"},
		"<nil>":                             {"provider": "azure", "address": "a.azmk8s.io", "ca.crt": "a"},
	} {
		if err := (cloud.Remote{ConfigMap: data}).Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %s", data, err, want)
		}
	}
}

func TestACABundleOfAWSIsExplained(t *testing.T) {
	cloudtest.Run(t, func(t *testing.T, _ *cloudtest.Clouds) {
		t.Setenv("AWS_CA_BUNDLE", os.Getenv("SSL_CERT_FILE"))
		if _, _, err := (cloud.Login{Provider: "aws"}).Registry(t.Context(), cloudtest.ECR, nil); err == nil || !strings.Contains(err.Error(), "SSL_CERT_FILE") {
			t.Errorf("got %v, want the way out", err)
		}
	})
}
