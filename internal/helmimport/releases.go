package helmimport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

var helmChartKind = helmv1.SchemeGroupVersion.WithKind(helmv1.HelmChartKind)

// listedRelease is a release by the metadata of its newest record.
type listedRelease struct {
	release.Identity
	key      string
	revision int
	// helmChart is the cluster's HelmChart for it, if any.
	helmChart *helmv1.HelmChart
}

func (l listedRelease) String() string { return l.Namespace + "/" + l.Name }

// listReleases returns the releases by namespace and name. Each of names must match one.
func listReleases(ctx context.Context, c *cluster.Cluster, namespace string, names []string) ([]listedRelease, error) {
	newest := map[string]listedRelease{}
	// Where both drivers have a release of one name, it is the default driver's.
	for _, resource := range []string{"secrets", "configmaps"} {
		inConfigMaps := resource == "configmaps"
		records, err := c.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm"})
		if inConfigMaps && apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("list Helm releases: %w", err)
		}
		for _, record := range records.Items {
			found := listedRelease{Identity: release.Identity{Name: record.Labels["name"], Namespace: record.Namespace, InConfigMaps: inConfigMaps}, key: record.Name}
			found.revision, _ = strconv.Atoi(record.Labels["version"]) // One without is no record.
			known, isKnown := newest[found.String()]
			wanted := found.Name != "" && (len(names) == 0 || slices.Contains(names, found.Name))
			if wanted && found.revision > known.revision && (!isKnown || known.InConfigMaps == inConfigMaps) {
				newest[found.String()] = found
			}
		}
	}
	listed := slices.SortedFunc(maps.Values(newest), func(a, b listedRelease) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, name := range names {
		if !slices.ContainsFunc(listed, func(l listedRelease) bool { return l.Name == name }) {
			return nil, fmt.Errorf("there is no Helm release %s in %s", name, cmp.Or(namespace, "any namespace"))
		}
	}
	return listed, attachHelmCharts(ctx, c, namespace, listed)
}

// attachHelmCharts looks in all namespaces, since a HelmChart may install into any. A user who may not do so is left with one.
func attachHelmCharts(ctx context.Context, c *cluster.Cluster, namespace string, listed []listedRelease) error {
	if !c.APIs().Serves(helmChartKind) {
		return nil
	}
	client := c.Dynamic.Resource(helmv1.SchemeGroupVersion.WithResource("helmcharts"))
	charts, err := client.List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		charts, err = client.Namespace(namespace).List(ctx, metav1.ListOptions{})
	}
	if err != nil {
		return fmt.Errorf("list HelmCharts, to leave their releases alone: %w", err)
	}
	for i := range charts.Items {
		chart := decodeHelmChart(&charts.Items[i])
		if at := slices.IndexFunc(listed, func(l listedRelease) bool { return installs(chart, l.Identity) }); at >= 0 {
			listed[at].helmChart = chart
		}
	}
	return nil
}

func installs(chart *helmv1.HelmChart, id release.Identity) bool {
	return chart.Name == id.Name && cmp.Or(chart.Spec.TargetNamespace, chart.Namespace) == id.Namespace
}

// installed is the newest revision of a release.
type installed struct {
	listedRelease
	record *release.Record
	stored *releasev1.Release
	hooks  []*object.Object
	values splitResult
}

func readRelease(ctx context.Context, c *cluster.Cluster, listed listedRelease) (*installed, error) {
	view := c.NewView(func() {})
	defer view.Close()
	record, err := new(release.Reader).Read(ctx, view, listed.Identity)
	if err != nil {
		return nil, err
	} else if record == nil || record.Number != listed.revision {
		return nil, errors.New("it changed while it was being read; import again")
	}
	loaded, err := driverOf(c, listed.Identity).Get(listed.key)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", listed.key, err)
	}
	stored, _ := loaded.(*releasev1.Release)
	if stored == nil || stored.Chart == nil || stored.Chart.Metadata == nil || stored.Info == nil {
		return nil, fmt.Errorf("%s holds no chart", listed.key)
	}
	hooks := hooksOf(stored)
	hookSecrets := filter(hooks, func(o *object.Object) bool { return o.Ref().GroupKind() == object.Secret })
	return &installed{listed, record, stored, hooks, splitValues(stored.Config, slices.Concat(record.Objects, hookSecrets))}, nil
}

