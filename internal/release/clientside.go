package release

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"

	"helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// helmClient returns Helm's own client, which is good for client-side apply of the objects that resources makes.
func helmClient() *kube.Client {
	client := &kube.Client{}
	client.SetLogger(slog.DiscardHandler)
	return client
}

// transport gives Helm's own requests what Helm has no setting for, or only one for the whole process.
type transport struct {
	ctx     context.Context
	applier apply.Applier
	dryRun  bool
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(t.ctx)
	query := request.URL.Query()
	if query.Has("fieldManager") {
		query.Set("fieldManager", t.applier.Owner.Manager)
	}
	if t.dryRun && request.Method != http.MethodGet {
		query.Set("dryRun", metav1.DryRunAll)
	}
	request.URL.RawQuery = query.Encode()
	return t.applier.Cluster.HTTP.Transport.RoundTrip(request)
}

// resources puts objects into the form that Helm works on.
type resources struct {
	cluster   *cluster.Cluster
	transport http.RoundTripper
	clients   sync.Map // schema.GroupVersion to resource.RESTClient
}

func (r *resources) info(o *object.Object, exactVersion bool) (*resource.Info, error) {
	apis, kind := r.cluster.APIs(), o.GroupVersionKind()
	served, err := apis.Resource(kind)
	if err != nil && !exactVersion {
		served, err = apis.Resource(kind.GroupKind().WithVersion(""))
	}
	if err != nil {
		return nil, err
	}
	client, err := r.client(served.GroupVersion())
	if err != nil {
		return nil, err
	}
	mapping := &meta.RESTMapping{Resource: served.GroupVersionResource, GroupVersionKind: served.GroupVersion().WithKind(o.Kind), Scope: meta.RESTScopeRoot}
	if served.Namespaced {
		mapping.Scope = meta.RESTScopeNamespace
	}
	u := o.ToUnstructured()
	u.SetGroupVersionKind(mapping.GroupVersionKind)
	return &resource.Info{Client: client, Mapping: mapping, Namespace: o.Namespace, Name: o.Name, Object: u}, nil
}

func (r *resources) client(version schema.GroupVersion) (resource.RESTClient, error) {
	if client, ok := r.clients.Load(version); ok {
		return client.(resource.RESTClient), nil
	}
	config := rest.CopyConfig(r.cluster.Config)
	config.ContentConfig = resource.UnstructuredPlusDefaultContentConfig()
	config.GroupVersion, config.APIPath = &version, "/apis"
	if version.Group == "" {
		config.APIPath = "/api"
	}
	client, err := rest.RESTClientForConfigAndClient(config, &http.Client{Transport: r.transport})
	if err == nil {
		r.clients.Store(version, client)
	}
	return client, err
}

// patch has Helm apply one object client-side, and leaves the server's answer in target. Of an object
// that the baseline lacks, nothing is removed.
func patch(target *resource.Info, baseline Baseline, replace bool) (created bool, err error) {
	original, previous := *target, baseline.Of(refOf(target))
	if previous != nil {
		manifest := previous.ToUnstructured()
		manifest.SetGroupVersionKind(target.Mapping.GroupVersionKind)
		original.Object = manifest
	}
	result, err := helmClient().Update(kube.ResourceList{&original}, kube.ResourceList{target}, kube.ClientUpdateOptionServerSideApply(false, false),
		kube.ClientUpdateOptionForceReplace(replace), kube.ClientUpdateOptionThreeWayMergeForUnstructured(previous == nil || baseline.uncertain))
	if status, fromServer := errors.AsType[*apierrors.StatusError](err); fromServer {
		err = status // Helm's own words add nothing.
	}
	if err != nil {
		return false, fmt.Errorf("%s: %w", refOf(target), err)
	}
	return len(result.Created) > 0, nil
}

// DryRunClientSide returns what an object would become in a release that is applied client-side.
func DryRunClientSide(ctx context.Context, applier apply.Applier, manifest *unstructured.Unstructured, baseline Baseline) (*unstructured.Unstructured, error) {
	dry := &resources{cluster: applier.Cluster, transport: transport{ctx: ctx, applier: applier, dryRun: true}}
	target, err := dry.info(object.FromUnstructured(manifest), true)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", object.RefOf(manifest), err)
	}
	if _, err := patch(target, baseline, false); err != nil {
		return applier.PatchRevision(ctx, manifest, baseline.Of(refOf(target)), err, apply.Options{DryRun: true})
	}
	return target.Object.(*unstructured.Unstructured), nil
}
