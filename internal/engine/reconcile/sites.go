package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
)

// identity is how a cluster is recognised, whatever the kubeconfig that leads to it.
type identity struct {
	// uid is that of Namespace kube-system. It is empty if the credentials may not read that.
	uid    string
	server string
}

func identify(ctx context.Context, c *cluster.Cluster) (identity, error) {
	id := identity{server: c.Config.Host}
	namespace, err := c.Typed.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	switch {
	case err == nil:
		id.uid = string(namespace.UID)
	case !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err):
		return id, fmt.Errorf("identify the cluster: %w", err)
	}
	return id, nil
}

// sites gives each cluster one name. The first one, which is the engine's own, has the empty name.
type sites struct {
	mu    sync.Mutex
	known []site
}

type site struct {
	identity
	name string
}

func (s *sites) empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.known) == 0
}

// name goes by the UID, and by the server where either side has no UID.
func (s *sites) name(id identity) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := site{id, cmp.Or(id.uid, id.server)}
	if len(s.known) == 0 {
		found.name = ""
	}
	for _, other := range s.known {
		if other.identity == id {
			return other.name
		}
	}
	for _, other := range s.known {
		if id.uid != "" && id.uid == other.uid {
			found.name = other.name
			break
		}
		if (id.uid == "" || other.uid == "") && id.server == other.server {
			found.name = other.name
		}
	}
	s.known = append(s.known, found)
	return found.name
}

func (r *Remotes) siteOf(ctx context.Context, c *cluster.Cluster) (string, error) {
	if r.sites.empty() {
		own, err := identify(ctx, r.local)
		if err != nil {
			return "", err
		}
		r.sites.name(own)
	}
	id, err := identify(ctx, c)
	if err != nil {
		return "", err
	}
	return r.sites.name(id), nil
}