// hooksOf returns the objects of a revision's hooks, which a Record does not keep.
func hooksOf(stored *releasev1.Release) (hooks []*object.Object) {
	for _, hook := range stored.Hooks {
		parsed, _ := manifest.Parse(hook.Path, []byte(hook.Manifest)) // One that cannot be read has nothing to compare.
		for _, o := range parsed {
			hooks = append(hooks, object.FromUnstructured(o.Unstructured))
		}
	}
	return hooks
}

func driverOf(c *cluster.Cluster, id release.Identity) driver.Driver {
	if id.InConfigMaps {
		configMaps := driver.NewConfigMaps(c.Typed.CoreV1().ConfigMaps(id.Namespace))
		configMaps.SetLogger(slog.DiscardHandler)
		return configMaps
	}
	secrets := driver.NewSecrets(c.Typed.CoreV1().Secrets(id.Namespace))
	secrets.SetLogger(slog.DiscardHandler)
	return secrets
}

// skipReason says why the release is not to be imported, or is "". inFolder says that the folder has its HelmChart.
func (r *installed) skipReason(ctx context.Context, c *cluster.Cluster, inFolder bool) (string, error) {
	switch {
	case r.record.Uninstalled():
		return "it is uninstalled, and only its history is left", nil
	case !r.record.Inherited || r.record.Note.Addon != "":
		return "Keelson manages it already", nil
	case inFolder:
		return "", nil
	case r.helmChart != nil && r.helmChart.Annotations[apply.AnnotationOwner] != "":
		return fmt.Sprintf("Keelson has HelmChart %s/%s for it already", r.helmChart.Namespace, r.Name), nil
	case r.helmChart != nil:
		return fmt.Sprintf("HelmChart %s/%s manages it; to move that from k3s to Keelson, run: keelson takeover k3s", r.helmChart.Namespace, r.Name), nil
	}
	ref, labelled := helmReleaseOf(r.record.Objects)
	if !labelled {
		return "", nil
	}
	// The labels outlast Flux. A HelmRelease that cannot be read is taken to exist.
	if live, err := c.Fetch(ctx, ref, ""); err != nil && !apierrors.IsForbidden(err) {
		return "", err
	} else if live == nil && err == nil {
		return "", nil
	}
	return fmt.Sprintf("HelmRelease %s manages it; to move that from Flux to Keelson, run: keelson takeover flux", ref.Key()), nil
}

// helmReleaseOf reads the labels that Flux puts on a release's objects.
func helmReleaseOf(objects []*object.Object) (ref object.Ref, labelled bool) {
	kind := fluxapi.HelmRelease.GroupKind()
	for _, o := range objects {
		if name, namespace := o.Labels[kind.Group+"/name"], o.Labels[kind.Group+"/namespace"]; name != "" && namespace != "" {
			return object.NewRef(kind, namespace, name), true
		}
	}
	return object.Ref{}, false
}

// checkState refuses a release that a HelmChart could not adopt as it is.
func (r *installed) checkState() error {
	switch {
	case r.record.Namespace != r.Namespace:
		return fmt.Errorf("it is installed in namespace %s and stored in %s, which only a HelmRelease can express", r.record.Namespace, r.Namespace)
	case r.record.Deployed():
		return nil
	case r.record.Pending():
		return fmt.Errorf("revision %d is %s; let helm finish, or roll the release back, and import again", r.revision, r.record.Status)
	}
	return fmt.Errorf("revision %d is %s, so applying would upgrade it; upgrade it or roll it back with helm, and import again", r.revision, r.record.Status)
}
