// Package charts holds Keelson's Helm chart, which is also what `keelson install` installs.
package charts

import "embed"

// Files has the chart in the folder keelson.
//
//go:embed all:keelson
var Files embed.FS
