package cli_test

import (
	"os"
	"runtime/metrics"
	"testing"
)

func TestTheCollectorRunsAfterInitialisation(t *testing.T) {
	if os.Getenv("GOGC") == "off" {
		t.Skip("GOGC turns the collector off")
	}
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	if percent := int64(sample[0].Value.Uint64()); percent < 0 {
		t.Errorf("GOGC is %d, so the garbage collector is still paused", percent)
	}
}
