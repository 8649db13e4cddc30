package installer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
)

var errRewritten = errors.New("the manifest was rewritten")

// A swap is a changed manifest that has yet to prove itself.
type swap struct {
	Program string `json:"program"`
	// Candidate is the SHA-256 of the new manifest.
	Candidate string    `json:"candidate"`
	Began     time.Time `json:"began"`
	Deadline  time.Time `json:"deadline"`
	// WasHealthy says that there is a working state to go back to.
	WasHealthy bool `json:"wasHealthy"`
	// Cause is written before the last good manifest is put back.
	Cause string `json:"cause,omitempty"`
}

func checksum(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

func stamp() string { return time.Now().UTC().Format(time.RFC3339Nano) }

// inPlace reports whether the swap's manifest is the one on disk.
func (in *installer) inPlace() bool {
	text, err := os.ReadFile(in.Dir.Manifest(in.record.Swap.Program))
	return err == nil && checksum(text) == in.record.Swap.Candidate
}

// replace saves the way back, and then changes the manifest whose text was read as previous.
func (in *installer) replace(ctx context.Context, program string, current *kubeadm.Manifest, previous []byte, candidate *kubeadm.Manifest) error {
	own, text := previous, candidate.YAML()
	if current.Marked() {
		own = current.Own().YAML()
	}
	healthy := in.serving(ctx, current, time.Time{}) == nil
	if err := errors.Join(writeFile(in.lastGoodFile(program), previous), writeFile(in.ownFile(program), own), ctx.Err()); err != nil {
		return err
	}
	now := time.Now()
	in.record.Swap = &swap{Program: program, Candidate: checksum(text), Began: now, Deadline: now.Add(in.Timeout.Duration), WasHealthy: healthy}
	if err := in.saveRecord(); err != nil {
		return err
	}
	if latest, err := os.ReadFile(in.Dir.Manifest(program)); err != nil || !bytes.Equal(latest, previous) {
		return errRewritten
	}
	in.Log.Info("replacing the manifest", "file", in.Dir.Manifest(program), "deadline", in.record.Swap.Deadline.Format(time.RFC3339))
	return writeFile(in.Dir.Manifest(program), text)
}

// judge keeps the swapped manifest if the check passes by the deadline, and otherwise rolls back.
func (in *installer) judge(ctx context.Context, check func(context.Context, *kubeadm.Manifest) error) error {
	s := in.record.Swap
	if s.Cause == "" {
		manifest, _, err := in.readManifest(s.Program)
		if err != nil || !in.inPlace() {
			return errRewritten
		}
		err = poll(ctx, s.Deadline, func(ctx context.Context) error {
			if !in.inPlace() {
				return errRewritten
			}
			return check(ctx, manifest)
		})
		if err == nil || errors.Is(err, errRewritten) || ctx.Err() != nil {
			return err
		}
		s.Cause = in.explain(ctx, manifest, err)
		// A full disk must not keep the last good manifest away.
		if err := in.saveRecord(); err != nil {
			in.Log.Warn("cannot record the cause", "error", err)
		}
	}
	return in.rollBack(ctx)
}

// explain looks once more for a crash, which an installer that was dead until the deadline has not seen.
func (in *installer) explain(ctx context.Context, manifest *kubeadm.Manifest, err error) string {
	if _, failed := errors.AsType[*failure](err); failed {
		return err.Error()
	}
	if crash, ok := errors.AsType[*failure](in.serving(ctx, manifest, in.record.Swap.Began)); ok {
		return crash.cause
	}
	return fmt.Sprintf("it did not work within %s: %v", in.Timeout.Duration, err)
}

func (in *installer) rollBack(ctx context.Context) error {
	s := in.record.Swap
	in.Log.Warn("rolling back", "cause", s.Cause)
	if err := in.restore(); err != nil {
		return err
	}
	if !s.WasHealthy {
		return failf(kubeadm.OperandFailedFallback, "%s", s.Cause)
	}
	err := poll(ctx, time.Now().Add(in.Timeout.Duration), func(ctx context.Context) error {
		manifest, _, err := in.readManifest(s.Program)
		if err != nil {
			return err
		}
		return in.serving(ctx, manifest, time.Time{})
	})
	if err != nil {
		return failf(kubeadm.OperandFailedFallback, "the last good manifest is back but does not run (%v); the new one failed because %s", err, s.Cause)
	}
	return failf(kubeadm.OperandFailedFallback, "%s", s.Cause)
}

// restore puts the last good manifest back, if an unproven one is in place. What somebody else has
// written since stays: it may be a newer version, which an older one must never replace.
func (in *installer) restore() error {
	if in.record.Swap == nil || !in.inPlace() {
		return nil
	}
	program := in.record.Swap.Program
	text, err := os.ReadFile(in.lastGoodFile(program))
	if err != nil {
		return fmt.Errorf("roll back: %w", err)
	}
	in.Log.Info("restoring the last good manifest", "file", in.Dir.Manifest(program))
	return writeFile(in.Dir.Manifest(program), text)
}

// abandon leaves the node as it was found. A verdict that was reached is kept for the next run.
func (in *installer) abandon() error {
	if err := in.restore(); err != nil || in.record.Swap == nil || in.record.Swap.Cause != "" {
		return err
	}
	in.record.Swap = nil
	return in.saveRecord()
}
