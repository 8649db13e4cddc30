package cloudtest

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/must"
)

// principalFor returns the principal of a grant that is for a scope, and otherwise "".
func (g Grant) principalFor(scope string) string {
	if g.Scope != scope {
		return ""
	}
	return g.Principal
}

// guard lets through the requests whose caller is one of the principals.
func guard(next http.Handler, challenge string, caller func(*http.Request) string, principals []string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch principal := caller(r); {
		case principal == "":
			w.Header().Set("WWW-Authenticate", challenge)
			w.WriteHeader(http.StatusUnauthorized)
		case !slices.Contains(principals, principal):
			w.WriteHeader(http.StatusForbidden)
		default:
			r.Header.Del("Authorization")
			next.ServeHTTP(w, r)
		}
	})
}

// Forward returns a handler that passes requests to a server on loopback.
func Forward(address string) *httputil.ReverseProxy {
	target := must.Get(url.Parse(address))
	return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, ErrorLog: log.New(io.Discard, "", 0)}
}

// Registries puts a registry behind ECR, ACR and ArtifactRegistry, each with its own way to sign in, for the principals.
func (c *Clouds) Registries(registry http.Handler, principals ...string) {
	login := func(username, scope string) func(*http.Request) string {
		return func(r *http.Request) string {
			if given, password, _ := r.BasicAuth(); given == username {
				return c.GrantOf(password).principalFor(scope)
			}
			return ""
		}
	}
	c.Handle(ECR, "/v2/", guard(registry, `Basic realm="https://`+ECR+`/"`, login("AWS", ECR), principals))
	for _, each := range []struct {
		host, realm string
		caller      func(*http.Request) string
	}{
		{ACR, "/oauth2/token", login("00000000-0000-0000-0000-000000000000", ACR)},
		{ArtifactRegistry, "/v2/token", login("oauth2accesstoken", gcpScope)},
	} {
		scope := "pull from " + each.host
		c.handleFunc(each.host, each.realm, func(w http.ResponseWriter, r *http.Request) {
			token, _ := c.issue(Grant{Principal: each.caller(r), Scope: scope})
			reply(w, http.StatusOK, fields{"access_token": token})
		})
		challenge := fmt.Sprintf(`Bearer realm="https://%[1]s%[2]s",service="%[1]s"`, each.host, each.realm)
		c.Handle(each.host, "/v2/", guard(registry, challenge, c.bearerOf(scope), principals))
	}
}

func (c *Clouds) bearerOf(scope string) func(*http.Request) string {
	return func(r *http.Request) string { return c.Caller(r).principalFor(scope) }
}

// GitHosts puts a Git server behind CodeCommit and AzureDevOps, for the principals.
func (c *Clouds) GitHosts(server http.Handler, principals ...string) {
	c.Handle(CodeCommit, "/", guard(server, `Basic realm=""`, c.codeCommitCaller, principals))
	c.Handle(AzureDevOps, "/", guard(server, "Bearer", c.bearerOf(devOpsScope), principals))
}

// Clusters offers a cluster as one of EKS, AKS and GKE, and as one that trusts the tokens of service
// accounts, to the principals. They get the rights of config. It returns the data of a ConfigMap for each provider.
func (c *Clouds) Clusters(config *rest.Config, principals ...string) map[string]map[string]string {
	const (
		eks, aks, gke, plain = "remote.gr7." + Region + ".eks.amazonaws.com", "remote.hcp.westeurope.azmk8s.io", "remote.gke.goog", "remote.example"
		aksID                = "/subscriptions/" + azureTenant + "/resourceGroups/standin/providers/Microsoft.ContainerService/managedClusters/remote"
		gkeID                = "projects/" + gcpProject + "/locations/" + gcpLocation + "/clusters/remote"
	)
	server := Forward(config.Host)
	server.Transport = must.Get(rest.TransportFor(config))
	federated := func(r *http.Request) string {
		account := subjectOf(bearer(r), "https://"+plain)
		if at := slices.IndexFunc(principals, func(principal string) bool { return c.trusts(principal, account) }); at >= 0 {
			return principals[at]
		}
		return account
	}
	for host, caller := range map[string]func(*http.Request) string{eks: c.eksCaller, aks: c.bearerOf(aksScope), gke: c.bearerOf(gcpScope), plain: federated} {
		c.Handle(host, "/", guard(server, "Bearer", caller, principals))
	}

	describe := func(host, pattern, scope string, answer fields) {
		handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, answer) })
		c.Handle(host, pattern, guard(handler, "Bearer", c.bearerOf(scope), principals))
	}
	kubeconfig := fmt.Appendf(nil, `{"current-context": "remote", "contexts": [{"name": "remote", "context": {"cluster": "remote"}}],
"clusters": [{"name": "remote", "cluster": {"server": "https://%s:443", "certificate-authority-data": %q}}]}`, aks, base64.StdEncoding.EncodeToString(c.CA))
	describe("eks."+Region+".amazonaws.com", "GET /clusters/remote", awsScope, fields{"cluster": fields{"endpoint": "https://" + eks, "certificateAuthority": fields{"data": c.CA}}})
	describe("management.azure.com", "GET "+aksID, armScope, fields{"properties": fields{"aadProfile": fields{"managed": true}}})
	describe("management.azure.com", "POST "+aksID+"/listClusterUserCredential", armScope, fields{"kubeconfigs": []fields{{"name": "clusterUser", "value": kubeconfig}}})
	describe("container.googleapis.com", "GET /v1/"+gkeID, gcpScope, fields{"endpoint": gke, "masterAuth": fields{"clusterCaCertificate": c.CA}})
	return map[string]map[string]string{
		"aws":     {"provider": "aws", "cluster": "arn:aws:eks:" + Region + ":" + awsAccount + ":cluster/remote"},
		"azure":   {"provider": "azure", "cluster": aksID},
		"gcp":     {"provider": "gcp", "cluster": gkeID},
		"generic": {"provider": "generic", "address": "https://" + plain, "ca.crt": string(c.CA)},
	}
}
