package cloudtest

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The hosts of AWS, which has one region here.
const (
	Region     = "eu-west-1"
	ECR        = awsAccount + ".dkr.ecr." + Region + ".amazonaws.com"
	CodeCommit = "git-codecommit." + Region + ".amazonaws.com"
)

const (
	awsAccount  = "111122223333"
	awsAudience = "sts.amazonaws.com"
	awsScope    = "aws"
	rolePrefix  = "arn:aws:iam::" + awsAccount + ":role/"
	stsHost     = "sts." + Region + ".amazonaws.com"
)

func (c *Clouds) serveAWS() {
	c.handleFunc(stsHost, "POST /", func(w http.ResponseWriter, r *http.Request) {
		principal := strings.TrimPrefix(r.FormValue("RoleArn"), rolePrefix)
		if r.FormValue("Action") != "AssumeRoleWithWebIdentity" || !c.trusts(principal, subjectOf(r.FormValue("WebIdentityToken"), awsAudience)) {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, `<ErrorResponse><Error><Type>Sender</Type><Code>AccessDenied</Code><Message>the role does not trust this token</Message></Error></ErrorResponse>`)
			return
		}
		grant := Grant{Principal: principal, Scope: awsScope, secret: rand.Text()}
		token, lifetime := c.issue(grant)
		fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
<AccessKeyId>ASIASTANDIN</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>%s</Expiration>
</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, grant.secret, token, time.Now().Add(lifetime).UTC().Format(time.RFC3339))
	})
	c.handleFunc("api.ecr."+Region+".amazonaws.com", "POST /", func(w http.ResponseWriter, r *http.Request) {
		caller := c.Caller(r)
		if caller.Scope != awsScope || !strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".GetAuthorizationToken") {
			reply(w, http.StatusBadRequest, fields{"__type": "UnrecognizedClientException"})
			return
		}
		token, lifetime := c.issue(Grant{Principal: caller.Principal, Scope: ECR})
		reply(w, http.StatusOK, fields{"authorizationData": []fields{{"authorizationToken": []byte("AWS:" + token), "expiresAt": time.Now().Add(lifetime).Unix()}}})
	})
}

// codeCommitCaller checks the password, which is a Signature Version 4 of the repository's path.
func (c *Clouds) codeCommitCaller(r *http.Request) string {
	username, password, _ := r.BasicAuth()
	_, token, _ := strings.Cut(username, "%")
	stamp, signature, _ := strings.Cut(password, "Z")
	day, _, _ := strings.Cut(stamp, "T")
	grant, scope := c.GrantOf(token), []string{day, Region, "codecommit", "aws4_request"}
	path := strings.TrimSuffix(strings.TrimSuffix(r.URL.Path, "/info/refs"), "/git-upload-pack")
	request := sha256.Sum256([]byte("GIT\n" + path + "\n\nhost:" + CodeCommit + "\n\nhost\n"))
	sum := []byte("AWS4" + grant.secret)
	for _, text := range append(scope, fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", stamp, strings.Join(scope, "/"), request)) {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(text))
		sum = mac.Sum(nil)
	}
	if hex.EncodeToString(sum) != signature {
		return ""
	}
	return grant.principalFor(awsScope)
}

// eksCaller reads a token that is a presigned GetCallerIdentity request.
func (c *Clouds) eksCaller(r *http.Request) string {
	presigned, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(bearer(r), "k8s-aws-v1."))
	request, err := url.Parse(string(presigned))
	if err != nil || request.Host != stsHost {
		return ""
	}
	query := request.Query()
	if query.Get("Action") != "GetCallerIdentity" || !strings.Contains(query.Get("X-Amz-SignedHeaders"), "x-k8s-aws-id") {
		return ""
	}
	return c.GrantOf(query.Get("X-Amz-Security-Token")).principalFor(awsScope)
}
