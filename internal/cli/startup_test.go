package cli_test

import (
	"fmt"
	"os"
	"runtime/metrics"
	"testing"

	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestTheCollectorRunsAfterInitialisation(t *testing.T) {
	if os.Getenv("GOGC") == "off" {
		t.Skip("GOGC turns the collector off")
	}
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	sandboxtest.Eventually(t, func() error {
		metrics.Read(sample)
		if percent := int64(sample[0].Value.Uint64()); percent < 0 {
			return fmt.Errorf("GOGC is %d, so the garbage collector is still paused", percent)
		}
		return nil
	})
}
