package helmimport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	helmcli "helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/helmpath"
	helmrepo "helm.sh/helm/v4/pkg/repo/v1"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/source"
)

// repository is a place that may have a release's chart.
type repository struct {
	// url has no login. It is empty for a local path.
	url, path string
	access    source.Access
	// given is set for one that the command names.
	given bool
	// cached holds the names of its charts as helm last saw them.
	cached []string
	// broken is why it cannot be used.
	broken error
}

func (r *repository) String() string { return cmp.Or(fault.HideLogins(r.url), r.path) }

func (r *repository) isRegistry() bool { return strings.HasPrefix(r.url, "oci://") }

// mayHave reports whether a chart is expected here, so that its absence is worth telling.
func (r *repository) mayHave(chart string) bool { return r.given || slices.Contains(r.cached, chart) }

func (r *repository) hasLogin() bool {
	return r.access.Username != "" || r.access.Password != "" || r.access.ClientCert != nil
}

// repositories are those of the command, and then those that `helm repo add` has saved.
type repositories struct {
	all []*repository
	// fetcher has only the logins that a HelmChart will have. signedIn also has the user's for registries.
	fetcher, signedIn *source.Fetcher
}

func openRepositories(given []string, plainHTTP bool) (*repositories, error) {
	settings := helmcli.New()
	file, err := helmrepo.LoadFile(settings.RepositoryConfig)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("helm's list of repositories, %s, cannot be read", settings.RepositoryConfig) // The parser's error can quote a password.
	}
	rs := &repositories{fetcher: source.NewFetcher(source.DefaultCacheDir()), signedIn: source.NewFetcher(source.DefaultCacheDir())}
	rs.signedIn.UseLocalLogins()
	for _, entry := range file.Repositories {
		if entry != nil {
			rs.all = append(rs.all, savedRepository(entry, settings.RepositoryCache))
		}
	}
	var first []*repository
	for _, address := range given {
		r := givenRepository(address, plainHTTP)
		if r.broken != nil {
			return nil, fmt.Errorf("--repo %s: %w", fault.HideLogins(address), r.broken)
		}
		if saved := rs.named(r.url); saved != nil && !r.hasLogin() {
			r.access, r.broken = saved.access, saved.broken
		}
		rs.all = slices.DeleteFunc(rs.all, func(saved *repository) bool { return saved.url == r.url })
		first = append(first, r)
	}
	rs.all = append(first, rs.all...)
	return rs, nil
}

func givenRepository(address string, plainHTTP bool) *repository {
	if !strings.Contains(address, "://") {
		r := &repository{path: address, given: true}
		if _, err := os.Stat(address); err != nil {
			r.broken = errors.New("this is neither a URL nor a path that exists")
		}
		return r
	}
	r := repositoryAt(address)
	r.given, r.access.PlainHTTP = true, plainHTTP && r.isRegistry()
	return r
}

// repositoryAt moves the login of a URL into the access.
func repositoryAt(address string) *repository {
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(address), "/"))
	if err != nil || !slices.Contains([]string{"http", "https", "oci"}, u.Scheme) {
		return &repository{url: address, broken: errors.New("the URL must start with https://, http:// or oci://")}
	}
	r := &repository{access: source.Access{Username: u.User.Username()}}
	r.access.Password, _ = u.User.Password()
	u.User = nil
	r.url = u.String()
	switch {
	case secret.IsCredential(secret.Leaf{Value: r.url}):
		r.broken = errors.New("the URL has a token, which a HelmChart cannot keep secret")
	case r.isRegistry() && r.hasLogin():
		r.broken = errors.New("leave the login out of the URL, and run helm registry login")
	}
	return r
}

