package installer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
)

// install brings the controller manager to the order's revision.
func (in *installer) install(ctx context.Context) error {
	if in.record.Swap == nil {
		current, text, err := in.readManifest(kubeadm.ControllerManager)
		if err != nil {
			return err
		}
		candidate := current.With(in.Settings, in.Revision, in.Dir, stamp())
		if candidate.Equivalent(current) {
			in.Log.Info("the manifest has these settings already")
			return in.proveUnchanged(ctx, current)
		}
		if err := in.try(ctx, candidate); err != nil {
			return err
		}
		if err := in.replace(ctx, kubeadm.ControllerManager, current, text, candidate); err != nil {
			return err
		}
	}
	watch := &probation{installer: in, since: in.record.Swap.Began}
	defer watch.work.tidy(ctx)
	err := in.judge(ctx, watch.check)
	if _, failed := errors.AsType[*failure](err); failed {
		in.deposePeer(ctx)
	}
	return err
}

func (in *installer) proveUnchanged(ctx context.Context, manifest *kubeadm.Manifest) error {
	if len(in.Leaders) == 0 {
		return nil
	}
	watch := &probation{installer: in, since: time.Now()}
	defer watch.work.tidy(ctx)
	err := poll(ctx, watch.since.Add(in.Timeout.Duration), func(ctx context.Context) error { return watch.check(ctx, manifest) })
	if err == nil || ctx.Err() != nil {
		return err
	}
	in.deposePeer(ctx)
	return failf(kubeadm.OperandFailed, "%v", err)
}

// A probation follows a restarted controller manager until it has earned its place.
type probation struct {
	*installer
	since time.Time
	// leader is the holder of the lease whose work is awaited, or has been seen.
	leader    string
	work      work
	handovers int
	// steady is since when all has been well.
	steady time.Time
}

// check passes once the program has served, and if asked led and worked, for the whole soak.
func (p *probation) check(ctx context.Context, manifest *kubeadm.Manifest) error {
	err := p.serving(ctx, manifest, p.since)
	if err == nil && p.Prove {
		err = p.leads(ctx, manifest)
	}
	if err != nil {
		p.steady = time.Time{}
		return err
	}
	if p.steady.IsZero() {
		p.steady = time.Now()
		p.Log.Info("the controller manager is healthy; checking that it stays healthy", "for", p.Soak.Duration)
	}
	if time.Since(p.steady) < p.Soak.Duration {
		return fmt.Errorf("it has not yet stayed healthy for %s", p.Soak.Duration)
	}
	return nil
}
