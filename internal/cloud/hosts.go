package cloud

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/auth/aws"
	"github.com/fluxcd/pkg/auth/azure"
	"github.com/fluxcd/pkg/auth/gcp"
)

// checkGitHost is stricter than the library, which gives Azure's token to any server, and takes a name
// below another of AWS's services, such as a bucket's, for CodeCommit's.
func checkGitHost(provider string, repository *url.URL) error {
	host, wanted := strings.ToLower(repository.Hostname()), "https://dev.azure.com or https://ORGANIZATION.visualstudio.com"
	known := host == "dev.azure.com" || strings.HasSuffix(host, ".visualstudio.com")
	if provider == aws.ProviderName {
		labels := strings.SplitN(host, ".", 3)
		known = len(labels) == 3 && !strings.HasPrefix(labels[1], "s3") && strings.TrimSuffix(labels[2], ".cn") == "amazonaws.com"
		wanted = "https://git-codecommit.REGION.amazonaws.com"
	}
	if !known || repository.Scheme != "https" {
		return fmt.Errorf("%s://%s is not %s", repository.Scheme, repository.Host, wanted)
	}
	return nil
}

// isClusterHost reports whether an address has a name that only the provider gives to API servers.
func isClusterHost(provider, address string) bool {
	var suffixes []string
	switch provider {
	case aws.ProviderName:
		suffixes = []string{".eks.amazonaws.com", ".eks.amazonaws.com.cn"}
	case azure.ProviderName:
		suffixes = []string{".azmk8s.io"}
	case gcp.ProviderName:
		suffixes = []string{".gke.goog", ".connectgateway.googleapis.com", "-connectgateway.googleapis.com"}
	}
	server, err := serverOf(address)
	return err == nil && slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix("."+server.Hostname(), suffix) })
}

// serverOf returns a cluster's address as https://host:port, in lower case.
func serverOf(address string) (*url.URL, error) {
	canonical, err := auth.ParseClusterAddress(address)
	if err != nil {
		return nil, err
	}
	return url.Parse(canonical)
}

// oneServer refuses requests to any other server, since the library adds its token after each redirect too.
type oneServer struct {
	server *url.URL
	next   http.RoundTripper
}

func (o oneServer) RoundTrip(req *http.Request) (*http.Response, error) {
	if server, err := serverOf(req.URL.Scheme + "://" + req.URL.Host); err != nil || server.Host != o.server.Host {
		return nil, fmt.Errorf("%s redirects to another server, which gets no token", o.server.Host)
	}
	return o.next.RoundTrip(req.Clone(req.Context()))
}
