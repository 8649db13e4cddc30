package outdated

import (
	"errors"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/source"
)

func TestNewestVersion(t *testing.T) {
	for _, test := range []struct {
		name          string
		names         naming
		current, all  string
		newest, dated string
	}{
		{"by number, not by text", chartVersions, "1.9.0", "1.9.0 1.10.0 1.2.0", "1.10.0", ""},
		{"no pre-release for a stable pin", chartVersions, "1.0.0", "1.0.0 2.0.0-rc.1", "1.0.0", ""},
		{"pre-releases for a pre-release", chartVersions, "2.0.0-rc.2", "2.0.0-rc.10 2.0.0-rc.2 1.0.0", "2.0.0-rc.10", ""},
		{"a release follows its pre-release", chartVersions, "2.0.0-rc.1", "2.0.0-rc.2 2.0.0", "2.0.0", ""},
		{"v makes nothing newer", chartVersions, "1.0.0", "v1.0.0", "1.0.0", ""},
		{"v may be dropped", gitTags, "v1.0.0", "v1.0.0 1.1.0", "1.1.0", ""},
		{"the pin's spelling wins", gitTags, "1.0.0", "v1.1.0 1.1.0", "1.1.0", ""},
		{"build metadata makes nothing newer", chartVersions, "1.0.0+a", "1.0.0+b", "1.0.0+a", ""},
		{"an underscore is no pre-release", registryTags, "1.0.0_up1", "1.1.0_up2-x", "1.1.0_up2-x", ""},
		{"a chart may move to years", chartVersions, "5.2.1", "2024.1.0", "2024.1.0", ""},
		{"dates are another series", gitTags, "v1.0.0", "v1.1.0 2024.01.02 2023-05-01 20250101", "v1.1.0", "2024.01.02"},
		{"dashed dates", gitTags, "2024-01-31", "2024-02-01 2023-12-31 v9.0.0", "2024-02-01", ""},
		{"plain dates", registryTags, "20240131", "20240201 98765432 1.2.3", "20240201", ""},
		{"a prefix names a series", gitTags, "k3s-chart-1.0.0", "k3s-chart-1.1.0 v9.0.0 api/v8.0.0", "k3s-chart-1.1.0", ""},
		{"other tags are passed over", registryTags, "1.0.0", "latest main 1234567 9 9.1 sha256-12.sig main-abc-1700000000", "1.0.0", ""},
		{"a moving tag has its patches", registryTags, "1.2", "1.2 1.2.9", "1.2", ""},
		{"a moving tag is followed by one", registryTags, "1.2", "1.3.4 1.3 1.2", "1.3", ""},
		{"a Git tag does not move", gitTags, "v1.2", "v1.2 v1.2.1", "v1.2.1", ""},
		{"no order", registryTags, "latest", "latest 1.0.0 1.1.0 2.0.0-rc.1", "1.1.0", ""},
	} {
		got := compareWith(test.current, strings.Fields(test.all), test.names)
		if got.newest != test.newest || got.dated != test.dated || got.ordered != (test.current != "latest") {
			t.Errorf("%s: got %+v, want %s and %q", test.name, got, test.newest, test.dated)
		}
	}
}

func TestStatus(t *testing.T) {
	published := []string{"1.0.0", "1.1.0"}
	for _, test := range []struct {
		wanted, match, installed string
		err                      error
		want                     Status
	}{
		{"1.1.0", "1.1.0", "", nil, Current},
		{"1.0.0", "1.0.0", "", nil, Outdated},
		{"1.x", "1.1.0", "", nil, Current},
		{"1.x", "1.1.0", "1.0.0", nil, Outdated},
		{"1.x", "1.1.0", "1.1.0+0123456789ab", nil, Current},
		{"0.9.0", "", "", nil, Outdated},
		{"3.0.0", "", "", nil, Unknown},
		{"3.x", "", "", nil, Unknown},
		{"3.0.0", "", "1.0.0", nil, Unknown},
		{"latest", "latest", "", nil, Unversioned},
		{"1.1.0", "1.1.0", "", errors.New("unreachable"), Unknown},
	} {
		f := facts{installed: test.installed, err: test.err, versions: source.Versions{Wanted: test.wanted, Match: test.match, All: published}}
		if got := f.decide(); got.Status != test.want || got.Newest != "1.1.0" || (got.Error != "") != (test.want == Unknown) {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}
