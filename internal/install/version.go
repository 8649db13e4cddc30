package install

import (
	"cmp"
	"fmt"

	"github.com/Masterminds/semver/v3"

	"github.com/keelson-dev/keelson/charts"
	"github.com/keelson-dev/keelson/internal/release"
)

// chartVersion identifies a build of Keelson's chart.
type chartVersion struct {
	version string
	// source is charts.SourceVersionAnnotation. It is empty unless version is a release's.
	source string
}

// CheckVersion refuses the operator's release if a later Keelson installed it. This one's chart may lack what that
// operator needs, or default to an earlier image, and this one does not know all of its finalizers.
func CheckVersion(record *release.Record) error {
	if record.Uninstalled() {
		return nil
	}
	chart, err := Chart()
	if err != nil {
		return err
	}
	loaded, err := chart.Loaded()
	if err != nil {
		return err
	}
	installed := chartVersion{version: record.ChartVersion}
	if operator := operatorIn(record); operator != nil {
		installed.source = operator.Annotations[charts.SourceVersionAnnotation]
	}
	return installed.refuseIfLater(chartVersion{chart.Version, loaded.Metadata.Annotations[charts.SourceVersionAnnotation]})
}

// refuseIfLater compares two releases by their versions, and anything else by the source chart's.
func (v chartVersion) refuseIfLater(own chartVersion) error {
	if v.source == "" || own.source == "" {
		v.version, own.version = cmp.Or(v.source, v.version), cmp.Or(own.source, own.version)
	}
	installed, err := semver.NewVersion(v.version)
	if err != nil {
		return fmt.Errorf("the version of the operator's chart: %w", err)
	}
	if installed.GreaterThan(semver.MustParse(own.version)) {
		return fmt.Errorf("a later Keelson installed the operator (chart %s; this keelson has %s); "+
			"use that keelson, which can also go back to an earlier --image", installed, own.version)
	}
	return nil
}
