package install

import (
	"fmt"

	"github.com/Masterminds/semver/v3"

	"github.com/keelson-dev/keelson/internal/release"
)

// CheckVersion refuses the operator's release if a later Keelson installed it. This one's chart may
// lack what that operator needs, and this one does not know all of its finalizers.
func CheckVersion(record *release.Record) error {
	if record.Uninstalled() {
		return nil
	}
	chart, err := Chart()
	if err != nil {
		return err
	}
	installed, err := semver.NewVersion(record.ChartVersion)
	if err != nil {
		return fmt.Errorf("the version of the operator's chart: %w", err)
	}
	if installed.GreaterThan(semver.MustParse(chart.Version)) {
		return fmt.Errorf("a later Keelson installed the operator, with chart %s where this one has %s; "+
			"use that keelson, which can also go back to an earlier --image", installed, chart.Version)
	}
	return nil
}
