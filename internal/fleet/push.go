package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
)

const (
	probeTimeout = 10 * time.Second
	// A cluster that is being worked on is probed every pulse, and given up after some misses in a row.
	pulse, missedPulses = 2 * time.Second, 5

	// How often a cluster is visited when it is ready, and when it soaks, is degraded or is down.
	restInterval, watchInterval = 10 * time.Minute, 30 * time.Second
	// checkPatience is how long a cluster that was ready may take to be found so again.
	checkPatience = time.Minute

	parallelChecks, parallelProbes = 8, 64
)

var errSilent = errors.New("the cluster stopped answering")

// ApplyFunc brings one cluster to a delivery, as keelson apply does, and returns once all is ready.
// From the moment that the delivery is stored there, it tells progress what is not ready.
type ApplyFunc func(ctx context.Context, config *rest.Config, d *Delivery, progress func(message string)) error

// Pusher visits the clusters of one Rollout. It holds no connection between visits.
type Pusher struct {
	Hub   *cluster.Cluster
	Apply ApplyFunc
	// Context returns the configuration of a kubeconfig context.
	Context func(name string) (*rest.Config, error)
	// Go runs a visit, and Wake is called when one has found something.
	Go   func(work func(context.Context)) context.CancelFunc
	Wake func()

	mu             sync.Mutex
	visits         map[string]*visit
	checks, probes chan struct{}
}

// visit is the dealings with one cluster about one digest, which is "" before the cluster's turn.
type visit struct {
	digest string
	// cancel is set while a visit is under way.
	cancel context.CancelFunc
	found  Finding
	// misses counts the times in a row that the cluster did not answer.
	misses int
}

// Carry starts the visits that the stored status calls for, and ends the others. It returns what is
// known so far, and when it is to be called again, which may be never.
func (p *Pusher) Carry(plan *Plan, folder *Folder, now time.Time) (findings map[string]Finding, again time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.visits == nil {
		p.checks, p.probes = make(chan struct{}, parallelChecks), make(chan struct{}, parallelProbes)
	}
	former := p.visits
	p.visits, findings = map[string]*visit{}, map[string]Finding{}
	for _, t := range plan.Targets {
		var digest string
		if t.hasTurn() {
			digest = t.digest
		}
		if t.Away != "" {
			findings[t.Name] = Finding{Verdict: Unreachable, Message: t.Away}
			continue
		} else if t.hasTurn() && t.stored.State == keelsonv1.ClusterFailed {
			continue
		}
		v := former[t.Name]
		if v == nil || v.digest != digest {
			v = &visit{digest: digest}
		}
		p.visits[t.Name], findings[t.Name] = v, v.found
		if due, wanted := v.due(t); wanted && !due.After(now) {
			v.cancel = p.Go(func(ctx context.Context) { p.run(ctx, v, plan, folder, t) })
		} else if wanted {
			again = sooner(again, due)
		}
	}
	for name, v := range former {
		if p.visits[name] != v && v.cancel != nil {
			v.cancel()
		}
	}
	return findings, again
}

// sooner takes the zero time for never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

// due returns when the next visit is to start, if one is.
func (v *visit) due(t *Target) (_ time.Time, wanted bool) {
	last, state := v.found.At, t.stored.State
	switch {
	case v.cancel != nil:
		return last, false
	case v.found.Verdict == Unknown:
		return last, true
	case v.found.Verdict == Unreachable:
		return last.Add(min(time.Second<<min(v.misses, 8), watchInterval)), true
	case !t.hasTurn(), state == keelsonv1.ClusterApplying:
		return last, false
	case state == keelsonv1.ClusterSoaking:
		return sooner(last.Add(watchInterval), t.soakEnd()), last.Before(t.soakEnd())
	case state == keelsonv1.ClusterDegraded:
		return last.Add(watchInterval), true
	}
	return last.Add(restInterval), true
}

