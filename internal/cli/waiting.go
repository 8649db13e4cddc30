package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

const defaultTimeout = 10 * time.Minute

// waiting holds the flags of a command that works until a goal is reached.
type waiting struct {
	timeout time.Duration
	output  format
	began   time.Time
}

func (w *waiting) register(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&w.timeout, "timeout", defaultTimeout, "time limit; 0 for none")
	w.output.register(cmd)
}

func (w *waiting) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	w.began = time.Now()
	if w.timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, w.timeout, fmt.Errorf("timed out after %s", w.timeout))
}
