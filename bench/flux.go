package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	repo "helm.sh/helm/v4/pkg/repo/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/keelson-dev/keelson/internal/manifest"
)

const fluxReleases = `{{ range . }}---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: {{ .Name }}, namespace: ` + namespace + `}
spec:
  interval: 1h
  chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}
  values: {message: {{ .Message }}}
  dependsOn: [{{ with .Needs }}{name: {{ . }}}{{ end }}]
{{ end }}`

// startFlux runs the two controllers in dir, with the CRDs that lie beside them. They are tuned: 16
// workers each, and a dependency is looked at again after a second and not after 30.
func startFlux(dir string) func(context.Context, runner) (*resident, error) {
	return func(ctx context.Context, r runner) (_ *resident, err error) {
		flux := &resident{cluster: r.cluster, work: func(ctx context.Context) error { return reconcileFlux(ctx, r) }}
		defer func() {
			if err != nil {
				flux.stop()
			}
		}()
		definitions, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
		if len(definitions) == 0 {
			return nil, fmt.Errorf("%s has no CRDs; put those of both controllers beside them", dir)
		}
		for _, file := range definitions {
			if output, err := r.cluster.Command("kubectl", "apply", "--server-side", "-f", file).CombinedOutput(); err != nil {
				return nil, fmt.Errorf("%w: %s", err, output)
			}
		}
		charts, err := serveChart(r.dir, filepath.Join(r.home, "charts"))
		if err != nil {
			return nil, err
		}
		flux.closers = append(flux.closers, charts.Close)
		storage, err := freeAddress()
		if err != nil {
			return nil, err
		}
		for name, flags := range map[string][]string{
			"source-controller": {"--storage-path=" + r.home, "--storage-addr=" + storage, "--storage-adv-addr=" + storage},
			"helm-controller":   {"--requeue-dependency=1s"},
		} {
			cmd := r.cluster.Command(filepath.Join(dir, name), append(flags, "--concurrent=16", "--metrics-addr=0", "--health-addr=127.0.0.1:0")...)
			if err := cmd.Start(); err != nil {
				return nil, err
			}
			flux.adopt(cmd)
		}
		source := r.cluster.Command("sh", "-c", "kubectl create -f - && kubectl wait helmrepository/charts --for condition=Ready --timeout 2m")
		source.Stdin = strings.NewReader("---\n" + `{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {interval: 1h, url: "` + charts.URL + `"}}`)
		if output, err := source.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w: %s", err, output)
		}
		return flux, ctx.Err()
	}
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

// serveChart packs the folder "chart" of dir into a repository, and serves that on loopback.
func serveChart(dir, repository string) (*httptest.Server, error) {
	chart, err := loader.Load(filepath.Join(dir, "chart"))
	if err != nil {
		return nil, err
	}
	if _, err := chartutil.Save(chart, repository); err != nil {
		return nil, err
	}
	index, err := repo.IndexDirectory(repository, "")
	if err == nil {
		err = index.WriteFile(filepath.Join(repository, "index.yaml"), 0o644)
	}
	if err != nil {
		return nil, err
	}
	return httptest.NewServer(http.FileServer(http.Dir(repository))), nil
}

// reconcileFlux applies the HelmReleases with a request to reconcile, so that an unchanged run has
// something to wait for too, and waits until each has answered that and is ready.
func reconcileFlux(ctx context.Context, r runner) error {
	text, err := os.ReadFile(filepath.Join(r.dir, r.tool.file))
	if err != nil {
		return err
	}
	objects, problems := manifest.Parse(r.tool.file, text)
	client := dynamic.NewForConfigOrDie(unthrottled(r.cluster.Config)).Resource(helmv2.GroupVersion.WithResource("helmreleases")).Namespace(namespace)
	request, workers := time.Now().Format(time.RFC3339Nano), errgroup.Group{}
	workers.SetLimit(floorWorkers)
	for _, o := range objects {
		o.SetAnnotations(map[string]string{"reconcile.fluxcd.io/requestedAt": request})
		workers.Go(func() error {
			_, err := client.Apply(ctx, o.GetName(), o.Unstructured, metav1.ApplyOptions{FieldManager: "bench"})
			return err
		})
	}
	if err := errors.Join(problems.Err(), workers.Wait()); err != nil {
		return err
	}
	return awaitEach(ctx, client, len(objects), func(u *unstructured.Unstructured) bool {
		var release helmv2.HelmRelease
		return runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &release) == nil && release.Status.LastHandledReconcileAt == request &&
			release.Status.ObservedGeneration == release.Generation && meta.IsStatusConditionTrue(release.Status.Conditions, "Ready")
	})
}
