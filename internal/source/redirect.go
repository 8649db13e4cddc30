package source

import "net/http"

const maxRedirects = 10

func newClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, CheckRedirect: func(_ *http.Request, via []*http.Request) error {
		if len(via) >= maxRedirects {
			return fail(0, "stopped after %d redirects; check the address", maxRedirects)
		}
		return nil
	}}
}

// firstRequest returns the request whose redirects led to req.
func firstRequest(req *http.Request) *http.Request {
	for req.Response != nil {
		req = req.Response.Request
	}
	return req
}

// redirectedAway reports whether redirects led req to another server, which gets no login of any kind.
func redirectedAway(req *http.Request) bool { return !sameServer(firstRequest(req).URL, req.URL) }

// dropLogin makes a request fit for a server that a redirect named.
func dropLogin(req *http.Request) error {
	req.Header.Del("Authorization")
	if req.Body != nil && req.Header.Get("Content-Type") == "application/x-www-form-urlencoded" { // A request for a registry token.
		_ = req.Body.Close()
		return fail(refused, "the token service redirects to %s, and credentials are not sent after a redirect; have the registry name that address", req.URL.Host)
	}
	return nil
}
