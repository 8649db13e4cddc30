// Package version identifies the running build of Keelson.
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"
)

// These are set by the linker, as in -X github.com/keelson-dev/keelson/internal/version.release=v1.2.3.
var release, commit, image string

// Info describes a build. It is the output of `keelson version -o json`.
type Info struct {
	Version   string `json:"version"`
	Commit    string `json:"commit,omitempty"`
	GoVersion string `json:"goVersion"`
	Platform  string `json:"platform"`
	// Image is the operator's image of the same release. A build from source has none.
	Image string `json:"image,omitempty"`
}

// Get describes the running binary.
func Get() Info {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = &debug.BuildInfo{}
	}
	return describe(Info{Version: release, Commit: commit, Image: image}, build)
}

// describe completes what the linker has set with what the go command has recorded, as `go install` does.
func describe(info Info, build *debug.BuildInfo) Info {
	info.GoVersion, info.Platform = runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH
	info.Version = cmp.Or(info.Version, strings.Trim(build.Main.Version, "()"), "devel")
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			info.Commit = cmp.Or(info.Commit, setting.Value)
		}
	}
	return info
}
