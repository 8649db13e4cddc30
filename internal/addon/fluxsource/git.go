package fluxsource

import (
	"cmp"
	"context"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

func init() { builders[sourcev1.GitRepositoryKind] = treeBuilder((*build).git) }

func (b *build) git(ctx context.Context) (treeRequest, error) {
	var repository sourcev1.GitRepository
	if err := b.object.Decode(&repository); err != nil {
		return treeRequest{}, fault.Stall(err)
	}
	spec, at := repository.Spec, ptr.Deref(repository.Spec.Reference, sourcev1.GitRepositoryRef{})
	ref := source.GitRef{
		URL: spec.URL, Commit: at.Commit, Name: at.Name, SemVer: at.SemVer, Tag: at.Tag, Branch: at.Branch,
		RecurseSubmodules: spec.RecurseSubmodules, SparseCheckout: spec.SparseCheckout, Ignore: ptr.Deref(spec.Ignore, ""),
	}
	var keysErr error
	if verify := spec.Verification; verify != nil {
		ref.Verify, keysErr = b.GitSigners(ctx, verify)
	}
	request := treeRequest{origin: object.Digest(ref, len(spec.Include))}
	includes, err := flux.ReadIncludes(ctx, b.Env, b.object)
	if err != nil {
		return treeRequest{}, err // The last files go too, since the included ones may have lost their trust.
	}
	ref.Include, b.included = includes, nil
	for i, include := range includes {
		request.origin = object.Digest(request.origin, spec.Include[i])
		b.included = append(b.included, &fluxmeta.Artifact{Revision: include.Files.Revision, Digest: include.Files.Digest})
	}
	app, accessErr := b.gitAccess(ctx, spec, &ref.Access)
	if err := cmp.Or(fault.AtField(keysErr, "spec", "verify"), accessErr); err != nil {
		return request, err
	}
	request.means = object.Digest(ref.Access, app, b.included)
	request.fetch = func(ctx context.Context, revision string) (_ *source.Artifact, err error) {
		ref := ref
		if revision != "" {
			ref.Commit, ref.Branch = revision[strings.LastIndexAny(revision, ":/")+1:], ""
		}
		if app != nil {
			if ref.Access, err = b.fetcher.AsGitHubApp(ctx, *app, ref.Access); err != nil {
				return nil, err
			}
		}
		artifact, err := b.fetcher.Git(ctx, ref)
		if err == nil && len(includes) > 0 {
			artifact.Metadata = map[string]string{flux.MetadataIncludes: "true"}
		}
		return artifact, err
	}
	return request, invalid(ref.Validate())
}

// gitAccess fills in access, and returns the GitHub App that signs in, if there is one.
func (b *build) gitAccess(ctx context.Context, spec sourcev1.GitRepositorySpec, access *source.Access) (_ *source.GitHubApp, err error) {
	*access, err = b.Access(ctx, spec.SecretRef, nil, spec.ProxySecretRef)
	if err == nil && access.Unread != "" && !strings.HasPrefix(spec.URL, "http") {
		_, err = b.Secret(ctx, spec.SecretRef) // SSH has no anonymous access, so this is a wait after all.
	}
	app, appErr := b.gitHubApp(ctx, spec, access)
	login, loginErr := b.gitLogin(ctx, spec)
	access.Login = login
	return app, cmp.Or(fault.AtField(cmp.Or(err, appErr), "spec", "secretRef"), loginErr)
}

// invalid marks what is wrong with a reference itself.
func invalid(err error) error {
	return fault.AtField(fault.WithReason(sourcev1.URLInvalidReason, fault.Stall(err)), "spec")
}

// gitLogin is nil unless the provider is a cloud.
func (b *build) gitLogin(ctx context.Context, spec sourcev1.GitRepositorySpec) (source.Login, error) {
	switch {
	case !flux.IsCloud(spec.Provider):
		if spec.ServiceAccountName != "" {
			b.Warn("has no effect without provider aws or azure", "serviceAccountName")
		}
		return nil, nil
	case !strings.HasPrefix(spec.URL, "https://"):
		return nil, fault.AtField(fault.WithReason(sourcev1.InvalidProviderConfigurationReason, fault.Stallf("provider %s needs a URL that begins with https://", spec.Provider)), "spec", "url")
	}
	return b.Login(ctx, b.lockdown, spec.Provider, spec.ServiceAccountName)
}

func (b *build) gitHubApp(ctx context.Context, spec sourcev1.GitRepositorySpec, access *source.Access) (*source.GitHubApp, error) {
	if spec.Provider != sourcev1.GitProviderGitHub {
		return nil, nil
	}
	if spec.SecretRef == nil {
		return nil, fault.WithReason(sourcev1.InvalidProviderConfigurationReason, fault.Stallf("provider github needs a secretRef with the app's keys"))
	}
	if b.SkipsLogin(ctx, object.Secret.Kind, spec.SecretRef.Name, access) {
		return nil, nil
	}
	data, err := b.Secret(ctx, spec.SecretRef)
	text := func(key string) string { return strings.TrimSpace(string(data[key])) }
	return &source.GitHubApp{
		ID: text("githubAppID"), InstallationID: text("githubAppInstallationID"), Owner: text("githubAppInstallationOwner"),
		PrivateKey: data["githubAppPrivateKey"], BaseURL: text("githubAppBaseURL"),
	}, err
}
