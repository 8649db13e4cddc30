// Package cluster holds the clients, the discovery and the shared watches of one cluster.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/utils/lru"

	"github.com/keelson-dev/keelson/internal/object"
)

// Cluster is one connection, shared by everything that works on the cluster.
type Cluster struct {
	Config   *rest.Config
	HTTP     *http.Client
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	Typed    kubernetes.Interface

	// account is the user that is impersonated, if any, and reviews what it was found to be allowed.
	account string
	reviews sync.Map

	*shared
}

// shared is what a Cluster has in common with its impersonating copies.
type shared struct {
	ctx        context.Context // The lifetime of the watches.
	owner      *Cluster
	catalog    catalog
	feedsLock  sync.Mutex
	feeds      map[schema.GroupKind]map[Query]*feed
	identities sync.Map // user name to *Cluster
	// deletedJobs and cells are for DeletedJob and View.Cell.
	deletedJobs, cells *lru.Cache
	// onlyNamespace is set by NarrowWatches.
	onlyNamespace atomic.Pointer[string]
}

// Connect reads the cluster's APIs and keeps following them until ctx ends.
func Connect(ctx context.Context, config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	config.WarningHandler = rest.NoWarnings{}
	config.UserAgent = "keelson"
	nameLocalServer(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &guardedTransport{next: next, slots: make(chan struct{}, maxInFlight)}
	})
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c, err := newCluster(config, client, &shared{ctx: ctx, feeds: map[schema.GroupKind]map[Query]*feed{}})
	if err != nil {
		return nil, err
	}
	c.owner, c.deletedJobs, c.cells = c, lru.New(deletedJobsKept), lru.New(cellsKept)
	if err := c.followAPIs(ctx); err != nil {
		return nil, fmt.Errorf("cannot read the cluster at %s: %w", config.Host, err)
	}
	return c, nil
}

func newCluster(config *rest.Config, client *http.Client, common *shared) (*Cluster, error) {
	c := &Cluster{Config: config, HTTP: client, shared: common}
	var err error
	if c.Dynamic, err = dynamic.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	if c.Metadata, err = metadata.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	c.Typed, err = kubernetes.NewForConfigAndClient(config, client)
	return c, err
}

// As returns the cluster as a service account sees it. Discovery and watches stay shared, but its
// views show only what the account may read.
func (c *Cluster) As(namespace, serviceAccount string) (*Cluster, error) {
	user := "system:serviceaccount:" + namespace + ":" + serviceAccount
	if known, ok := c.identities.Load(user); ok {
		return known.(*Cluster), nil
	}
	identity := transport.ImpersonationConfig{UserName: user}
	client := &http.Client{Transport: transport.NewImpersonatingRoundTripper(identity, c.owner.HTTP.Transport)}
	impersonating, err := newCluster(c.Config, client, c.shared)
	if err == nil {
		impersonating.account = user
		known, _ := c.identities.LoadOrStore(user, impersonating)
		impersonating = known.(*Cluster)
	}
	return impersonating, err
}

// Unimpersonated returns the cluster with the rights of the connection's own user.
func (c *Cluster) Unimpersonated() *Cluster { return c.owner }

// Client returns the client for ref's kind and namespace. An empty version means the preferred one.
func (c *Cluster) Client(ref object.Ref, version string) (dynamic.ResourceInterface, error) {
	resource, err := c.APIs().Resource(ref.GroupKind().WithVersion(version))
	if err != nil {
		return nil, err
	}
	return c.Dynamic.Resource(resource.GroupVersionResource).Namespace(ref.Namespace), nil
}

// Delete deletes an object with what it owns, and asks no guard: what an add-on installed goes
// through apply.Pruner instead. That there is no such object or kind is no error.
func (c *Cluster) Delete(ctx context.Context, ref object.Ref, onlyIf metav1.Preconditions) error {
	client, err := c.Client(ref, "")
	if err == nil {
		err = client.Delete(ctx, ref.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground), Preconditions: &onlyIf})
	}
	if err == nil || IsNotServed(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("delete %s: %w", ref, err)
}

// Fetch reads an object from the server, managed fields included. It returns nil if there is no
// such object or kind.
func (c *Cluster) Fetch(ctx context.Context, ref object.Ref, version string) (*unstructured.Unstructured, error) {
	client, err := c.Client(ref, version)
	if err == nil {
		var live *unstructured.Unstructured
		if live, err = client.Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
			return live, nil
		}
	}
	if IsNotServed(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	return nil, fmt.Errorf("read %s: %w", ref, err)
}

// Server returns the API server's "host:port", and the CA that vouches for it.
func (c *Cluster) Server() (address string, ca []byte) {
	config := rest.CopyConfig(c.Config)
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil || rest.LoadTLSFiles(config) != nil {
		return "", nil
	}
	return net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")), config.CAData
}
