package engine

import (
	"context"
	"sync"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// remotes holds the connections to other clusters, each for as long as an add-on uses it. A kubeconfig
// that is rotated would otherwise leave its watches running.
type remotes struct {
	mu       sync.Mutex
	byDigest map[string]*remote
}

type remote struct {
	*cluster.Cluster
	close context.CancelFunc
	users map[*runner]bool
}

func (r *remotes) open(ctx context.Context, kubeconfig []byte, user *runner) (*cluster.Cluster, error) {
	digest := object.Digest(kubeconfig)
	if known := r.join(digest, user, nil); known != nil {
		return known.Cluster, nil
	}
	config, err := cluster.ParseStoredKubeconfig(kubeconfig)
	if err != nil {
		return nil, fault.Stall(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	connected, err := cluster.Connect(ctx, config)
	if err != nil {
		cancel()
		return nil, err
	}
	shared := r.join(digest, user, &remote{connected, cancel, map[*runner]bool{}})
	if shared.Cluster != connected {
		cancel() // Another add-on was quicker.
	}
	return shared.Cluster, nil
}

// join returns the connection for a digest, which is the offered one if there is none yet.
func (r *remotes) join(digest string, user *runner, offered *remote) *remote {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := r.byDigest[digest]
	if found == nil && offered != nil {
		found, r.byDigest[digest] = offered, offered
	}
	if found != nil {
		found.users[user] = true
	}
	return found
}

// release lets go of all that a runner has used, but for one connection.
func (r *remotes) release(user *runner, kept *cluster.Cluster) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for digest, each := range r.byDigest {
		if each.Cluster != kept {
			delete(each.users, user)
			if len(each.users) == 0 {
				each.close()
				delete(r.byDigest, digest)
			}
		}
	}
}
