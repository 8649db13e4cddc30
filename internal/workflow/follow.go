package workflow

import (
	"context"
	"net"
	"sync"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
)

const (
	reconnectInterval = time.Second
	// settleTimeout is how long a new connection may settle before its snapshots are shown.
	settleTimeout = 2 * time.Second
)

// Observation is the last that is known of a cluster.
type Observation struct {
	engine.Snapshot
	Contact Contact
	// Limits is zero unless the observation is FollowAsPermitted's.
	Limits Limits
	// Session has the connection that the snapshot came through. That is closed once the cluster is lost.
	Session *Session
}

// Follow is Observe for a display that stays open, and makes its own connections. While the cluster is
// lost, visit gets the last snapshot with a Contact that says so. The loss ends only once everything has
// been read again over a new connection, since an old watch may back off for a minute.
//
// Calls of visit do not overlap, and come at least four times a second. Follow fails only if the cluster
// cannot be read at the start.
func (s *Session) Follow(ctx context.Context, config *rest.Config, visit func(Observation) bool) error {
	return s.follow(ctx, config, visit, func(ctx context.Context, s *Session, publish func(engine.Snapshot, Limits)) error {
		return s.Observe(ctx, func(snapshot engine.Snapshot) bool {
			publish(snapshot, Limits{})
			return false
		})
	})
}

// FollowAsPermitted is Follow for a display that shows an observation's Limits. It makes do with what the
// user may read, if need be only in the given namespace.
func (s *Session) FollowAsPermitted(ctx context.Context, config *rest.Config, namespace string, visit func(Observation) bool) error {
	return s.follow(ctx, config, visit, func(ctx context.Context, s *Session, publish func(engine.Snapshot, Limits)) error {
		return s.observeAsPermitted(ctx, namespace, publish)
	})
}

// snapshotSource publishes the snapshots of one connection until ctx ends.
type snapshotSource func(ctx context.Context, s *Session, publish func(engine.Snapshot, Limits)) error

func (s *Session) follow(ctx context.Context, config *rest.Config, visit func(Observation) bool, source snapshotSource) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	o := &observer{session: *s, config: config, source: source, changed: cluster.NewSignal()}
	ended := make(chan error, 1)
	go func() { ended <- o.run(ctx) }()
	ticker := time.NewTicker(time.Second / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-ended:
			return err
		case <-o.changed:
		case <-ticker.C:
		}
		if last := o.latest(); last.Session != nil && visit(last) {
			return nil
		}
	}
}

// observer observes a cluster over one connection after another.
type observer struct {
	session Session
	config  *rest.Config
	source  snapshotSource
	changed cluster.Signal

	mu   sync.Mutex
	last Observation
}

func (o *observer) latest() Observation {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.last
}

func (o *observer) update(change func(last *Observation)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change(&o.last)
	o.changed.Raise()
}

func (o *observer) run(ctx context.Context) error {
	for {
		err := o.observe(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if o.latest().Session == nil {
			return err
		}
		o.update(func(last *Observation) { last.Contact.Lost = describeLoss(err) })
		time.Sleep(reconnectInterval)
	}
}

// observe makes one connection, and returns why it ended.
func (o *observer) observe(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	session, err := o.connect(ctx)
	if err != nil {
		return err
	}
	// The lock guards contact from here on.
	contact, err := probe(ctx, session.Cluster)
	if err != nil {
		return err
	}
	go func() {
		for ticks := time.Tick(probeInterval); ctx.Err() == nil; {
			<-ticks
			answer, err := probe(ctx, session.Cluster)
			o.update(func(last *Observation) {
				switch {
				case ctx.Err() != nil:
				case err != nil:
					stop(err)
					last.Contact.Lost = describeLoss(err)
				case last.Session == session:
					contact, last.Contact = answer, answer
				default:
					contact = answer
				}
			})
		}
	}()
	began := time.Now()
	return o.source(ctx, session, func(snapshot engine.Snapshot, limits Limits) {
		complete := !snapshot.Busy || (len(snapshot.Rows) > 0 && time.Since(began) > settleTimeout)
		o.update(func(last *Observation) {
			if (complete || last.Session == session) && ctx.Err() == nil {
				*last = Observation{Snapshot: snapshot, Contact: contact, Limits: limits, Session: session}
			}
		})
	})
}

// connect dials anew, and hangs up when ctx ends: client-go would go on using a connection that leads nowhere.
func (o *observer) connect(ctx context.Context) (*Session, error) {
	dialer := connrotation.NewDialer((&net.Dialer{}).DialContext)
	context.AfterFunc(ctx, dialer.CloseAll)
	config := rest.CopyConfig(o.config)
	config.Dial = dialer.DialContext
	if o.latest().Session != nil {
		// Connect waits long for a silent server, and would miss its return.
		client, err := discovery.NewDiscoveryClientForConfig(config)
		if err == nil {
			err = checkReady(ctx, client.RESTClient())
		}
		if err != nil {
			return nil, err
		}
	}
	session := o.session
	return &session, session.Connect(ctx, config)
}
