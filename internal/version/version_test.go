package version

import (
	"runtime/debug"
	"testing"
)

func TestDescribe(t *testing.T) {
	for name, tc := range map[string]struct{ linked, module, want string }{
		"linker wins":   {"v2.0.0", "v1.0.0", "v2.0.0"},
		"go install":    {"", "v1.0.0", "v1.0.0"},
		"working copy":  {"", "(devel)", "devel"},
		"no build info": {"", "", "devel"},
	} {
		t.Run(name, func(t *testing.T) {
			got := describe(Info{Version: tc.linked}, &debug.BuildInfo{
				Main:     debug.Module{Version: tc.module},
				Settings: []debug.BuildSetting{{Key: "vcs", Value: "git"}, {Key: "vcs.revision", Value: "abc123"}},
			})
			if got.Version != tc.want || got.Commit != "abc123" {
				t.Errorf("got version %q at %q, want %q at abc123", got.Version, got.Commit, tc.want)
			}
		})
	}
}
