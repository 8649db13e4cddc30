package install

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/charts"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source"
)

func TestReleasedChart(t *testing.T) {
	const image = "registry.example.test/keelson:v1@sha256:0123"
	own := must.Get(Chart()).Version
	for release, want := range map[string]chartVersion{
		"v1.2.3":              {"1.2.3", own},
		"v0.0.1-rc.1":         {"0.0.1-rc.1", own},
		"v1.2.3-4-g708e6c3":   {own + "+v1.2.3-4-g708e6c3", ""},
		"v1.2.3-dirty":        {own + "+v1.2.3-dirty", ""},
		"0123456":             {own + "+0123456", ""},
		"nightly_2027+second": {own + "+nightly-2027-second", ""},
	} {
		chart := must.Get(must.Get(source.ChartFromFS(must.Get(charts.ForRelease(release, image)), name)).Load())
		got := chartVersion{chart.Metadata.Version, chart.Metadata.Annotations[charts.SourceVersionAnnotation]}
		if got != want || chart.Metadata.AppVersion != release || chart.Values["image"] != image {
			t.Errorf("%s: got %v for %s with the image %v, want %v", release, got, chart.Metadata.AppVersion, chart.Values["image"], want)
		}
	}
}

func TestWhichInstalledChartsAreLater(t *testing.T) {
	for name, tc := range map[string]struct {
		installed, own chartVersion
		later          bool
	}{
		"the same release":                         {chartVersion{"1.2.3", "0.5.0"}, chartVersion{"1.2.3", "0.5.0"}, false},
		"an earlier release":                       {chartVersion{"1.2.3-rc.1", "0.5.0"}, chartVersion{"1.2.3", "0.5.0"}, false},
		"a later release of the same source chart": {chartVersion{"1.10.0", "0.5.0"}, chartVersion{"1.2.3", "0.5.0"}, true},
		"a release, met by its source":             {chartVersion{"1.2.3", "0.5.0"}, chartVersion{"0.5.0", ""}, false},
		"a release, met by earlier source":         {chartVersion{"0.1.0", "0.6.0"}, chartVersion{"0.5.0", ""}, true},
		"source, met by a release with a low tag":  {chartVersion{"0.4.0", ""}, chartVersion{"0.1.0", "0.5.0"}, false},
		"later source, met by a release":           {chartVersion{"0.6.0", ""}, chartVersion{"1.2.3", "0.5.0"}, true},
		"untagged builds of the same source chart": {chartVersion{"0.5.0+fff", ""}, chartVersion{"0.5.0+aaa", ""}, false},
	} {
		err := tc.installed.refuseIfLater(tc.own)
		if tc.later != (err != nil) || err != nil && !strings.Contains(err.Error(), "a later Keelson") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
