package ci_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
)

// The preset's queries are JSONata, which only Renovate can run.
func TestThePresetThatTheGuideExtends(t *testing.T) {
	guide := must.Get(os.ReadFile("../../docs/guides/pull-requests.md"))
	path := regexp.MustCompile(`"github>keelson-dev/keelson//([^"]+)"`).FindSubmatch(guide)
	if path == nil {
		t.Fatal("the guide extends no preset")
	}
	var preset struct {
		CustomManagers []struct {
			DatasourceTemplate  string
			ManagerFilePatterns []string
		}
	}
	if err := json.Unmarshal(must.Get(os.ReadFile("../../"+string(path[1])+".json")), &preset); err != nil {
		t.Fatal(err)
	}

	var datasources []string
	for _, manager := range preset.CustomManagers {
		datasources = append(datasources, manager.DatasourceTemplate)
		pattern := regexp.MustCompile(strings.Trim(manager.ManagerFilePatterns[0], "/"))
		for file, want := range map[string]bool{"addons/a.yaml": true, "a.yml": true, "a.yaml.orig": false} {
			if got := pattern.MatchString(file); got != want {
				t.Errorf("%s reads %s: got %t, want %t", manager.DatasourceTemplate, file, got, want)
			}
		}
	}
	if want := []string{"helm", "docker"}; !slices.Equal(datasources, want) {
		t.Errorf("got the datasources %v, want %v", datasources, want)
	}
}
