package source

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
)

const (
	userAgent = "keelson"
	// gitUserAgent starts as Git's does, since some hosts serve only web pages to other clients.
	gitUserAgent = "git/2.0 (keelson)"
)

// A connection is the pool of sockets and the registry tokens of one Access.
// As a RoundTripper it ends stalled exchanges and explains failures. An
// overloaded server counts as one, so that every protocol is retried alike.
type connection struct {
	pool *http.Transport
	// anonymous shows no client certificate.
	anonymous *http.Transport
	tokens    sync.Map // auth.Cache by auth.Credential, since one host can have several logins
	stall     time.Duration
	activity  *activity
}

func (f *Fetcher) connect(ctx context.Context, access Access) (*connection, error) {
	return f.connections.do(ctx, keyOf(access), func(context.Context) (*connection, error) {
		config, err := access.tlsConfig()
		if err != nil {
			return nil, err
		}
		pool := &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			TLSClientConfig:     config,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: 8,
			IdleConnTimeout:     keepInMemory,
			// A handshake outlives the request that began it, so it needs its own end.
			TLSHandshakeTimeout: 2 * f.patience.stall,
		}
		proxy, err := access.proxyURL()
		if err != nil {
			return nil, err
		} else if proxy != nil {
			pool.Proxy = http.ProxyURL(proxy)
		}
		anonymous := pool.Clone()
		anonymous.TLSClientConfig.Certificates = nil
		return &connection{pool: pool, anonymous: anonymous, stall: f.patience.stall, activity: &f.activity}, nil
	})
}

func (c *connection) tokensOf(credential auth.Credential) auth.Cache {
	tokens, _ := c.tokens.LoadOrStore(credential, auth.NewCache())
	return tokens.(auth.Cache)
}

func (c *connection) RoundTrip(req *http.Request) (*http.Response, error) {
	dog := newWatchdog(req.Context(), c.stall)
	req = req.Clone(dog.ctx)
	req.Header.Set("User-Agent", cmp.Or(req.UserAgent(), userAgent))
	req.Header.Del("Referer") // On a redirect it would carry the first URL's query.
	pool := c.pool
	if redirectedAway(req) {
		pool = c.anonymous
		if err := dropLogin(req); err != nil {
			dog.stop()
			return nil, err
		}
	}
	resp, err := pool.RoundTrip(req)
	if err != nil {
		defer dog.stop()
		return nil, networkFailure(dog.ctx, err)
	}
	resp.Body = watchedBody{resp.Body, dog}
	if isOverloaded(resp.StatusCode) {
		_ = resp.Body.Close()
		return nil, statusFailure(resp.StatusCode, resp.Header)
	}
	heard := c.activity.of(firstRequest(req).URL.Host)
	heard.Add(1)
	resp.Body = countedBody{resp.Body, heard}
	if isSignInPage(resp) {
		_ = resp.Body.Close()
		return nil, errSignInPage
	}
	return resp, nil
}

type countedBody struct {
	io.ReadCloser
	reads *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	defer b.reads.Add(1)
	return b.ReadCloser.Read(p)
}

type watchedBody struct {
	body io.ReadCloser
	dog  *watchdog
}

func (b watchedBody) Read(p []byte) (int, error) { return b.dog.read(b.body, p) }

func (b watchedBody) Close() error {
	defer b.dog.stop()
	return b.body.Close()
}

// A site is an HTTP server and the credentials that belong to it.
type site struct {
	url    *url.URL
	access Access
	// isArchive is set if url is a chart archive's, and not a repository's.
	isArchive bool
}

// authorizing adds a site's credentials to each request that may carry them. The connection takes them
// off one that a redirect leads to another server.
type authorizing struct {
	site
	next http.RoundTripper
}

func (a authorizing) RoundTrip(req *http.Request) (*http.Response, error) {
	if a.access.PassCredentials || sameServer(a.url, req.URL) {
		req = req.Clone(req.Context())
		a.access.authorize(req)
	}
	return a.next.RoundTrip(req)
}

// send makes one attempt. Any status but 200, 201, 203 and 304 is an error.
func (f *Fetcher) send(home site, req *http.Request) (*http.Response, error) {
	if home.access.LocalLogin && !home.access.hasPassword() {
		home = f.repositoryLogins.signIn(home, req.URL)
	}
	conn, err := f.connect(req.Context(), home.access)
	if err != nil {
		return nil, err
	}
	resp, err := newClient(authorizing{home, conn}).Do(req)
	if err != nil {
		return nil, foreignFailure(err)
	}
	switch resp.StatusCode {
	case http.StatusOK, http.StatusCreated, http.StatusNonAuthoritativeInfo, http.StatusNotModified:
		return resp, nil
	}
	_ = resp.Body.Close()
	err = statusFailure(resp.StatusCode, resp.Header)
	switch {
	case !is(err, denied):
	case redirectedAway(resp.Request):
		return nil, fmt.Errorf("%w (the server redirects to %s, and credentials are not sent after a redirect)", err, resp.Request.URL.Host)
	case !home.access.PassCredentials && !sameServer(home.url, resp.Request.URL):
		return nil, fmt.Errorf("%w (credentials for %s go to %s only if they are passed on explicitly)", err, home.url.Host, resp.Request.URL.Host)
	}
	return nil, err
}

// foreignFailure makes a library's error safe to show.
func foreignFailure(err error) error {
	if err = withoutURL(err); is(err, ^trait(0)) {
		return err
	}
	return fail(0, "%w", err)
}

// A download is one file to get over HTTP.
type download struct {
	url   *url.URL
	what  string // for errors: "the index"
	limit int64
	// packed content is taken as it comes, since some servers label a .tgz as gzip-encoded.
	packed bool
	// accept is the Accept header, if any.
	accept string
	// uncached takes no copy from the cache or from a proxy.
	uncached bool
}

// get downloads a file, or reads it from the cache if the server says that it has not changed.
func (f *Fetcher) get(ctx context.Context, home site, d download) ([]byte, error) {
	key := keyOf("file", home.url.String(), home.access, d.url.String())
	var known record
	if !d.uncached {
		known, _ = f.cache.record(key)
	}
	return retry(ctx, f.patience, func(ctx context.Context) ([]byte, error) {
		data, etag, err := f.getChanged(ctx, home, d, known.ETag)
		if err == nil && data == nil {
			if cached, ok := f.cache.blob(known.Digest); ok {
				return cached, nil
			}
			data, etag, err = f.getChanged(ctx, home, d, "")
		}
		if err == nil && etag != "" {
			f.cache.putRecord(key, record{Digest: f.cache.putBlob(data), ETag: etag})
		}
		return data, err
	})
}

// getChanged returns nil data if the file still has the given ETag.
func (f *Fetcher) getChanged(ctx context.Context, home site, d download, etag string) (data []byte, newETag string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, d.url.String(), nil)
	if err != nil {
		return nil, "", foreignFailure(err)
	}
	if d.packed {
		req.Header.Set("Accept-Encoding", "identity")
	}
	if d.accept != "" {
		req.Header.Set("Accept", d.accept)
	}
	if d.uncached {
		req.Header.Set("Cache-Control", "no-cache")
	}
	if etag != "" {
		req.Header.Set("If-None-Match", etag)
	}
	resp, err := f.send(home, req)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusNotModified {
		return nil, "", nil
	}
	data, err = readAtMost(resp.Body, resp.ContentLength, d.limit, d.what)
	return data, resp.Header.Get("ETag"), err
}
