package sopstest

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
)

// The hosts at which a KMS must be served for its keys.
const (
	AWSHost   = "kms.eu-west-1.amazonaws.com"
	AzureHost = "test.vault.azure.net"
	GCPHost   = "cloudkms.googleapis.com"
)

// KMS stands in for AWS KMS, Azure Key Vault and GCP KMS, by their published protocols for decrypting. It checks no signature.
type KMS struct {
	// Down makes it answer with status 500.
	Down atomic.Bool
	// Decrypted counts the data keys that it has given.
	Decrypted atomic.Int64

	t      testing.TB
	allows func(key, credential string) bool
	aead   cipher.AEAD
}

// NewKMS returns a service that asks allows whether a credential may use the key of that name. A credential is a
// bearer token, an AWS session token, or else the ID of an AWS access key.
func NewKMS(t testing.TB, allows func(key, credential string) bool) *KMS {
	block := must.Get(aes.NewCipher([]byte(rand.Text())[:16]))
	return &KMS{t: t, allows: allows, aead: must.Get(cipher.NewGCMWithRandomNonce(block))}
}

// AWSKey returns the key of that name in AWS KMS.
func (s *KMS) AWSKey(name string) *Key {
	arn := "arn:aws:kms:eu-west-1:111122223333:key/" + name
	return s.key("kms", arn, base64.StdEncoding, map[string]string{"arn": arn})
}

// AzureKey returns the key of that name in Azure Key Vault.
func (s *KMS) AzureKey(name string) *Key {
	const vault = "https://" + AzureHost
	return s.key("azure_kv", vault+"/keys/"+name+"/1", base64.RawURLEncoding, map[string]string{"vault_url": vault, "name": name, "version": "1"})
}

// GCPKey returns the key of that name in GCP KMS.
func (s *KMS) GCPKey(name string) *Key {
	id := "projects/test/locations/global/keyRings/sops/cryptoKeys/" + name
	return s.key("gcp_kms", id, base64.StdEncoding, map[string]string{"resource_id": id})
}

func (s *KMS) key(kind, id string, encoding *base64.Encoding, fields map[string]string) *Key {
	return &Key{Recipient: id, t: s.t, kind: kind, entry: func(dataKey []byte) map[string]string {
		entry := map[string]string{"created_at": modified, "enc": encoding.EncodeToString(s.aead.Seal(nil, nil, dataKey, []byte(id)))}
		maps.Copy(entry, fields)
		return entry
	}}
}

func (s *KMS) open(id, name, credential string, ciphertext []byte) (dataKey []byte, status int) {
	dataKey, err := s.aead.Open(nil, nil, ciphertext, []byte(id))
	switch {
	case s.Down.Load():
		return nil, http.StatusInternalServerError
	case !s.allows(name, credential):
		return nil, http.StatusForbidden
	case err != nil:
		return nil, http.StatusBadRequest
	}
	s.Decrypted.Add(1)
	return dataKey, http.StatusOK
}

// ServeHTTP implements http.Handler.
func (s *KMS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		KeyID, Alg, Value          string
		CiphertextBlob, Ciphertext []byte
	}
	_ = json.NewDecoder(r.Body).Decode(&body) // Then nothing opens.
	bearer, hasBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	answer := func(status int, success, failure string) {
		w.Header().Set("Content-Type", "application/json")
		if w.WriteHeader(status); status == http.StatusOK {
			fmt.Fprint(w, success)
		} else {
			fmt.Fprint(w, failure)
		}
	}
	switch {
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case r.Header.Get("X-Amz-Target") == "TrentService.Decrypt":
		_, scope, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		accessKey, _, _ := strings.Cut(scope, "/")
		dataKey, status := s.open(body.KeyID, path.Base(body.KeyID), cmp.Or(r.Header.Get("X-Amz-Security-Token"), accessKey), body.CiphertextBlob)
		kind := map[int]string{http.StatusBadRequest: "InvalidCiphertext", http.StatusForbidden: "AccessDenied", http.StatusInternalServerError: "KMSInternal"}[status]
		w.Header().Set("X-Amzn-Requestid", rand.Text())
		answer(status, fmt.Sprintf(`{"KeyId": %q, "Plaintext": %q}`, body.KeyID, base64.StdEncoding.EncodeToString(dataKey)),
			fmt.Sprintf(`{"__type": "%sException", "message": %q}`, kind, http.StatusText(status)))
	case strings.HasSuffix(r.URL.Path, ":decrypt"):
		id := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/v1/"), ":decrypt")
		dataKey, status := s.open(id, path.Base(id), bearer, body.Ciphertext)
		answer(status, fmt.Sprintf(`{"plaintext": %q}`, base64.StdEncoding.EncodeToString(dataKey)),
			fmt.Sprintf(`{"error": {"code": %d, "message": %q}}`, status, http.StatusText(status)))
	case !hasBearer:
		w.Header().Set("WWW-Authenticate", `Bearer authorization="https://login.microsoftonline.com/tenant", resource="https://vault.azure.net"`)
		w.WriteHeader(http.StatusUnauthorized)
	case path.Base(r.URL.Path) == "decrypt" && body.Alg == "RSA-OAEP-256":
		id := "https://" + r.Host + path.Dir(r.URL.Path)
		ciphertext, _ := base64.RawURLEncoding.DecodeString(body.Value)
		dataKey, status := s.open(id, path.Base(path.Dir(id)), bearer, ciphertext)
		w.Header().Set("Retry-After-Ms", "1")
		answer(status, fmt.Sprintf(`{"kid": %q, "value": %q}`, id, base64.RawURLEncoding.EncodeToString(dataKey)),
			fmt.Sprintf(`{"error": {"code": %q}}`, strings.ReplaceAll(http.StatusText(status), " ", "")))
	default:
		http.NotFound(w, r)
	}
}
