// Package cloud gets short-lived credentials from AWS, Azure and Google Cloud, through Flux's auth library.
// Nothing is asked until credentials are used. They are then kept in memory, and renewed before they expire.
package cloud

import (
	"context"
	"maps"
	"os"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/auth/aws"
	"github.com/fluxcd/pkg/auth/azure"
	"github.com/fluxcd/pkg/auth/gcp"
	"github.com/fluxcd/pkg/cache"
	"golang.org/x/oauth2"
	"k8s.io/utils/lru"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// Identity is who Keelson is to a cloud. The zero value is the process's own, which the clouds' libraries
// find in its environment. It holds no credential, so its digest outlasts their renewal.
type Identity struct {
	// Namespace and Name, if set, are those of a service account whose tokens the cloud trusts.
	Namespace, Name string
	// Annotations are the account's, as Annotations returns them.
	Annotations map[string]string
	// Issuer is the account's cluster. Server, its address, tells accounts of one name in two clusters apart.
	Issuer cluster.TokenIssuer `json:"-"`
	Server string
}

// Annotations returns those of a service account's annotations that bind it to a cloud's identity.
func Annotations(all map[string]string) map[string]string {
	binding := maps.Clone(all)
	maps.DeleteFunc(binding, func(key, _ string) bool {
		switch prefix, _, _ := strings.Cut(key, "/"); prefix {
		case "eks.amazonaws.com", "azure.workload.identity", "iam.gke.io", "gcp.auth.fluxcd.io":
			return false
		}
		return true
	})
	if len(binding) == 0 {
		return nil
	}
	return binding
}

// String names the identity in a message.
func (id Identity) String() string {
	if id.Name == "" {
		return "Keelson's own identity"
	}
	return "ServiceAccount " + id.Namespace + "/" + id.Name
}

// AWS returns credentials for an AWS client, from the STS of a region. They are asked for under ctx.
func (id Identity) AWS(ctx context.Context, region string) awssdk.CredentialsProvider {
	return aws.NewCredentialsProvider(ctx, append(id.options(aws.ProviderName, region), auth.WithSTSRegion(region))...)
}

// Azure returns credentials for an Azure client. They are asked for under ctx.
func (id Identity) Azure(ctx context.Context) azcore.TokenCredential {
	return azure.NewTokenCredential(ctx, id.options(azure.ProviderName)...)
}

// GCP returns credentials for a Google Cloud client. They are asked for under ctx.
func (id Identity) GCP(ctx context.Context) oauth2.TokenSource {
	return gcp.NewTokenSource(ctx, id.options(gcp.ProviderName)...)
}

// options tells the library who asks. purpose is anything that says for what.
func (id Identity) options(purpose ...any) []auth.Option {
	options := []auth.Option{
		auth.WithClient(objects{identity: id}), auth.WithServiceAccountNamespace(id.Namespace), auth.WithServiceAccountName(id.Name),
		auth.WithCache(*tokensOf(object.Digest(id, purpose)), cache.InvolvedObject{}),
	}
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" { // Outside a pod, the own identity may be that of `az login`.
		options = append(options, auth.WithAllowShellOut())
	}
	return options
}

const (
	purposesKept     = 4096
	tokensPerPurpose = 8
)

var tokenCaches = sync.OnceValue(func() *lru.Cache {
	auth.EnableObjectLevelWorkloadIdentity()
	return lru.New(purposesKept)
})

// tokensOf returns the tokens of one identity for one purpose. The library holds a cache's lock while
// it asks the cloud, so with a single cache one server that hangs would stop everybody.
func tokensOf(key string) *cache.TokenCache {
	if known, ok := tokenCaches().Get(key); ok {
		return known.(*cache.TokenCache)
	}
	tokens, _ := cache.NewTokenCache(tokensPerPurpose) // Only its options can fail.
	tokenCaches().Add(key, tokens)
	return tokens
}
