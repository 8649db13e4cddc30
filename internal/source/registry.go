package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

const (
	maxManifestSize = 4 << 20
	maxListPages    = 2_000
)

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
	if !digestPattern.MatchString(digest) {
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

// credential prefers a login given directly to the Docker config's.
func (r registryRepo) credential(ctx context.Context) (auth.Credential, error) {
	a := r.access
	given := auth.Credential{Username: a.Username, Password: a.Password, AccessToken: strings.TrimSpace(a.BearerToken)}
	if given != auth.EmptyCredential || len(a.DockerConfig) == 0 {
		return given, nil
	}
	store, err := credentials.NewMemoryStoreFromDockerConfig(withoutBOM(a.DockerConfig))
	if err != nil { // Its text can quote the config.
		return given, fail(permanent, `the Docker config is malformed; it must be JSON with "auths", and each "auth" base64 of user:password`)
	}
	hosts := []string{r.ref.Registry}
	if r.ref.Host() == "registry-1.docker.io" || r.ref.Host() == "index.docker.io" {
		hosts = append(hosts, "index.docker.io", "docker.io", "registry-1.docker.io")
	}
	for _, host := range hosts {
		if found, err := store.Get(ctx, host); err == nil && found != auth.EmptyCredential {
			return found, nil
		}
	}
	return given, nil
}

// askRegistry runs ask against the repository, with retries.
func askRegistry[T any](ctx context.Context, f *Fetcher, r registryRepo, ask func(context.Context, *remote.Repository) (T, error)) (T, error) {
	var none T
	conn, err := f.connect(ctx, r.access)
	if err != nil {
		return none, err
	}
	credential, err := r.credential(ctx)
	if err != nil {
		return none, err
	}
	client := &remote.Repository{
		Reference:            r.ref,
		PlainHTTP:            r.access.PlainHTTP,
		TagListMaxPages:      maxListPages,
		ReferrerListMaxPages: maxListPages,
		Client: &auth.Client{
			Client:     &http.Client{Transport: conn},
			Cache:      conn.tokens,
			Credential: auth.StaticCredential(r.ref.Host(), credential),
		},
	}
	return retry(ctx, f.patience, func(ctx context.Context) (T, error) {
		result, err := ask(ctx, client)
		if err != nil {
			return none, registryFailure(err)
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

// resolve finds the manifest of a tag or digest. It is a HEAD request, which registries do not count as a pull.
func (f *Fetcher) resolve(ctx context.Context, r registryRepo, reference string) (ocispec.Descriptor, error) {
	manifest, err := askRegistry(ctx, f, r, func(ctx context.Context, client *remote.Repository) (ocispec.Descriptor, error) {
		return client.Resolve(ctx, reference)
	})
	if err != nil {
		return manifest, fmt.Errorf("%s: %w", reference, err)
	}
	return manifest, nil
}

// A layer is one layer's bytes, with the annotations of its manifest.
type layer struct {
	data        []byte
	annotations map[string]string
}

// pullLayer downloads the first layer with one of the media types, or the very first if none is given.
func (f *Fetcher) pullLayer(ctx context.Context, r registryRepo, at ocispec.Descriptor, limit int64, mediaTypes ...string) (layer, error) {
	return askRegistry(ctx, f, r, func(ctx context.Context, client *remote.Repository) (layer, error) {
		manifest, err := pullManifest(ctx, client, at)
		if err != nil {
			return layer{}, err
		}
		var present []string
		for _, candidate := range manifest.Layers {
			if len(mediaTypes) == 0 || slices.Contains(mediaTypes, candidate.MediaType) {
				data, err := pullBlob(ctx, client, candidate, limit, "the layer")
				return layer{data, manifest.Annotations}, err
			}
			present = append(present, candidate.MediaType)
		}
		if len(present) == 0 {
			return layer{}, fail(permanent, "the manifest has no layers; name one artifact, not an image index")
		}
		return layer{}, fail(permanent, "no layer has the media type %s; the manifest has %.300s", mediaTypes[0], strings.Join(present, ", "))
	})
}

func pullManifest(ctx context.Context, client *remote.Repository, at ocispec.Descriptor) (manifest ocispec.Manifest, err error) {
	data, err := pullBlob(ctx, client.Manifests(), at, maxManifestSize, "the manifest")
	if err != nil {
		return manifest, err
	}
	if err := json.Unmarshal(data, &manifest); err != nil {
		return manifest, fail(permanent, "the manifest is malformed: %w", err)
	}
	return manifest, nil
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
		return nil, fail(0, "%s does not have its digest %s; the registry's copy is damaged", what, blob.Digest)
	}
	return data, err
}
