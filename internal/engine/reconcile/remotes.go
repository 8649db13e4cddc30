package reconcile

import (
	"context"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Remotes holds the connections to other clusters, each for as long as an add-on uses it. A kubeconfig
// that is rotated would otherwise leave its watches running.
type Remotes struct {
	local    *cluster.Cluster
	sites    sites
	mu       sync.Mutex
	byDigest map[string]*remote
}

// NewRemotes returns the connections of an engine that runs on local.
func NewRemotes(local *cluster.Cluster) *Remotes {
	return &Remotes{local: local, byDigest: map[string]*remote{}}
}

type remote struct {
	*cluster.Cluster
	site  string
	close context.CancelFunc
	users map[*State]bool
}

func (r *Remotes) open(ctx context.Context, unit *addon.Unit, user *State) (*remote, error) {
	digest := object.Digest(unit.Kubeconfig, unit.Remote)
	if known := r.join(digest, user, nil); known != nil {
		return known, nil
	}
	config, err := configOf(ctx, unit)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	opened := &remote{close: cancel, users: map[*State]bool{}}
	if opened.Cluster, err = cluster.Connect(ctx, config); err == nil {
		opened.site, err = r.siteOf(ctx, opened.Cluster)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	shared := r.join(digest, user, opened)
	if shared != opened {
		cancel() // Another add-on was quicker.
	}
	return shared, nil
}

func configOf(ctx context.Context, unit *addon.Unit) (*rest.Config, error) {
	if unit.Remote != nil {
		return unit.Remote.Config(ctx)
	}
	config, err := cluster.ParseStoredKubeconfig(unit.Kubeconfig)
	return config, fault.Stall(err)
}

// join returns the connection for a digest, which is the offered one if there is none yet.
func (r *Remotes) join(digest string, user *State, offered *remote) *remote {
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

// release lets go of all that an add-on has used, but for one connection.
func (r *Remotes) release(user *State, kept *cluster.Cluster) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for digest, each := range r.byDigest {
		if each.Cluster == kept {
			continue
		}
		delete(each.users, user)
		if len(each.users) == 0 {
			each.close()
			delete(r.byDigest, digest)
		}
	}
}
