package helmchart

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Masterminds/semver/v3"
	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/source"
)

const (
	apiServerToken   = "%{KUBERNETES_API}%"
	stableRepository = "https://charts.helm.sh/stable"

	// recentCharts is the number of stored and local charts kept in memory for other releases to share.
	recentCharts = 16
)

// charts finds the chart of a HelmChart, wherever it is.
type charts struct {
	fetcher *source.Fetcher
	recent  *lru.Cache
	loading singleflight.Group
	// mismatches holds the warnings about the dependencies of local charts, by the digest of the packed chart.
	mismatches sync.Map
}

func newCharts(fetcher *source.Fetcher) *charts {
	return &charts{fetcher: fetcher, recent: lru.New(recentCharts)}
}

func (c *charts) shared(key string, load func() (*source.Chart, error)) (*source.Chart, error) {
	chart, err, _ := c.loading.Do(key, func() (any, error) {
		if chart, ok := c.recent.Get(key); ok {
			return chart, nil
		}
		chart, err := load()
		if err == nil {
			c.recent.Add(key, chart)
		}
		return chart, err
	})
	return chart.(*source.Chart), err
}

func isLocal(spec *helmv1.HelmChartSpec) bool {
	return spec.ChartContent == "" && spec.Repo == "" && spec.Chart != "" &&
		!strings.Contains(spec.Chart, "://") && !strings.HasPrefix(spec.Chart, "stable/")
}

// ReadLocal implements addon.LocalReader.
func (f *Frontend) ReadLocal(ctx context.Context, o *object.Object, find func(path string) string) ([]byte, error) {
	var chart helmv1.HelmChart
	if err := o.Decode(&chart); err != nil || !isLocal(&chart.Spec) {
		return nil, err
	}
	path := find(filepath.FromSlash(chart.Spec.Chart))
	_, err := os.Stat(path)
	if missing := errors.Is(err, os.ErrNotExist); missing && f.unitOf(&chart).Ignored != "" {
		return nil, nil
	} else if missing {
		return nil, fault.AtField(fmt.Errorf("there is no chart at %s; give the path of a folder or an archive, a URL, or a name with repo", path), "spec", "chart")
	}
	packed, err := f.charts.shared("path "+path, func() (*source.Chart, error) { return f.charts.fetcher.ChartFromFolder(ctx, path) })
	if err != nil {
		return nil, fault.AtField(err, "spec", "chart")
	}
	if len(packed.Mismatches) > 0 {
		f.charts.mismatches.Store(packed.Digest, packed.Mismatches)
	}
	return packed.Archive, nil
}

func (c *charts) locate(in *inputs, chart *helmv1.HelmChart) release.Chart {
	spec := &chart.Spec
	switch stored := chart.Annotations[keelsonv1.AnnotationContent]; {
	case spec.ChartContent != "":
		return c.inline(spec.ChartContent, chart.Annotations[helmv1.AnnotationChartURL])
	case isLocal(spec) && stored != "":
		return c.packed(stored, "", func(ctx context.Context) ([]byte, error) { return in.env.Content(ctx, stored) }, "chart")
	case isLocal(spec):
		in.note(fault.Stallf("chart %q is not a URL and repo is not set; a local path works only through keelson apply", spec.Chart), "spec", "chart")
		return release.Chart{}
	}
	ref := referenceOf(spec)
	// A range is resolved only once, so it must see what was published before the request.
	ref.Access, ref.AskedAt = in.access(spec, ref.Repo != ""), time.Now()
	address, ca := in.env.APIServer()
	remote, err := c.remote(ref, apiServer{address, ca}, in.env.Observing)
	in.note(err, "spec", "chart")
	return remote
}

func (c *charts) inline(encoded, origin string) release.Chart {
	return c.packed(content.Digest([]byte(encoded)), origin, func(context.Context) ([]byte, error) {
		archive, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(encoded), ""))
		if err != nil {
			return nil, fault.Stallf("chartContent is not base64: %w", err)
		}
		return archive, nil
	}, "chartContent")
}

func (c *charts) packed(key, origin string, read func(context.Context) ([]byte, error), field string) release.Chart {
	return release.Chart{Source: key, Origin: origin, Fetch: func(ctx context.Context, _ string) (*source.Chart, error) {
		chart, err := c.shared(key, func() (*source.Chart, error) {
			archive, err := read(ctx)
			if err != nil {
				return nil, err
			}
			chart, err := source.ChartFromArchive(archive)
			if err != nil {
				return nil, err
			}
			if mismatches, found := c.mismatches.Load(chart.Digest); found {
				chart.Mismatches = mismatches.([]string)
			}
			return chart, nil
		})
		return chart, fault.AtField(err, "spec", field)
	}}
}

func isArchive(chart string) bool {
	return strings.HasPrefix(chart, "http://") || strings.HasPrefix(chart, "https://")
}

