package sops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/getsops/sops/v3/azkv"
	"github.com/getsops/sops/v3/gcpkms"
	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/keys"
	"github.com/getsops/sops/v3/kms"
	"golang.org/x/oauth2"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/keelson-dev/keelson/internal/cloud"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// ErrService is wrapped, beside ErrNoKey, when a key service has failed or refused. Nothing in the cluster
// tells when that ends, so it calls for a retry.
var ErrService = errors.New("a key service gave no key")

const (
	// serviceTimeout bounds the login and the request for one data key.
	serviceTimeout = 30 * time.Second
	// keyLifetime is how long a right that a key service has withdrawn may still have effect.
	keyLifetime = time.Hour
	keptKeys    = 10_000
)

// dataKeys keeps what key services gave, each for the Access that asked.
var dataKeys = sync.OnceValue(func() *cache.LRUExpireCache { return cache.NewLRUExpireCache(keptKeys) })

// Credentials are the logins of a decryption Secret. Each goes before the Identity, for its own service.
type Credentials struct{ AWS, Azure, GCP, Vault []byte }

// CredentialsOf reads the logins of a Secret by Flux's names for them.
func CredentialsOf(data map[string][]byte) Credentials {
	return Credentials{AWS: data[awsEntry], Azure: data[azureEntry], GCP: data[gcpEntry], Vault: data[vaultEntry]}
}

// Access says how key services may be asked. Its JSON is who asks, for whom alone a data key is kept.
type Access struct {
	Credentials Credentials
	Identity    cloud.Identity
	// Confined withholds what belongs to the process or its node: its Vault token, and managed identities.
	Confined bool
	// VaultLogins has the login path of each Vault that may be shown a service account's token.
	VaultLogins map[string]string `json:"-"`
	// These say why the Identity or the VaultLogins could not be read. The error for a document that needs them wraps that.
	NoIdentity, NoVaultLogins error `json:"-"`
}

// Services asks key services for the data keys of one build.
type Services struct {
	Access
	ctx   context.Context
	cache *cache.LRUExpireCache
	// failed marks the master keys whose service has failed. They are tried last.
	failed map[string]bool
	// outage is set once a document has stayed closed for that reason. The build is lost, so nobody is asked again.
	outage error

	azure       azcore.TokenCredential
	gcp         oauth2.TokenSource
	vaultTokens map[string]string
}

// NewServices returns the key services, for as long as ctx lasts.
func NewServices(ctx context.Context, access Access) *Services {
	return &Services{Access: access, ctx: ctx, cache: dataKeys(), failed: map[string]bool{}, vaultTokens: map[string]string{}}
}

// checkIdentity refuses a service for which there is neither a login nor an identity.
func (s *Services) checkIdentity(login []byte) error {
	if login != nil {
		return nil
	}
	return s.NoIdentity
}

// request is the search for one document's data key.
type request struct {
	*Services
	asked    []keys.MasterKey
	problems []string
	// retry is set if a service has failed, and unread if one could not be asked for lack of a part of the Access.
	retry  bool
	unread error
}

func (r *request) cacheKey(key keys.MasterKey) string {
	return object.Digest(r.Access, r.NoIdentity == nil, key.TypeToIdentifier(), key.ToString(), key.EncryptedDataKey())
}

func (r *request) cached(key keys.MasterKey) []byte {
	found, _ := r.cache.Get(r.cacheKey(key))
	share, _ := found.([]byte)
	return share
}

func (r *request) askHealthy(key keys.MasterKey) []byte {
	if r.failed[key.ToString()] {
		return nil
	}
	return r.ask(key)
}

func (r *request) askFailed(key keys.MasterKey) []byte {
	if slices.Contains(r.asked, key) {
		return nil
	}
	return r.ask(key)
}

func (r *request) ask(key keys.MasterKey) []byte {
	const mostAsked = 20 // A file's author chooses how many keys it has, and each may take until the timeout.
	if !inService(key) || r.outage != nil || len(r.asked) == mostAsked {
		return nil
	}
	r.asked = append(r.asked, key)
	service, share, err := r.decrypt(key)
	switch {
	case err == nil:
		r.cache.Add(r.cacheKey(key), share, keyLifetime)
		return share
	case errors.Is(err, r.NoIdentity) || errors.Is(err, r.NoVaultLogins):
		r.unread = err
	default:
		r.failed[key.ToString()], r.retry = true, r.retry || !fault.IsStall(err)
		r.problems = append(r.problems, service+": "+summary(err))
	}
	return nil
}

// decrypt returns a stall for what only a change of the file, the Secret or the flags can mend.
func (s *Services) decrypt(key keys.MasterKey) (service string, share []byte, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, serviceTimeout)
	defer cancel()
	switch key := key.(type) {
	case *kms.MasterKey:
		share, err = s.askAWS(ctx, *key)
		return "AWS KMS", share, err
	case *azkv.MasterKey:
		share, err = s.askAzure(ctx, *key)
		return "Azure Key Vault", share, err
	case *gcpkms.MasterKey:
		share, err = s.askGCP(ctx, *key)
		return "GCP KMS", share, err
	case *hcvault.MasterKey:
		share, err = s.askVault(ctx, *key)
		return "Vault", share, err
	}
	return key.TypeToIdentifier(), nil, fault.Stallf("this key service is not supported; add another key with sops updatekeys")
}

// explain adds to the error for a document what the services said.
func (r *request) explain(noKey error) error {
	said := strings.Join(slices.Compact(r.problems), "; ")
	if r.retry {
		r.outage = fmt.Errorf("%w: %s", ErrService, said)
	}
	if r.outage != nil {
		return fmt.Errorf("%w, and %w", noKey, r.outage)
	} else if r.unread != nil {
		return fmt.Errorf("%w; %w", noKey, r.unread)
	}
	return fault.Stallf("%w; %s", noKey, said)
}

// summary is a client's error in one short line, without the request's ID, which would change the status with each retry.
func summary(err error) string {
	type awsError interface {
		error
		ErrorCode() string
		ErrorMessage() string
	}
	text := err.Error()
	if strings.HasPrefix(text, "failed to decrypt sops data key") { // The sops module adds only what the message has already.
		text = cmp.Or(errors.Unwrap(err), err).Error()
	}
	// Azure's chain of credentials keeps only the text of Entra's answer.
	if _, refusal, ok := strings.Cut(text, "AADSTS"); ok {
		refusal, _, _ = strings.Cut(refusal, "Trace ID")
		refusal, _, _ = strings.Cut(refusal, `"`)
		text = "AADSTS" + strings.TrimSuffix(refusal, `\r\n`)
	} else if answer, ok := errors.AsType[awsError](err); ok {
		text = answer.ErrorCode() + ": " + answer.ErrorMessage()
	} else if answer, ok := errors.AsType[*azcore.ResponseError](err); ok {
		text = fmt.Sprintf("status %d %s", answer.StatusCode, answer.ErrorCode)
	} else if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		text = fmt.Sprintf("the login got status %d %s", answer.Response.StatusCode, answer.ErrorCode)
	} else if errors.Is(err, context.DeadlineExceeded) {
		text = "no answer within " + serviceTimeout.String()
	}
	return fmt.Sprintf("%.400s", strings.Join(strings.Fields(text), " "))
}
