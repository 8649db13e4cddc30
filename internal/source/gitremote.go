package source

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
)

// go-git encodes and decodes the messages here, but does not carry them: its
// transports are set up through globals, read ~/.ssh/config, and cannot bound a download.

// A gitRepo is a repository's address and the way in.
type gitRepo struct {
	site
	// fromHome marks the form user@host:path, whose path starts at the user's home.
	fromHome bool
}

var scpLikeURL = regexp.MustCompile(`^([\w.-]+@[\w.-]+):(/?)([^/-].*)$`)

func parseGitURL(raw string, access Access) (gitRepo, error) {
	var repo gitRepo
	if parts := scpLikeURL.FindStringSubmatch(strings.TrimSpace(raw)); parts != nil {
		raw, repo.fromHome = "ssh://"+parts[1]+"/"+parts[3], parts[2] == ""
	}
	u, err := parseURL(raw, "https", "http", "ssh")
	if err != nil {
		return repo, err
	}
	repo.site = site{url: u, access: access.takeUserinfo(u)}
	return repo, nil
}

func (r gitRepo) key() string { return keyOf(r.url.String(), r.fromHome, r.access) }

// A gitRemote is a repository that has listed its references.
type gitRemote struct {
	refs *packp.AdvRefs
	// exchange sends one upload-pack request and returns the whole response.
	exchange func(ctx context.Context, request []byte) ([]byte, error)
}

type lazyRemote func(context.Context) (*gitRemote, error)

// lazyRemote lists the references on first use. Its uses must not overlap.
func (f *Fetcher) lazyRemote(repo gitRepo) lazyRemote {
	var remote *gitRemote
	return func(ctx context.Context) (_ *gitRemote, err error) {
		if remote == nil {
			remote, err = f.refs.do(ctx, repo.key(), func(ctx context.Context) (*gitRemote, error) {
				if repo.url.Scheme == "ssh" {
					return f.sshRemote(ctx, repo)
				}
				return f.httpRemote(ctx, repo)
			})
		}
		return remote, err
	}
}

func (f *Fetcher) httpRemote(ctx context.Context, repo gitRepo) (_ *gitRemote, err error) {
	if repo.access, err = repo.access.signInToGit(ctx, repo.url); err != nil {
		return nil, err
	}
	call := func(ctx context.Context, home site, method string, address *url.URL, body []byte, what string) ([]byte, *url.URL, error) {
		req, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
		if err != nil {
			return nil, nil, foreignFailure(err)
		}
		req.Header.Set("User-Agent", gitUserAgent)
		req.Header.Set("Accept", "*/*")
		if method == http.MethodPost {
			req.Header.Set("Content-Type", "application/x-git-upload-pack-request")
			req.Header.Set("Accept", "application/x-git-upload-pack-result")
		}
		resp, err := f.send(home, req)
		if err != nil {
			return nil, nil, err
		}
		defer func() { _ = resp.Body.Close() }()
		data, err := readAtMost(resp.Body, resp.ContentLength, MaxDownloadSize, what)
		return data, resp.Request.URL, err
	}

	address := repo.url.JoinPath("info", "refs")
	address.RawQuery = strings.TrimPrefix(address.RawQuery+"&service=git-upload-pack", "&")
	listed, address, err := call(ctx, repo.site, http.MethodGet, address, nil, "the list of references")
	if err != nil {
		return nil, repo.access.excuse(err)
	}
	refs, err := decodeRefs(listed)
	// As in Git, a redirect of the first request moves the repository.
	address = address.JoinPath("..", "..", "git-upload-pack")
	address.RawQuery = ""
	home := repo.site
	if sameServer(repo.url, address) {
		address.RawQuery = repo.url.RawQuery
	} else {
		home.access = home.access.withoutLogin()
		home.url, home.access.ClientCert, home.access.ClientKey = address, nil, nil
	}
	return &gitRemote{refs, func(ctx context.Context, request []byte) ([]byte, error) {
		response, _, err := call(ctx, home, http.MethodPost, address, request, "the Git pack")
		return response, err
	}}, err
}

func decodeRefs(data []byte) (*packp.AdvRefs, error) {
	refs := packp.NewAdvRefs()
	err := refs.Decode(bytes.NewReader(data))
	if said, ok := errors.AsType[*pktline.ErrorLine](err); ok {
		return nil, fail(refused, "the server says: %.300q", said.Text)
	}
	if bytes.Contains(data[:min(len(data), 2048)], []byte("object-format=sha256")) {
		return nil, fail(permanent, "the repository names its objects by SHA-256, which is not supported")
	}
	if err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs) {
		return nil, fail(refused, "the answer is not from a Git server; check that the URL is the one to clone, and the credentials")
	}
	return refs, nil
}

// pack downloads the wanted objects, with depth commits of history each. Depth 0 is all of it.
func (r *gitRemote) pack(ctx context.Context, depth int, wants ...plumbing.Hash) ([]byte, error) {
	offered := r.refs.Capabilities
	req := packp.NewUploadPackRequestFromCapabilities(offered)
	req.Wants = wants
	req.Capabilities.Delete(capability.ThinPack)
	if depth > 0 && offered.Supports(capability.Shallow) {
		req.Depth = packp.DepthCommits(depth)
		_ = req.Capabilities.Set(capability.Shallow)
	}
	var request bytes.Buffer
	if err := errors.Join(req.UploadRequest.Encode(&request), pktline.NewEncoder(&request).EncodeString("done\n")); err != nil {
		return nil, err
	}
	data, err := r.exchange(ctx, request.Bytes())
	if err != nil {
		return nil, err
	}

	response := packp.NewUploadPackResponse(req)
	var body io.Reader = response
	if req.Capabilities.Supports(capability.Sideband64k) || req.Capabilities.Supports(capability.Sideband) {
		body = sideband.NewDemuxer(sideband.Sideband64k, response)
	}
	var pack []byte
	if err = response.Decode(io.NopCloser(bytes.NewReader(data))); err == nil {
		pack, err = io.ReadAll(body)
	}
	if said, ok := errors.AsType[*pktline.ErrorLine](err); ok {
		// A reference may have moved since it was listed, so this is tried again.
		return nil, fail(refused|missing|fleeting, "the server says: %.300q; check that the commit was pushed", said.Text)
	}
	if err != nil {
		return nil, fail(fleeting, "the server did not send a Git pack: %.300s", err)
	}
	return pack, nil
}
