// Package cloudtest has stand-ins for AWS, Azure and Google Cloud, under their real host names, written
// from their published protocols. They check who may be whom, and each token's audience. They do not
// check the signature of a service account's token, nor of a request to an AWS API.
//
// A principal is one name for an IAM role, an Entra application and a Google service account.
package cloudtest

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/keelson-dev/keelson/internal/must"
)

// Own is the principal of a process that names no service account.
const Own = "keelson"

// Clouds is the three stand-ins.
type Clouds struct {
	// CA, in PEM, vouches for every host. The process trusts it already.
	CA []byte

	mu       sync.Mutex
	hosts    map[string]*http.ServeMux
	trusted  map[string]string // The subject that may become each principal.
	grants   map[string]Grant  // By token.
	lifetime time.Duration
	requests []string
}

// Grant is what a token was issued for.
type Grant struct {
	Principal string
	// Scope is "aws" for AWS credentials, "gcp" for Google's tokens, and for Entra's the scope that was
	// asked for, such as https://vault.azure.net/.default.
	Scope string
	// secret is the secret access key that goes with an AWS session token.
	secret string
}

func start(t *testing.T, folder string) *Clouds {
	c := &Clouds{hosts: map[string]*http.ServeMux{}, trusted: map[string]string{}, grants: map[string]Grant{}, lifetime: time.Hour}
	c.listen(t)
	c.serveAWS()
	c.serveAzure()
	c.serveGCP()
	c.Trust(Own, "keelson-system", "keelson")
	own := func(audience string) []byte { return []byte(AccountToken("keelson-system", "keelson", audience)) }
	for name, content := range map[string][]byte{
		"ca.crt": c.CA, "aws.jwt": own(awsAudience), "azure.jwt": own(azureAudience), "gcp.jwt": own(gkePool),
		"gcp.json": externalAccount(filepath.Join(folder, "gcp.jwt")),
	} {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

// Trust lets one service account be a principal, and returns the annotations by which it asks to, at all three clouds.
func (c *Clouds) Trust(principal, namespace, account string) map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trusted[principal] = subject(namespace, account)
	return map[string]string{
		"eks.amazonaws.com/role-arn":        rolePrefix + principal,
		"azure.workload.identity/client-id": principal, "azure.workload.identity/tenant-id": azureTenant,
		"iam.gke.io/gcp-service-account": principal + emailSuffix,
	}
}

// Handle serves a pattern of http.ServeMux on a host, over HTTP/1.1 and HTTP/2. A grpc.Server is such a handler.
func (c *Clouds) Handle(host, pattern string, handler http.Handler) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hosts[host] == nil {
		c.hosts[host] = http.NewServeMux()
	}
	c.hosts[host].Handle(pattern, handler)
}

func (c *Clouds) handleFunc(host, pattern string, handler http.HandlerFunc) {
	c.Handle(host, pattern, handler)
}

func (c *Clouds) route(w http.ResponseWriter, r *http.Request) {
	host := (&url.URL{Host: r.Host}).Hostname()
	c.mu.Lock()
	c.requests = append(c.requests, r.Method+" "+host+r.URL.Path)
	handler := c.hosts[host]
	c.mu.Unlock()
	if handler == nil {
		http.Error(w, "no stand-in serves "+host, http.StatusMisdirectedRequest)
		return
	}
	handler.ServeHTTP(w, r)
}

// Requests returns those of the requests so far, each as "METHOD host/path", that contain a text.
func (c *Clouds) Requests(containing string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.requests), func(request string) bool { return !strings.Contains(request, containing) })
}

// Caller returns the grant of a request's bearer token or AWS session token, or the zero Grant.
func (c *Clouds) Caller(r *http.Request) Grant {
	if token := r.Header.Get("X-Amz-Security-Token"); token != "" {
		return c.GrantOf(token)
	}
	return c.GrantOf(bearer(r))
}

// GrantOf returns the grant of a token that the stand-ins issued, or the zero Grant.
func (c *Clouds) GrantOf(token string) Grant {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.grants[token]
}

// Tokens returns all that are valid.
func (c *Clouds) Tokens() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.grants))
}

// SetLifetime sets how long new tokens say that they last. They really last until Expire, so no test races the clock.
func (c *Clouds) SetLifetime(lifetime time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lifetime = lifetime
}

// Expire ends every token that has been issued.
func (c *Clouds) Expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.grants)
}

// issue returns a new token. It is a JWT for all clouds, though only ACR's has to be.
func (c *Clouds) issue(grant Grant) (token string, lifetime time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	token = encode(jwt.RegisteredClaims{ID: rand.Text(), ExpiresAt: jwt.NewNumericDate(time.Now().Add(c.lifetime))})
	c.grants[token] = grant
	return token, c.lifetime
}

func (c *Clouds) trusts(principal, subject string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return subject != "" && c.trusted[principal] == subject
}

// AccountToken returns what a cluster would issue to a service account, for a test that has no cluster.
func AccountToken(namespace, account string, audiences ...string) string {
	return encode(jwt.RegisteredClaims{Subject: subject(namespace, account), Audience: audiences, ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour))})
}

func subject(namespace, account string) string {
	return "system:serviceaccount:" + namespace + ":" + account
}

func encode(claims jwt.RegisteredClaims) string {
	return must.Get(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte("unchecked")))
}

// subjectOf returns whose a service account's token is, or "" if it has expired or is for another audience.
func subjectOf(token, audience string) string {
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err != nil || jwt.NewValidator(jwt.WithAudience(audience)).Validate(claims) != nil {
		return ""
	}
	return claims.Subject
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// fields is a JSON object that is only ever written.
type fields = map[string]any

func reply(w http.ResponseWriter, status int, body fields) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
