package apply

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// retryIfChanged repeats a read and the write, or dry run, that holds only for the version that was read.
// Its pauses add up to over a second, which outlasts the status updates of a workload that starts.
func retryIfChanged(readAndWrite func() error) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 8, Duration: 10 * time.Millisecond, Factor: 2, Jitter: 0.1}, readAndWrite)
}
