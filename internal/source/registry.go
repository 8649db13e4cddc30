package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

const maxListPages = 2_000

// A registryRepo is one repository in an OCI registry.
type registryRepo struct {
	ref    registry.Reference // without tag or digest
	access Access
}

// parseRegistryURL reads oci://host/path[:tag][@digest].
func parseRegistryURL(raw string, access Access) (repo registryRepo, tag, digest string, err error) {
	u, err := parseURL(raw, "oci")
	if err != nil {
		return repo, "", "", fmt.Errorf("OCI reference: %w", err)
	}
	name, digest, hasDigest := strings.Cut(strings.Trim(u.Path, "/"), "@")
	name, tag, _ = strings.Cut(name, ":")
	repo = registryRepo{registry.Reference{Registry: u.Host, Repository: name}, access.takeUserinfo(u)}
	switch {
	case repo.ref.Validate() != nil:
		err = fail(permanent, "not a valid OCI reference; write oci://host/path in lower case")
	case hasDigest:
		err = checkDigest(digest)
	}
	if err != nil {
		return repo, "", "", fmt.Errorf("%s: %w", display(u), err)
	}
	return repo, tag, digest, nil
}

func checkDigest(digest string) error {
	if !digestPattern().MatchString(digest) {
		return fail(permanent, "%q is not a digest; write sha256: and 64 hex digits", digest)
	}
	return nil
}

func checkTag(tag string) error {
	if (registry.Reference{Reference: tag}).ValidateReferenceAsTag() != nil {
		return fail(permanent, "%q is not a valid tag", tag)
	}
	return nil
}

func (r registryRepo) String() string { return "oci://" + r.ref.String() }
func (r registryRepo) key() string    { return keyOf(r.String(), r.access) }

// askRegistry runs ask against the repository, with retries.
func askRegistry[T any](ctx context.Context, f *Fetcher, r registryRepo, ask func(context.Context, *remote.Repository) (T, error)) (T, error) {
	var none T
	conn, err := f.connect(ctx, r.access)
	if err != nil {
		return none, err
	}
	if r.access, err = r.access.signInToRegistry(ctx, r.ref.Registry); err != nil {
		return none, err
	}
	credential, err := r.credential(ctx)
	if err != nil {
		return none, err
	}
	if r.access.LocalLogin && credential == auth.EmptyCredential {
		credential, _ = f.registryLogins.find(ctx, r) // loginRequest reports the error if the server then refuses.
	}
	client := &remote.Repository{
		Reference:            r.ref,
		PlainHTTP:            r.access.PlainHTTP,
		TagListMaxPages:      maxListPages,
		ReferrerListMaxPages: maxListPages,
		Client: &auth.Client{
			Client:     newClient(conn),
			Cache:      conn.tokensOf(credential),
			Credential: auth.StaticCredential(r.ref.Host(), credential),
		},
	}
	return retry(ctx, f.patience, func(ctx context.Context) (T, error) {
		result, err := ask(ctx, client)
		if err != nil {
			return none, r.access.excuse(registryFailure(err))
		}
		return result, nil
	})
}

func registryFailure(err error) error {
	response, answered := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case answered:
		return statusFailure(response.StatusCode, nil)
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return statusFailure(http.StatusUnauthorized, nil)
	case errors.Is(err, errdef.ErrNotFound):
		return statusFailure(http.StatusNotFound, nil)
	}
	return foreignFailure(err)
}

func (f *Fetcher) listTags(ctx context.Context, r registryRepo) ([]string, error) {
	return f.tags.do(ctx, r.key(), func(ctx context.Context) ([]string, error) {
		return askRegistry(ctx, f, r, func(ctx context.Context, client *remote.Repository) (tags []string, err error) {
			size := 0
			err = client.Tags(ctx, "", func(page []string) error {
				for _, tag := range page {
					size += len(tag)
				}
				if tags = append(tags, page...); len(tags) > maxVersions || size > MaxDownloadSize {
					return fail(permanent, "there are more tags than the limit of %d; name an exact version", maxVersions)
				}
				return nil
			})
			return tags, err
		})
	})
}

// pullBlob checks the size before, and the digest after.
func pullBlob(ctx context.Context, from content.Fetcher, blob ocispec.Descriptor, limit int64, what string) ([]byte, error) {
	if blob.Size > limit {
		return nil, tooLarge(what, limit)
	}
	if err := checkDigest(blob.Digest.String()); err != nil {
		return nil, err
	}
	body, err := from.Fetch(ctx, blob)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	data, err := readAtMost(body, blob.Size, limit, what)
	if err == nil && digestOf(data) != blob.Digest.String() {
		return nil, damagedInRegistry(what, blob.Digest.String())
	}
	return data, err
}

func damagedInRegistry(what, digest string) error {
	return fail(0, "%s does not have its digest %s; the registry's copy is damaged", what, digest)
}
