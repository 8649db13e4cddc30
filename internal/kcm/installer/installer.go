// Package installer carries out an order on a control-plane node. It alone decides whether a changed
// manifest stays, and it undoes the change with nothing but the node's disk.
package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
)

const (
	// pollEvery paces every wait. Nothing is watched, since the API server may be what is restarting.
	pollEvery = 250 * time.Millisecond
	// longestCause keeps a result within what the kubelet passes on.
	longestCause = 600
)

// Options say where the installer runs.
type Options struct {
	// TokenFile holds the token of the pod's ServiceAccount.
	TokenFile string
	Log       *slog.Logger
}

type installer struct {
	kubeadm.Order
	Options
	host   string
	record record
	api    *api
}

// A failure is a result that running again at once would not change.
type failure struct{ reason, cause string }

func (f *failure) Error() string { return f.cause }

func failf(reason, format string, args ...any) error {
	return &failure{reason, fmt.Sprintf(format, args...)}
}

// Run carries out an order, or goes on from where an earlier run was killed. With an error there is no
// result, and no unproven manifest is left in place. So it is when the context ends.
func Run(ctx context.Context, order kubeadm.Order, options Options) (kubeadm.Result, error) {
	in := &installer{Order: order, Options: options}
	in.host, _ = os.Hostname() // The node's name stands in for it.
	if err := os.MkdirAll(order.Dir.State(), 0o700); err != nil {
		return kubeadm.Result{}, err
	}
	lock := flock.New(filepath.Join(order.Dir.State(), "lock"))
	if _, err := lock.TryLockContext(ctx, pollEvery); err != nil {
		return kubeadm.Result{}, fmt.Errorf("wait for the node's other installer: %w", err)
	}
	defer lock.Close()
	if err := in.loadRecord(); err != nil {
		return kubeadm.Result{}, err
	}
	if in.record.Result != nil {
		return *in.record.Result, nil
	}

	result := kubeadm.Result{Version: kubeadm.FormatVersion, Host: in.host}
	err := in.work(ctx)
	if failed, ok := errors.AsType[*failure](err); ok && ctx.Err() == nil {
		result.Reason, result.Cause = failed.reason, abridge(failed.cause)
	} else if err != nil {
		return kubeadm.Result{}, errors.Join(err, in.abandon())
	}
	if result.Reason != "" {
		if err := in.restore(); err != nil {
			return kubeadm.Result{}, err
		}
	}
	in.record.Swap, in.record.Result = nil, &result
	return result, in.saveRecord()
}

// work starts over whenever somebody else rewrites the manifest under it.
func (in *installer) work(ctx context.Context) (err error) {
	task := map[kubeadm.Task]func(context.Context) error{kubeadm.Install: in.install, kubeadm.Trust: in.trust, kubeadm.Sign: in.sign}[in.Task]
	if task == nil {
		return failf(kubeadm.InstallerFailed, "this installer does not know the task %q", in.Task)
	}
	if in.api, err = in.connect(); err != nil {
		return failf(kubeadm.InstallerFailed, "%v", err)
	}
	for {
		if err = task(ctx); !errors.Is(err, errRewritten) {
			return err
		}
		in.Log.Info("the manifest was rewritten, so the work starts again from the new one")
		in.record.Swap = nil
	}
}

// poll repeats a check until it passes, or returns a failure or errRewritten. At the deadline it
// returns the last thing that the check was waiting for.
func poll(ctx context.Context, deadline time.Time, check func(context.Context) error) error {
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var waiting error
	for {
		err := check(limited)
		if _, failed := errors.AsType[*failure](err); err == nil || failed || errors.Is(err, errRewritten) {
			return err
		} else if limited.Err() == nil {
			waiting = err
		}
		select {
		case <-limited.Done():
			return cmp.Or(ctx.Err(), waiting, errors.New("timed out before it could be checked"))
		case <-time.After(pollEvery):
		}
	}
}

// await is poll for a step that has changed no manifest, and may take the order's whole timeout.
func (in *installer) await(ctx context.Context, what string, check func(context.Context) error) error {
	err := poll(ctx, time.Now().Add(in.Timeout.Duration), check)
	if _, failed := errors.AsType[*failure](err); err == nil || failed || ctx.Err() != nil {
		return err
	}
	return failf(kubeadm.InstallerFailed, "waited %s for %s: %v", in.Timeout.Duration, what, err)
}

func abridge(text string) string {
	if text = strings.Join(strings.Fields(text), " "); len(text) > longestCause {
		text = strings.ToValidUTF8(text[:longestCause], "") + "..."
	}
	return text
}