func (p *Pusher) run(ctx context.Context, v *visit, plan *Plan, folder *Folder, t *Target) {
	note := func(verdict Verdict, message string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		v.found, v.misses = (Finding{verdict, message, time.Now()}), v.misses+1
		if verdict != Unreachable {
			v.misses = 0
		}
		if verdict != Unready {
			v.cancel = nil
		}
	}
	verdict := Failed
	err := fault.Survive(func() (err error) {
		verdict, err = p.visit(ctx, plan, folder, t, func(message string) {
			note(Unready, message)
			p.Wake()
		})
		return err
	})
	if ctx.Err() != nil {
		return
	}
	var message string
	if err != nil {
		message = err.Error()
	}
	note(verdict, message)
	p.Wake()
}

// visit asks a cluster only for its version until it has its turn.
func (p *Pusher) visit(ctx context.Context, plan *Plan, folder *Folder, t *Target, progress func(string)) (Verdict, error) {
	underWay := t.hasTurn() && (t.stored.State == keelsonv1.ClusterApplying || t.stored.State == keelsonv1.ClusterLost)
	config, err := p.reach(ctx, t, !underWay)
	if err != nil {
		return Unreachable, err
	} else if !t.hasTurn() {
		return Reachable, nil
	}
	patience := plan.timeout()
	if !underWay {
		defer hold(ctx, p.checks)()
		patience, progress = min(patience, checkPatience), func(string) {}
	}
	delivery, problems := plan.Deliver(folder, t)
	if err := Explain(problems); err != nil {
		return Failed, err
	}
	work, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	work, cancel := context.WithTimeoutCause(work, patience, fmt.Errorf("not ready after %s", patience))
	defer cancel()
	go func() { stop(awaitSilence(work, config)) }()
	if err = p.Apply(work, config, delivery, progress); err == nil {
		return Ready, nil
	}
	switch cause, silence := context.Cause(work), probe(ctx, config); {
	case silence != nil:
		return Unreachable, silence
	case errors.Is(cause, errSilent):
		return Unreachable, cause
	case cause != nil && !errors.Is(err, cause):
		return Failed, fmt.Errorf("%w: %w", cause, err)
	}
	return Failed, err
}

// reach returns the configuration of a cluster that answers. One whose turn it is does not queue.
func (p *Pusher) reach(ctx context.Context, t *Target, queue bool) (*rest.Config, error) {
	if queue {
		defer hold(ctx, p.probes)()
	}
	return t.Reach(ctx, p.Hub, p.Context)
}

// Reach returns the configuration of a cluster that is pushed to, if it answers. contextConfig looks up a kubeconfig context.
func (t *Target) Reach(ctx context.Context, hub *cluster.Cluster, contextConfig func(string) (*rest.Config, error)) (config *rest.Config, err error) {
	if t.secret.Name != "" {
		config, err = storedConfig(ctx, hub, t.secret)
	} else {
		config, err = contextConfig(t.Name)
	}
	if err != nil {
		return nil, err
	}
	return config, probe(ctx, config)
}

// hold takes a slot, unless ctx ends first.
func hold(ctx context.Context, slots chan struct{}) (release func()) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }
	case <-ctx.Done():
		return func() {}
	}
}

// probe words its error alike each time, since ports and addresses in it would rewrite the status.
func probe(ctx context.Context, config *rest.Config) error {
	config = rest.CopyConfig(config)
	config.UserAgent = "keelson"
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err = client.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error(); err == nil {
		return nil
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Errorf("%s does not answer: %w", fault.HideLogins(config.Host), err)
}

// awaitSilence returns when the cluster has stopped answering, or nil when ctx ends. The engine
// itself would wait for the cluster to come back.
func awaitSilence(ctx context.Context, config *rest.Config) error {
	for misses := 0; misses < missedPulses; misses++ {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pulse):
		}
		if probe(ctx, config) == nil {
			misses = -1
		}
	}
	return errSilent
}
