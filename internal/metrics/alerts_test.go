package metrics_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
)

func TestAlertsWithPromtool(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("needs promtool")
	}
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", "../../charts/keelson/files/alerts.yaml"}, {"test", "rules", "testdata/alerts_test.yaml"}} {
		// Go's test cache must know of the files that only promtool reads.
		_, err := os.Stat(args[len(args)-1])
		must.Succeed(t, err)
		if output, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}
