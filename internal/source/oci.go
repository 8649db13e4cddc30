package source

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// An OCIRef names an artifact in a registry, with the fields of Flux's OCIRepository.
type OCIRef struct {
	// URL is oci://host/path, without tag or digest.
	URL string
	// Digest beats SemVer, which beats Tag. With none, the tag is "latest".
	Digest, SemVer, Tag string
	// SemVerFilter is a regular expression that the tags must match before SemVer picks one.
	SemVerFilter  string
	LayerSelector LayerSelector
	// Ignore holds rules in gitignore syntax, for a layer that is extracted.
	Ignore string
	// Verify, if set, requires a signature. It is checked against the registry on every call.
	Verify *Cosign
	Access Access
}

// A LayerSelector picks the layer to use, which must be a .tgz.
type LayerSelector struct {
	// MediaType selects the first layer of that type; empty, the very first.
	MediaType string
	// Operation is "extract", the default, or "copy", which keeps the layer as it is.
	Operation string
}

// Validate reports what is wrong with the reference itself, without the network.
func (r OCIRef) Validate() error {
	_, err := r.locate()
	return err
}

// OCI fetches an artifact. It downloads nothing when that manifest is cached.
func (f *Fetcher) OCI(ctx context.Context, ref OCIRef) (*Artifact, error) {
	place, err := ref.locate()
	if err != nil {
		return nil, err
	}
	request := loginRequest[*Artifact]{
		address: ref.URL, access: ref.Access,
		key: func(access Access) string { return place.with(access).requestKey() },
		fetch: func(access Access) (*Artifact, error) {
			artifact, err := place.with(access).fetch(ctx, f)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", place.repo, err)
			}
			return artifact, nil
		},
	}
	pin := Pin{Kind: PinOCI, Address: place.repo.String(), Revision: cmp.Or(ref.Digest, ref.SemVer, ref.Tag), Verified: ref.Verify != nil, Requests: []string{ref.pinKey()}}
	exact := func(revision string) string {
		exact := ref
		exact.Digest = revision[strings.LastIndexByte(revision, '@')+1:]
		return exact.pinKey()
	}
	return f.pinnedTree(ctx, pin, exact, func() (*Artifact, error) { return request.run(ctx, f) })
}

// CachedOCI returns what OCI last gave for a reference that names one version: by a digest, or by
// a tag such as 1.2.3. It never uses the network.
func (f *Fetcher) CachedOCI(ref OCIRef) (*Artifact, bool) {
	p, err := ref.locate()
	if err != nil || !p.exact() {
		return nil, false
	}
	for _, access := range f.cachedAccesses(ref.Access) {
		p := p.with(access)
		last, _ := f.cache.record(p.requestKey())
		if cached, ok := f.recordedTree(p.key(last.Digest)); ok {
			return cached.artifact(last.Revision), true
		}
	}
	return nil, false
}

// ociPlace is a checked OCIRef.
type ociPlace struct {
	OCIRef
	repo   registryRepo
	filter *regexp.Regexp
}

func (r OCIRef) locate() (ociPlace, error) {
	repo, tag, digest, err := parseRegistryURL(r.URL, r.Access)
	if err != nil {
		return ociPlace{}, err
	}
	r.Tag = cmp.Or(r.Tag, "latest")
	p := ociPlace{OCIRef: r, repo: repo}
	switch operation := r.LayerSelector.Operation; {
	case tag != "" || digest != "":
		err = fail(permanent, "the URL may not have a tag or digest; give it as the ref")
	case operation != "" && operation != "extract" && operation != "copy":
		err = fail(permanent, "the layer operation %q is neither extract nor copy", operation)
	case r.Digest != "":
		err = checkDigest(r.Digest)
	case r.SemVer != "":
		if p.filter, err = regexp.Compile(r.SemVerFilter); err != nil {
			err = fail(permanent, "the semver filter: %w", err)
		} else {
			_, err = parseRange(r.SemVer)
		}
	default:
		err = checkTag(r.Tag)
	}
	if err == nil {
		_, err = r.Verify.verifier()
	}
	if err != nil {
		return p, fmt.Errorf("%s: %w", repo, err)
	}
	return p, nil
}

// with takes an access that differs from the place's own at most in LocalLogin.
func (p ociPlace) with(access Access) ociPlace {
	p.Access.LocalLogin, p.repo.access.LocalLogin = access.LocalLogin, access.LocalLogin
	return p
}

func (p ociPlace) key(digest string) string {
	return keyOf("OCI tree", p.repo.key(), digest, p.LayerSelector, p.Ignore)
}

func (p ociPlace) fetch(ctx context.Context, f *Fetcher) (*Artifact, error) {
	if p.Digest != "" && p.Verify == nil {
		if cached, ok := f.recordedTree(p.key(p.Digest)); ok {
			return cached.artifact(p.Digest), nil
		}
	}
	reference, err := p.reference(ctx, f)
	if err != nil {
		return nil, err
	}
	manifest, err := f.resolve(ctx, p.repo, reference)
	if err != nil {
		return nil, err
	}
	if err := f.verifyCosign(ctx, p.repo, manifest, p.Verify); err != nil {
		return nil, err
	}
	revision := manifest.String()
	built, err := f.buildOnce(ctx, p.key(revision), func(ctx context.Context) (builtTree, error) {
		var mediaTypes []string
		if p.LayerSelector.MediaType != "" {
			mediaTypes = append(mediaTypes, p.LayerSelector.MediaType)
		}
		pulled, err := f.pullLayer(ctx, p.repo, manifest, MaxDownloadSize, mediaTypes...)
		if err != nil {
			return builtTree{}, err
		}
		t, err := parseTree(pulled.data)
		if err == nil && p.LayerSelector.Operation != "copy" {
			t, err = treeFromFS(t.fsys, p.Ignore)
		}
		return builtTree{t, record{Annotations: pulled.annotations}}, err
	})
	if err != nil {
		return nil, err
	}
	if p.Digest == "" {
		revision = reference + "@" + revision
	}
	if p.exact() {
		f.cache.putRecord(p.requestKey(), record{Digest: manifest.String(), Revision: revision})
	}
	return built.artifact(revision), nil
}

func (p ociPlace) exact() bool {
	return p.Digest != "" || isExact(strings.ReplaceAll(cmp.Or(p.SemVer, p.Tag), "_", "+"))
}

// requestKey names the record of the manifest that the request last came to, and that passed its verification.
func (p ociPlace) requestKey() string { return keyOf("OCI request", p.OCIRef) }

// reference returns the digest or the tag to use.
func (p ociPlace) reference(ctx context.Context, f *Fetcher) (string, error) {
	if p.Digest != "" || p.SemVer == "" {
		return cmp.Or(p.Digest, p.Tag), nil
	}
	tags, err := f.listTags(ctx, p.repo)
	if err != nil {
		return "", err
	}
	return pickTag(slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return !p.filter.MatchString(tag) }), p.SemVer)
}
