package workflow

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/install"
	"github.com/keelson-dev/keelson/internal/lease"
	"github.com/keelson-dev/keelson/internal/release"
)

const (
	// leaseTimeout is how long Uninstall waits for the lease. One that a killed pod held expires sooner.
	leaseTimeout = 25 * time.Second
	// handoverTimeout is how long the lease may be free while it passes from an old pod to a new one.
	handoverTimeout = 2 * time.Second
)

// Installer returns the installer of the cluster's operator, and its release if there is one. It refuses
// a later Keelson's release, and one that an add-on manages, since the operator would undo any change to that.
func (s *Session) Installer(ctx context.Context) (install.Installer, *release.Record, error) {
	installer := install.Installer{Cluster: s.Cluster, Helm: s.Helm, Progress: s.report.Step}
	record, err := installer.Record(ctx)
	if err == nil {
		err = install.CheckVersion(record)
	}
	if err != nil || install.Manager(record) == "" {
		return installer, record, err
	}
	snapshot, err := s.Snapshot(ctx)
	for _, row := range snapshot.Rows {
		if row.Ref.ID() == install.Manager(record) && row.State != addon.Suspended {
			err = fmt.Errorf("%s manages the operator's release; change that, or first run: keelson suspend %s", row.Ref, row.Ref.Name)
		}
	}
	return installer, record, err
}

// AwaitOperator waits for the operator's pods, and warns if none of them takes the lease.
func (s *Session) AwaitOperator(ctx context.Context, installer install.Installer) error {
	if err := installer.AwaitReady(ctx); err != nil {
		for line := range strings.Lines(fault.Log(err)) {
			s.report.Step("  | " + strings.TrimRight(line, " \r\n"))
		}
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, handoverTimeout/20, handoverTimeout, true, func(context.Context) (bool, error) {
		_, held, err := lease.CurrentHolder(ctx, s.Cluster)
		return held, err
	})
	if wait.Interrupted(err) {
		s.report.Warning("nothing holds the lease, so no operator is working yet; in a sandbox no pod really runs, so use keelson run")
		return nil
	}
	return err
}

// UninstallResult is what Uninstall did.
type UninstallResult struct {
	Uninstalled bool `json:"uninstalled"`
	// Released counts the objects whose finalizers were removed.
	Released int `json:"released"`
}

// Uninstall removes the operator's release, which is nil if there is none, and then the finalizers that only Keelson would remove.
func (s *Session) Uninstall(ctx context.Context, installer install.Installer, record *release.Record) (result UninstallResult, err error) {
	result.Uninstalled = record != nil
	if result.Uninstalled {
		if err := installer.Uninstall(ctx); err != nil {
			return result, err
		}
	}
	result.Released, err = s.removeFinalizers(ctx, installer)
	return result, err
}

// removeFinalizers works under the lease, or another Keelson would put the finalizers back.
func (s *Session) removeFinalizers(ctx context.Context, installer install.Installer) (count int, err error) {
	if used, err := installer.Used(ctx); !used {
		return 0, err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stopWaiting := func() bool { return false }
	defer func() { stopWaiting() }()
	err = lease.Exclusively(ctx, s.Cluster, s.self, func(other lease.Holder) {
		s.report.Step("waiting for the lease, which " + other.String() + " holds")
		stopWaiting()
		stopWaiting = time.AfterFunc(leaseTimeout, func() {
			giveUp(fmt.Errorf("%s is still working, so the finalizers stay; stop it, and run this again", other))
		}).Stop
	}, func(ctx context.Context) error {
		stopWaiting()
		snapshot, err := s.Snapshot(ctx)
		if err != nil {
			return err
		}
		options, err := s.engineOptions(ctx)
		if err != nil {
			return err
		}
		changed, err := installer.RemoveFinalizers(ctx, options, snapshot.Rows)
		for _, ref := range changed {
			if row := snapshot.Find(ref); row != nil && row.Object.Deleting() {
				s.report.Warning(ref.String() + " was being deleted; its remaining objects stay in the cluster")
			}
		}
		count = len(changed)
		return err
	})
	return count, err
}