// referenceOf drops the fields that the form of the chart's name makes irrelevant.
func referenceOf(spec *helmv1.HelmChartSpec) source.ChartRef {
	ref := source.ChartRef{Repo: spec.Repo, Chart: spec.Chart, Version: strings.TrimSpace(spec.Version)}
	switch name, isStable := strings.CutPrefix(spec.Chart, "stable/"); {
	case isArchive(spec.Chart):
		ref.Repo, ref.Version = "", ""
	case strings.HasPrefix(spec.Chart, "oci://"):
		ref.Repo = ""
	case isStable && spec.Repo == "":
		ref.Repo, ref.Chart = cmp.Or(os.Getenv("STABLE_REPO_URL"), stableRepository), name
	}
	return ref
}

// apiServer is what apiServerToken stands for. It is empty without a cluster.
type apiServer struct {
	address string
	ca      []byte
}

func (c *charts) remote(ref source.ChartRef, server apiServer, cachedOnly func() bool) (release.Chart, error) {
	chart := release.Chart{Source: object.Digest(ref.Repo, ref.Chart, ref.Version)}
	if !isArchive(ref.Chart) && !pinnedByReference(ref.Chart) {
		chart.Accepts = accepts(ref.Version)
	}
	needsCluster := strings.Contains(ref.Chart, apiServerToken)
	ref.Chart = strings.ReplaceAll(ref.Chart, apiServerToken, cmp.Or(server.address, "kubernetes.invalid"))
	if needsCluster && len(server.ca) > 0 {
		ref.Access.CA = slices.Concat(ref.Access.CA, []byte("\n"), server.ca)
	}
	chart.Fetch = func(ctx context.Context, pinned string) (*source.Chart, error) {
		wanted := ref
		wanted.Version = cmp.Or(pinned, ref.Version)
		if cachedOnly() || (needsCluster && server.address == "") {
			if cached, ok := c.fetcher.CachedChart(wanted); ok {
				return cached, nil
			}
			return nil, fault.AtField(addon.ErrNotFetched, "spec", "chart")
		}
		fetched, err := c.fetcher.Chart(ctx, wanted)
		return fetched, fault.AtField(err, "spec", "chart")
	}
	return chart, addon.SourceError(ref.Validate())
}

// pinnedByReference reports whether an oci:// reference carries its own tag or digest.
func pinnedByReference(chart string) bool {
	return strings.ContainsAny(chart[strings.LastIndexByte(chart, '/')+1:], ":@")
}

func accepts(wanted string) func(string) bool {
	return func(installed string) bool {
		constraint, err := semver.NewConstraint(wanted)
		version, versionErr := semver.NewVersion(installed)
		return wanted == "" || wanted == installed || (err == nil && versionErr == nil && constraint.Check(version))
	}
}

func (in *inputs) access(spec *helmv1.HelmChartSpec, hasRepository bool) source.Access {
	access := source.Access{
		CA: []byte(spec.RepoCA), PassCredentials: spec.AuthPassCredentials,
		InsecureSkipTLSVerify: spec.InsecureSkipTLSVerify, PlainHTTP: spec.PlainHTTP,
	}
	read := func(kind schema.GroupKind, name string, into any, field string) bool {
		return !addon.SkipsLogin(in.ctx, in.env, object.NewRef(kind, in.namespace, name), &access) && in.require(kind, name, into, "spec", field)
	}
	var authorities corev1.ConfigMap
	if from := spec.RepoCAConfigMap; from != nil && read(object.ConfigMap, from.Name, &authorities, "repoCAConfigMap") {
		for _, key := range slices.Sorted(maps.Keys(authorities.Data)) {
			access.CA = append(append(access.CA, '\n'), authorities.Data[key]...)
		}
	}
	var auth, registry corev1.Secret
	switch from := spec.AuthSecret; {
	case from == nil:
	case !hasRepository:
		in.warn("authSecret is used only for a chart named in a repo; a registry takes dockerRegistrySecret", "spec", "authSecret")
	case read(object.Secret, from.Name, &auth, "authSecret"):
		if !logIn(&access, auth.Data) {
			in.warn(fmt.Sprintf("Secret %s has neither username and password, nor tls.crt and tls.key", from.Name), "spec", "authSecret")
		}
		in.unit.Secrets = append(in.unit.Secrets, access.Password)
	}
	if from := spec.DockerRegistrySecret; from != nil && read(object.Secret, from.Name, &registry, "dockerRegistrySecret") {
		if access.DockerConfig = registry.Data[corev1.DockerConfigJsonKey]; access.DockerConfig == nil {
			in.note(fault.Waitf("waits for key %q in Secret %s/%s", corev1.DockerConfigJsonKey, in.namespace, from.Name), "spec", "dockerRegistrySecret")
		}
	}
	return access
}

// logIn takes the credentials from the data of an authSecret, and reports whether there were any.
// A line end after the name or the password, as `echo` leaves it, is dropped as on k3s.
func logIn(access *source.Access, data map[string][]byte) bool {
	line := func(key string) string { return strings.TrimRight(string(data[key]), "\r\n") }
	access.Username, access.Password = line(corev1.BasicAuthUsernameKey), line(corev1.BasicAuthPasswordKey)
	access.ClientCert, access.ClientKey = data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]
	return access.Username != "" || access.Password != "" || access.ClientCert != nil
}
