package cloudtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/keelson-dev/keelson/internal/must"
)

// ArtifactRegistry is the host of Google's registry.
const ArtifactRegistry = "europe-docker.pkg.dev"

const (
	gcpProject  = "standin"
	gcpLocation = "europe-west1"
	gcpScope    = "gcp"
	emailSuffix = "@" + gcpProject + ".iam.gserviceaccount.com"
	gkePool     = gcpProject + ".svc.id.goog"
	gkeAudience = "identitynamespace:" + gkePool + ":https://container.googleapis.com/v1/projects/" + gcpProject + "/locations/" + gcpLocation + "/clusters/home"
)

func (c *Clouds) serveGCP() {
	// GCE_METADATA_HOST leads here. The answers name the cluster, and give no credentials.
	for path, value := range map[string]string{
		"project/project-id": gcpProject, "instance/attributes/cluster-location": gcpLocation, "instance/attributes/cluster-name": "home",
	} {
		c.handleFunc("127.0.0.1", "GET /computeMetadata/v1/"+path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, value) })
	}
	c.handleFunc("sts.googleapis.com", "POST /v1/token", func(w http.ResponseWriter, r *http.Request) {
		account := subjectOf(r.FormValue("subject_token"), gkePool)
		if account == "" || r.FormValue("audience") != gkeAudience || r.FormValue("grant_type") != "urn:ietf:params:oauth:grant-type:token-exchange" {
			reply(w, http.StatusBadRequest, fields{"error": "invalid_grant"})
			return
		}
		token, lifetime := c.issue(Grant{Principal: account, Scope: gcpScope})
		reply(w, http.StatusOK, fields{
			"access_token": token, "token_type": "Bearer", "issued_token_type": "urn:ietf:params:oauth:token-type:access_token", "expires_in": int(lifetime.Seconds()),
		})
	})
	c.handleFunc("iamcredentials.googleapis.com", "POST /v1/projects/-/serviceAccounts/{call}", func(w http.ResponseWriter, r *http.Request) {
		principal := strings.TrimSuffix(r.PathValue("call"), emailSuffix+":generateAccessToken")
		if !c.trusts(principal, c.Caller(r).principalFor(gcpScope)) {
			reply(w, http.StatusForbidden, fields{"error": fields{"code": http.StatusForbidden, "status": "PERMISSION_DENIED", "message": "the service account does not trust this token"}})
			return
		}
		token, lifetime := c.issue(Grant{Principal: principal, Scope: gcpScope})
		reply(w, http.StatusOK, fields{"accessToken": token, "expireTime": time.Now().Add(lifetime).UTC().Format(time.RFC3339)})
	})
}

// externalAccount returns application default credentials by which a token in a file becomes Own.
func externalAccount(tokenFile string) []byte {
	return must.Get(json.Marshal(fields{
		"type": "external_account", "audience": gkeAudience, "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
		"token_url": "https://sts.googleapis.com/v1/token", "credential_source": fields{"file": tokenFile},
		"service_account_impersonation_url": "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/" + Own + emailSuffix + ":generateAccessToken",
	}))
}
