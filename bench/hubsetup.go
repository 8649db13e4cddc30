package main

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	agentv1 "github.com/keelson-dev/keelson/api/agent/v1"
	"github.com/keelson-dev/keelson/api/crds"
	"github.com/keelson-dev/keelson/internal/addon/klusterlet/hubtest"
	"github.com/keelson-dev/keelson/internal/manifest"
)

const (
	addonsPerCluster = 5
	setupWorkers     = 16
)

// managedCluster has every add-on, each with a proxy and with mirrored images of its own.
const managedCluster = `
apiVersion: v1
kind: Namespace
metadata: {name: NAME}
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: NAME
  labels: {name: NAME, cloud: BareMetal, vendor: OpenShift}
  annotations:
    open-cluster-management.io/image-registries: '{"registries":[{"source":"registry.example.com","mirror":"mirror.example.com/NAME"}]}'
spec: {hubAcceptsClient: true}
---
apiVersion: agent.open-cluster-management.io/v1
kind: KlusterletAddonConfig
metadata: {name: NAME, namespace: NAME}
spec:
  proxyConfig: {httpProxy: "http://proxy.example.com:3128", httpsProxy: "http://proxy.example.com:3128", noProxy: NAME.example.com}
  applicationManager: {enabled: true, proxyPolicy: CustomProxy}
  certPolicyController: {enabled: true, proxyPolicy: CustomProxy}
  policyController: {enabled: true, proxyPolicy: CustomProxy}
  searchCollector: {enabled: true, proxyPolicy: CustomProxy}
`

func imageManifest() string {
	images := map[string]string{}
	for _, keys := range agentv1.KlusterletAddonImageNames {
		for _, key := range keys {
			images[key] = fmt.Sprintf("  %s: registry.example.com/hub/%[1]s@sha256:%064d\n", key, 0)
		}
	}
	text := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: images, namespace: default, labels: {ocm-configmap-type: image-manifest, ocm-release-version: 0.0.0}}\ndata:\n"
	for _, line := range images {
		text += line
	}
	return text
}

func unthrottled(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	return config
}

// fillHub makes a hub of clusters that have configs, and no add-ons.
func fillHub(ctx context.Context, config *rest.Config, clusters int) error {
	configs, _ := crds.For(schema.GroupKind{Group: agentv1.GroupName, Kind: agentv1.KlusterletAddonConfigKind})
	if err := hubtest.Install(ctx, config, append(hubtest.StandIns(), configs)...); err != nil {
		return err
	}
	client := dynamic.NewForConfigOrDie(unthrottled(config))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(setupWorkers)
	group.Go(func() error { return createAll(ctx, client, imageManifest()) })
	for i := range clusters {
		group.Go(func() error {
			return createAll(ctx, client, strings.ReplaceAll(managedCluster, "NAME", fmt.Sprintf("cluster-%05d", i+1)))
		})
	}
	return group.Wait()
}

func createAll(ctx context.Context, client dynamic.Interface, stream string) error {
	objects, problems := manifest.Parse("hub.yaml", []byte(stream))
	for _, o := range objects {
		resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
		if _, err := client.Resource(resource).Namespace(o.GetNamespace()).Create(ctx, o.Unstructured, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return problems.Err()
}

// verifyHub checks that each cluster has every add-on, with that cluster's own proxy and mirror.
func verifyHub(ctx context.Context, config *rest.Config, clusters int) error {
	resource := schema.GroupVersionResource{Group: "addon.open-cluster-management.io", Version: "v1alpha1", Resource: "managedclusteraddons"}
	addons, found := metadata.NewForConfigOrDie(unthrottled(config)).Resource(resource).Namespace(corev1.NamespaceAll), 0
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return addons.List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		addon := item.(*metav1.PartialObjectMetadata)
		values := addon.Annotations["addon.open-cluster-management.io/values"]
		if !strings.Contains(values, `"mirror.example.com/`+addon.Namespace+"/hub/") || !strings.Contains(values, `"NO_PROXY":"`+addon.Namespace+".") {
			return fmt.Errorf("add-on %s/%s has the values %s", addon.Namespace, addon.Name, values)
		}
		found++
		return nil
	})
	if err == nil && found != clusters*addonsPerCluster {
		err = fmt.Errorf("the hub has %d add-ons, want %d", found, clusters*addonsPerCluster)
	}
	return err
}
