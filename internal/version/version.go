// Package version identifies the running build of Keelson.
package version

import (
	"runtime"
	"runtime/debug"
)

// release is set by the linker: -X github.com/keelson-dev/keelson/internal/version.release=v1.2.3.
var release string

// Info describes a build. It is the output of `keelson version -o json`.
type Info struct {
	Version   string `json:"version"`
	Commit    string `json:"commit,omitempty"`
	GoVersion string `json:"goVersion"`
	Platform  string `json:"platform"`
}

// Get describes the running binary.
func Get() Info {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = &debug.BuildInfo{}
	}
	return describe(release, build)
}

// describe prefers the linker's version to the module's, which `go install` records.
func describe(linked string, build *debug.BuildInfo) Info {
	info := Info{Version: "devel", GoVersion: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	switch module := build.Main.Version; {
	case linked != "":
		info.Version = linked
	case module != "" && module != "(devel)":
		info.Version = module
	}
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			info.Commit = setting.Value
		}
	}
	return info
}
