package cluster

import (
	"strings"
	"testing"
)

func TestAStoredKubeconfigGivesOnlyItsIDToken(t *testing.T) {
	const provider = "idp-issuer-url: 'https://127.0.0.1:1', client-id: a, refresh-token: b, idp-certificate-authority: /no/such/file"
	for user, refusal := range map[string]string{
		"auth-provider: {name: oidc, config: {id-token: mine, " + provider + "}}":   "",
		"auth-provider: {name: oidc, config: {" + provider + "}}":                   "needs an id-token",
		"auth-provider: {name: gcp, config: {id-token: mine}}":                      "may not use an exec plugin",
		"auth-provider: {name: oidc, config: {id-token: mine}}, exec: {command: a}": "may not use an exec plugin",
	} {
		config, err := ParseStoredKubeconfig([]byte(`{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}], users: [{name: a, user: {` + user + `}}]}`))
		switch {
		case refusal != "":
			if err == nil || !strings.Contains(err.Error(), refusal) {
				t.Errorf("%s: got %v, want %q", user, err, refusal)
			}
		case err != nil:
			t.Errorf("%s: %v", user, err)
		case config.BearerToken != "mine" || config.AuthProvider != nil:
			t.Errorf("%s: the token is %q, and the provider %v", user, config.BearerToken, config.AuthProvider)
		}
	}
}
