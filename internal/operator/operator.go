// Package operator is the long-running process, and what commands share with it: it installs the CRDs,
// stands aside for original controllers that are running, and publishes its flags on the lease.
package operator

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/api/crds"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/lease"
	"github.com/keelson-dev/keelson/internal/metrics"
	"github.com/keelson-dev/keelson/internal/notify"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/version"
)

// DefaultGrace leaves time to tidy up within the 30 seconds that Kubernetes gives a pod.
const DefaultGrace = 20 * time.Second

const drainPollInterval = 20 * time.Millisecond

var errCRDRemoved = errors.New("the CRD of an API has been removed")

// Operator keeps the add-ons of a cluster ready. Several may run: one leads, and the others stand by.
type Operator struct {
	Config    *rest.Config
	Frontends []addon.Frontend
	Lockdown  addon.Lockdown
	Log       *slog.Logger
	// Address, if set, is where probes and metrics are served.
	Address string
	// WebhookAddress, if set, is where pushes are reported.
	WebhookAddress string
	// EventsAddress, if set, is where events go in Flux's format.
	EventsAddress string
	// Grace is how long the Helm actions under way may go on once the operator is to stop.
	Grace time.Duration
	// Flags are those that it was started with. It publishes them, so that takeover can plan as it will act.
	Flags []string

	self    lease.Holder
	probes  probes
	metrics *metrics.Metrics
}

// Run works until ctx ends, and then for up to Grace. After losing the lease it stands by again, so
// that an outage of the API server does not put its pod in a crash loop.
func (o *Operator) Run(ctx context.Context) error {
	o.self, o.metrics = lease.NewHolder(lease.RoleOperator), metrics.New(o.Frontends)
	o.Log.Info("starting", "version", version.Get().Version)
	stopServer, err := o.listen()
	if err != nil {
		return err
	}
	defer stopServer()
	connection, disconnect := context.WithCancel(ctx)
	defer disconnect()
	c, err := cluster.Connect(connection, o.Config)
	if err == nil {
		err = errors.Join(ensureNamespace(ctx, c), o.receive(connection, c))
	}
	if err == nil {
		for err = o.term(ctx, c); errors.Is(err, lease.ErrLost) && ctx.Err() == nil; err = o.term(ctx, c) {
			o.Log.Warn("lost the lease, and stopped working")
		}
	}
	if ctx.Err() != nil {
		o.Log.Info("stopped")
		return nil
	}
	return err
}

// term waits for the lease, and serves for as long as it is held.
func (o *Operator) term(ctx context.Context, c *cluster.Cluster) error {
	standBy := func(other lease.Holder) {
		if other.Role == lease.RoleCommand {
			if err := lease.RequestHandover(ctx, c, other, o.self); err != nil {
				o.Log.Warn("cannot ask for the lease", "error", err)
			}
		}
		o.probes.ready.Store(true)
		o.Log.Info("standing by", "holder", other.String())
	}
	// A signal ends the wait for the lease at once, but the work only when serve has drained it.
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	unhook := context.AfterFunc(ctx, cancel)
	defer unhook()
	return lease.Exclusively(detached, c, o.self, standBy, func(work context.Context) (err error) {
		unhook()
		for err = errCRDRemoved; errors.Is(err, errCRDRemoved); {
			err = o.serve(work, ctx)
		}
		return err
	})
}

// serve runs one engine on a connection of its own. The end of work stops it at once; the end of
// wanted, or a CRD that has to be installed again, stops it gracefully.
func (o *Operator) serve(work, wanted context.Context) error {
	work, stop := context.WithCancelCause(work)
	defer stop(nil)
	abandonStart := context.AfterFunc(wanted, func() { stop(nil) })
	options, err := o.engineOptions(work)
	abandonStart()
	if work.Err() != nil {
		return context.Cause(work)
	} else if err != nil {
		return err
	}
	looked := cluster.NewSignal()
	notifier := notify.New(options.Cluster, o.EventsAddress, o.Log)
	options.OnOriginalsFound, options.OnEvent = looked.Raise, notifier.OnEvent
	e := engine.New(options)
	defer notifier.Follow(work, e)()
	o.probes.engine.Store(e)
	defer o.probes.engine.Store(nil)
	defer o.metrics.Follow(work, e, options.Cluster)()
	o.announce(work, options, nil)
	go watchForNudges(work, options.Cluster, e.RefreshOriginals)
	go func() {
		cause := o.awaitEnd(work, wanted, e, options, looked)
		o.drain(work, e)
		stop(cause)
	}()
	o.probes.ready.Store(true)
	o.Log.Info("serving", "apis", APINames(o.Frontends))
	err = e.Run(work)
	if work.Err() == nil {
		return err
	}
	return context.Cause(work)
}

func (o *Operator) engineOptions(ctx context.Context) (options engine.Options, err error) {
	options = engine.Options{Frontends: o.Frontends, Lockdown: o.Lockdown, Helm: release.New(o.self.Identity()), Log: o.Log, Meter: o.metrics}
	if options.Cluster, err = cluster.Connect(ctx, o.Config); err != nil {
		return options, err
	}
	if err := Prepare(ctx, options.Cluster, o.Frontends); err != nil {
		return options, err
	}
	return WithOriginals(ctx, options)
}

// announce logs the originals that have come or gone, and publishes the operator's notice.
func (o *Operator) announce(ctx context.Context, options engine.Options, previous map[string]string) {
	for api, original := range options.Originals {
		if previous[api] == "" {
			o.Log.Warn("not reconciling this API, because another controller is running", "api", api, "evidence", original)
		}
	}
	for api := range previous {
		if options.Originals[api] == "" {
			o.Log.Info("the other controller is gone", "api", api)
		}
	}
	if err := o.publish(ctx, options); err != nil && ctx.Err() == nil {
		o.Log.Warn("cannot publish its flags on the lease", "error", err)
	}
}

// awaitEnd announces each change of originals, and returns why the engine should stop.
func (o *Operator) awaitEnd(work, wanted context.Context, e *engine.Engine, options engine.Options, looked cluster.Signal) error {
	for {
		select {
		case <-work.Done():
			return work.Err()
		case <-wanted.Done():
			return wanted.Err()
		case <-looked:
		}
		previous := options.Originals
		options.Originals = e.Originals()
		if !maps.Equal(previous, options.Originals) {
			o.announce(work, options, previous)
		}
		if lacksCRD(options) {
			return errCRDRemoved
		}
	}
}

// lacksCRD reports whether an API whose original is not running has lost a CRD, as when an original's chart is uninstalled.
func lacksCRD(options engine.Options) bool {
	for _, frontend := range options.Frontends {
		api := frontend.API()
		for _, kind := range api.Kinds() {
			if options.Originals[api.Name] != "" || options.Cluster.APIs().Serves(kind.GroupKind().WithVersion("")) {
				continue
			}
			if _, builtIn := crds.For(kind.GroupKind()); builtIn {
				return true
			}
		}
	}
	return false
}

// drain waits for the Helm actions under way, since one that is cut short runs its hooks again.
func (o *Operator) drain(ctx context.Context, e *engine.Engine) {
	e.Drain()
	if e.DrainIfIdle() || ctx.Err() != nil {
		return
	}
	o.Log.Info("waiting for Helm actions to end", "grace", o.Grace.String())
	grace, cancel := context.WithTimeout(ctx, o.Grace)
	defer cancel()
	for !e.DrainIfIdle() {
		if !pause(grace, drainPollInterval) {
			o.Log.Warn("interrupting Helm actions, which the next leader repeats")
			return
		}
	}
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
