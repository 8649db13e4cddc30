package release

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/apply"
)

func TestHookRunsGoByTheServersClock(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(1000+seconds, 0) }
	run := func(started, completed int64) []apply.HookRun {
		return []apply.HookRun{{Started: at(started), Completed: at(completed)}}
	}
	for name, c := range map[string]struct {
		began, stored int64
		want          []apply.HookRun
	}{
		"the clocks agree":          {0, 1, run(2, 5)},
		"the server is ahead":       {0, 62, run(62, 65)},
		"the server is behind":      {0, -61, run(-58, -55)},
		"an earlier revision's run": {10, 10, nil},
	} {
		if diff := cmp.Diff(c.want, byServerClock(run(2, 5), at(c.began), at(c.stored))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
