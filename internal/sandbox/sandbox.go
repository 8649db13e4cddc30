// Package sandbox runs a throwaway Kubernetes cluster on loopback: a real control plane, with kwok playing the nodes.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/client-go/rest"
)

const (
	// DefaultNodes is enough for workloads that spread their replicas.
	DefaultNodes = 3
	// MaxNodes is the number of nodes that the pod and node address ranges have room for.
	MaxNodes = 250

	// SimulateLabel on a pod makes the simulated nodes play one of the Simulate values instead of running it well.
	// Changing or removing the label takes effect at once, unless the pod has ended.
	SimulateLabel = "sandbox.keelson.dev/simulate"
	// SimulateHold keeps the pod running, but neither ready nor complete.
	SimulateHold = "hold"
	// SimulateFail exits the containers with code 1 and a termination message. The pod fails, unless its
	// restart policy is Always: then it crash-loops.
	SimulateFail = "fail"
	// SimulateImagePull leaves the containers waiting in ImagePullBackOff.
	SimulateImagePull = "image-pull"
	// SimulateCrashLoop leaves the containers waiting in CrashLoopBackOff.
	SimulateCrashLoop = "crash-loop"
)

// Options shape a sandbox.
type Options struct {
	// Nodes is the number of simulated nodes. With none, pods stay pending.
	Nodes int
	// LoadBalancers gives LoadBalancer Services an address. By default they get none, as on bare metal.
	LoadBalancers bool
	// StandIns lets real add-ons become ready: webhooks, aggregated APIs, storage, load balancers and the placement of
	// pods get stand-ins. Cluster.Assumptions lists them.
	StandIns bool
	// KubeVersion, such as 1.33 or v1.33.4, picks the control plane's minor version. If that cannot be had, the default
	// is used, and a line on Progress says so.
	KubeVersion string
	// Audit logs each request, except the cluster's own, as one line of JSON.
	Audit bool
	// AuditLog implies Audit, and names the file to append to. By default the log is removed with the cluster.
	AuditLog string
	// APIServerFlags are added to the API server's, for a test of a cluster that is set up otherwise.
	APIServerFlags []string
	// Progress receives a line now and then while missing programs are provisioned. It may be nil.
	Progress io.Writer
}

// Cluster is a running sandbox.
type Cluster struct {
	// Config reaches the cluster as its administrator, with no client-side rate limit.
	Config *rest.Config
	// Kubeconfig is the path of a file with the same credentials.
	Kubeconfig string
	// Kubectl is the path of a kubectl program.
	Kubectl string
	// Version is the API server's, such as v1.34.3.
	Version string
	// AuditLog is the path of the audit log, if one is kept.
	AuditLog string

	dir            *workDir
	egress         *http.Server
	standIns       *standIns // Nil without Options.StandIns.
	processes      []*process
	apiServer      *process
	startAPIServer func(context.Context) error
	// alive ends when the cluster is stopped or one of its processes exits; its cause says which.
	alive context.Context
	end   context.CancelCauseFunc
	stop  func() error
}

var errStopped = errors.New("the sandbox was stopped")

// Start provisions any missing programs, and returns once the cluster can run pods.
// The context bounds only the start: the cluster runs until Stop.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	if opts.Nodes < 0 || opts.Nodes > MaxNodes {
		return nil, fmt.Errorf("a sandbox has from 0 to %d nodes, not %d", MaxNodes, opts.Nodes)
	}
	minor, err := minorOf(opts.KubeVersion)
	if err != nil {
		return nil, err
	}
	if opts.AuditLog != "" {
		if opts.AuditLog, err = touch(opts.AuditLog); err != nil {
			return nil, fmt.Errorf("audit log: %w", err)
		}
	}
	progress := cmp.Or(opts.Progress, io.Discard)
	found, err := provision(ctx, minor, progress)
	if err != nil {
		return nil, err
	}
	// Another program can take a port between our choosing it and the server's binding it.
	const attempts = 3
	for attempt := 1; ; attempt++ {
		cluster, err := start(ctx, found.paths, opts)
		if err == nil {
			fmt.Fprint(progress, substitution(minor, cluster.Version, found.unavailable))
		}
		if !errors.Is(err, errPortTaken) || attempt == attempts {
			return cluster, err
		}
	}
}

func start(ctx context.Context, paths programs, opts Options) (*Cluster, error) {
	dir, err := newWorkDir()
	if err != nil {
		return nil, err
	}
	c := &Cluster{Kubectl: paths[kubectl], AuditLog: opts.AuditLog, dir: dir}
	if opts.Audit && c.AuditLog == "" {
		c.AuditLog = dir.path("audit.log")
	}
	c.alive, c.end = context.WithCancelCause(context.Background())
	c.stop = sync.OnceValue(c.tearDown)
	if err := c.boot(ctx, paths, opts); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// Wait blocks until the context ends, and returns nil, or until the cluster does, and returns why.
func (c *Cluster) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-c.alive.Done():
		return context.Cause(c.alive)
	}
}

// Stop ends the cluster's processes and removes its files. It may be called more than once.
func (c *Cluster) Stop() error { return c.stop() }

// tearDown kills, because a graceful shutdown takes seconds to save what is about to be deleted.
func (c *Cluster) tearDown() error {
	c.end(errStopped)
	for _, p := range c.processes {
		p.kill()
	}
	if c.egress != nil {
		_ = c.egress.Close() // Its socket is removed with the folder.
	}
	return c.dir.remove()
}

// touch makes sure that a file can be appended to, and returns its absolute path.
func touch(path string) (string, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return filepath.Abs(path)
}
