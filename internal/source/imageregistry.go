package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// An ImageRegistry is a registry that images are streamed from or to, with the logins of helm and docker.
type ImageRegistry struct {
	host      string
	plainHTTP bool
	// An upload has no watchdog, since the server is silent for as long as it lasts.
	download, upload *auth.Client
	patience         patience
}

// ImageRegistry connects to a host. As with docker and containerd, one on the loopback may do without TLS.
func (f *Fetcher) ImageRegistry(ctx context.Context, host string, access Access) (*ImageRegistry, error) {
	repo := registryRepo{ref: registry.Reference{Registry: host}, access: access}
	if repo.ref.ValidateRegistry() != nil {
		return nil, fail(permanent, "%q is not a registry's host", host)
	}
	conn, err := f.connect(ctx, access)
	if err != nil {
		return nil, err
	}
	credential := auth.EmptyCredential
	if f.usesLocalLogins() {
		credential, _ = f.registryLogins.find(ctx, repo) // The image may be public.
	}
	client := func(transport http.RoundTripper) *auth.Client {
		return &auth.Client{Client: newClient(transport), Cache: conn.tokensOf(credential), Credential: auth.StaticCredential(repo.ref.Host(), credential)}
	}
	r := &ImageRegistry{host: host, plainHTTP: access.PlainHTTP, download: client(conn), upload: client(conn.anonymous), patience: f.patience}
	r.patience.total = maxTransfer
	if !r.plainHTTP && IsLoopback(host) {
		err := (&remote.Registry{RepositoryOptions: remote.RepositoryOptions{Reference: repo.ref, Client: r.download}}).Ping(ctx)
		r.plainHTTP = errors.Is(err, errNoTLS)
	}
	return r, nil
}

// Download runs an exchange with one of the registry's repositories, with retries.
func (r *ImageRegistry) Download(ctx context.Context, repository string, exchange func(context.Context, *remote.Repository) error) error {
	return r.run(ctx, r.download, repository, exchange)
}

// Upload is Download for an exchange that sends much.
func (r *ImageRegistry) Upload(ctx context.Context, repository string, exchange func(context.Context, *remote.Repository) error) error {
	return r.run(ctx, r.upload, repository, exchange)
}

func (r *ImageRegistry) run(ctx context.Context, client *auth.Client, repository string, exchange func(context.Context, *remote.Repository) error) error {
	repo := &remote.Repository{Reference: registry.Reference{Registry: r.host, Repository: repository}, PlainHTTP: r.plainHTTP, Client: client}
	_, err := retry(ctx, r.patience, func(ctx context.Context) (none struct{}, _ error) {
		err := exchange(ctx, repo)
		if err == nil {
			return none, nil
		}
		if _, unanswered := errors.AsType[*url.Error](err); unanswered && client == r.upload {
			return none, networkFailure(ctx, withoutURL(err))
		}
		return none, registryFailure(err)
	})
	if IsDenied(err) {
		return fmt.Errorf("%w; %s", err, loginAdvice("oci://"+r.host, false, nil))
	}
	return err
}

// maxTransfer is allowed for one layer, which may take gigabytes.
const maxTransfer = 12 * time.Hour
