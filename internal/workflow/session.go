// Package workflow has the steps of the commands that change a cluster or a fleet: apply, delete,
// rotate, takeover, uninstall and fleet apply. It reads no flags and prints nothing.
package workflow

import (
	"context"
	"time"

	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/lease"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/rehearsal"
	"github.com/keelson-dev/keelson/internal/release"
)

// snapshotTimeout is how long Snapshot waits for a busy cluster to settle.
const snapshotTimeout = 20 * time.Second

// Reporter is told what a workflow finds and does. Its texts may hold control characters.
type Reporter interface {
	// Note is for what the user should know, and Step for an action or a wait that has begun.
	Note(text string)
	Step(text string)
	Warning(text string)
	Problems(problems manifest.Problems)
	// Progress is given the add-ons that are being worked on, after each change.
	Progress(rows []engine.Row)
	// Finished ends the calls of Progress. unwatched says that no operator carries on.
	Finished(rows []engine.Row, unwatched, failed bool)
}

// Session is what one command works with on one cluster.
type Session struct {
	// Cluster is nil until Connect.
	Cluster   *cluster.Cluster
	Frontends []addon.Frontend
	Helm      *release.Helm

	settings Settings
	self     lease.Holder
	report   Reporter
	// standIns is nil unless the cluster is a sandbox with stand-ins.
	standIns *rehearsal.StandIns
}

// NewSession returns a session that is not connected yet, which is enough to check manifests.
func NewSession(settings Settings, report Reporter) *Session {
	self := lease.NewHolder(lease.RoleCommand)
	return &Session{Frontends: Frontends(settings), Helm: release.New(self.Identity()), settings: settings, self: self, report: report}
}

// Connect opens the cluster until ctx ends, and takes on its operator's flags.
func (s *Session) Connect(ctx context.Context, config *rest.Config) (err error) {
	if s.Cluster, err = cluster.Connect(ctx, config); err != nil {
		return err
	}
	return s.followOperator(ctx)
}

// engineOptions sets up an engine that stands aside for the original controllers that are running.
func (s *Session) engineOptions(ctx context.Context) (engine.Options, error) {
	options := engine.Options{Cluster: s.Cluster, Frontends: s.Frontends, Lockdown: s.settings.Lockdown, Helm: s.Helm}
	if s.standIns != nil {
		options.Builder = s.standIns.Build
	}
	return operator.WithOriginals(ctx, options)
}

// Observe calls visit after each change in the cluster, until it returns true. It writes nothing.
func (s *Session) Observe(ctx context.Context, visit func(engine.Snapshot) bool) error {
	options, err := s.engineOptions(ctx)
	if err != nil {
		return err
	}
	return observe(ctx, options, visit)
}

// Snapshot returns the status of every add-on.
func (s *Session) Snapshot(ctx context.Context) (last engine.Snapshot, err error) {
	began := time.Now()
	err = s.Observe(ctx, func(snapshot engine.Snapshot) bool {
		last = snapshot
		return snapshot.Settled() || time.Since(began) > snapshotTimeout
	})
	return last, err
}

// Unwatched reports whether it is known that no process holds the lease.
func (s *Session) Unwatched(ctx context.Context) bool {
	_, held, err := lease.CurrentHolder(ctx, s.Cluster)
	return err == nil && !held
}