func savedRepository(entry *helmrepo.Entry, cacheDir string) *repository {
	r := repositoryAt(entry.URL)
	read := func(name string) []byte {
		if name == "" {
			return nil
		}
		data, err := os.ReadFile(name)
		r.broken = cmp.Or(r.broken, err)
		return data
	}
	r.access = source.Access{
		Username: cmp.Or(entry.Username, r.access.Username), Password: cmp.Or(entry.Password, r.access.Password),
		CA: read(entry.CAFile), ClientCert: read(entry.CertFile), ClientKey: read(entry.KeyFile),
		PassCredentials: entry.PassCredentialsAll, InsecureSkipTLSVerify: entry.InsecureSkipTLSVerify,
	}
	names, _ := os.ReadFile(filepath.Join(cacheDir, helmpath.CacheChartsFile(entry.Name))) // Without it the repository is only asked later.
	r.cached = strings.Fields(string(names))
	return r
}

// named returns the repository with a URL, or nil.
func (rs *repositories) named(address string) *repository {
	if at := slices.IndexFunc(rs.all, func(r *repository) bool { return r.url != "" && r.url == strings.TrimRight(address, "/") }); at >= 0 {
		return rs.all[at]
	}
	return nil
}

// inOrderFor puts last the repositories in which helm has not seen a chart. Its cache may be out of date, so they are still asked.
func (rs *repositories) inOrderFor(chart string) []*repository {
	var likely, others []*repository
	for _, r := range rs.all {
		if r.mayHave(chart) {
			likely = append(likely, r)
		} else {
			others = append(others, r)
		}
	}
	return append(likely, others...)
}

// candidate is a chart that has a release's name and version.
type candidate struct {
	*repository
	chart *source.Chart
	// location is the chart's name in a classic repository, its oci:// reference, or its path.
	location string
	// needsRegistryLogin is set if the registry gave it only to the user's own login.
	needsRegistryLogin bool
}

// errAbsent says that a repository has no such chart, and was not expected to.
var errAbsent = errors.New("the chart is not there")

func (rs *repositories) fetch(ctx context.Context, r *repository, name, version string) (c candidate, err error) {
	c = candidate{repository: r, location: name}
	switch {
	case r.broken != nil:
		return c, r.broken
	case r.path != "":
		if c.location = localChart(r.path, name, version); c.location == "" {
			return c, errAbsent
		}
		c.chart, err = rs.signedIn.ChartFromFolder(ctx, c.location)
	case r.isRegistry():
		c, err = rs.fetchFromRegistry(ctx, r, r.url+"/"+name, version)
		if err != nil && path.Base(r.url) == name {
			c, err = rs.fetchFromRegistry(ctx, r, r.url, version)
		}
	default:
		c.chart, err = rs.fetcher.Chart(ctx, source.ChartRef{Repo: r.url, Chart: name, Version: version, Access: r.access})
	}
	switch {
	case source.IsRefused(err) && !source.IsDenied(err) && !r.mayHave(name):
		return c, errAbsent
	case err == nil && (c.chart.Name != name || c.chart.Version != version):
		return c, fmt.Errorf("its chart is %s %s", c.chart.Name, c.chart.Version)
	}
	return c, err
}

func (rs *repositories) fetchFromRegistry(ctx context.Context, r *repository, location, version string) (c candidate, err error) {
	c, ref := candidate{repository: r, location: location}, source.ChartRef{Chart: location, Version: version, Access: r.access}
	if c.chart, err = rs.fetcher.Chart(ctx, ref); source.IsRefused(err) || source.IsDenied(err) {
		c.chart, err = rs.signedIn.Chart(ctx, ref)
		c.needsRegistryLogin = true
	}
	return c, err
}

// localChart returns a path if it is a chart, or else the chart's folder or archive in it, or "".
func localChart(dir, name, version string) string {
	for _, location := range []string{dir, filepath.Join(dir, name), filepath.Join(dir, name+"-"+version+".tgz")} {
		info, err := os.Stat(location)
		if err == nil && info.IsDir() {
			_, err = os.Stat(filepath.Join(location, "Chart.yaml"))
		}
		if err == nil {
			return location
		}
	}
	return ""
}
