package cloudtest

import (
	"net/http"
	"slices"
	"strings"
)

// The hosts of Azure.
const (
	ACR         = "standin.azurecr.io"
	AzureDevOps = "dev.azure.com"
)

const (
	entraHost     = "login.microsoftonline.com"
	azureTenant   = "11111111-2222-3333-4444-555555555555"
	azureAudience = "api://AzureADTokenExchange"
	acrScope      = "https://containerregistry.azure.net/.default"
	armScope      = "https://management.core.windows.net//.default"
	// These two are the IDs of Microsoft's own applications.
	devOpsScope = "499b84ac-1321-427f-aa17-267ca6975798/.default"
	aksScope    = "6dae42f8-4368-4678-94ff-3960e28e3630/.default"
)

func (c *Clouds) serveAzure() {
	const authority = "https://" + entraHost + "/" + azureTenant
	c.handleFunc(entraHost, "GET /common/discovery/instance", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, fields{
			"tenant_discovery_endpoint": authority + "/v2.0/.well-known/openid-configuration",
			"metadata":                  []fields{{"preferred_network": entraHost, "preferred_cache": entraHost, "aliases": []string{entraHost}}},
		})
	})
	c.handleFunc(entraHost, "GET /"+azureTenant+"/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, fields{
			"issuer": authority + "/v2.0", "token_endpoint": authority + "/oauth2/v2.0/token", "authorization_endpoint": authority + "/oauth2/v2.0/authorize",
		})
	})
	c.handleFunc(entraHost, "POST /"+azureTenant+"/oauth2/v2.0/token", func(w http.ResponseWriter, r *http.Request) {
		principal, scopes := r.FormValue("client_id"), strings.Fields(r.FormValue("scope"))
		resource := slices.IndexFunc(scopes, func(scope string) bool { return strings.HasSuffix(scope, "/.default") })
		if r.FormValue("grant_type") != "client_credentials" || resource < 0 || !c.trusts(principal, subjectOf(r.FormValue("client_assertion"), azureAudience)) {
			reply(w, http.StatusUnauthorized, fields{"error": "invalid_client", "error_description": "AADSTS700213: the application does not trust this token"})
			return
		}
		token, lifetime := c.issue(Grant{Principal: principal, Scope: scopes[resource]})
		reply(w, http.StatusOK, fields{"token_type": "Bearer", "access_token": token, "expires_in": int(lifetime.Seconds())})
	})
	c.handleFunc(ACR, "POST /oauth2/exchange", func(w http.ResponseWriter, r *http.Request) {
		principal := c.GrantOf(r.FormValue("access_token")).principalFor(acrScope)
		if principal == "" || r.FormValue("grant_type") != "access_token" || r.FormValue("service") != ACR {
			reply(w, http.StatusUnauthorized, fields{"errors": []fields{{"code": "UNAUTHORIZED"}}})
			return
		}
		token, _ := c.issue(Grant{Principal: principal, Scope: ACR})
		reply(w, http.StatusOK, fields{"refresh_token": token})
	})
}
