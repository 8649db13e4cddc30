package source

import (
	"regexp"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/manifest"
)

var (
	// readByHelm matches the files of a chart and its subcharts from which Helm makes objects.
	readByHelm     = lazy.Regexp(`^(charts/[^/]+/)*((templates|crds)/.*\.(ya?ml|json)|values\.yaml)$`)
	helperTemplate = regexp.MustCompile(`^(charts/[^/]+/)*templates/(.*/)?_[^/]*$`)
	subchart       = regexp.MustCompile(`^charts/([^/._][^/]*)$`)
)

// checkChartFolder refuses what a failed download or checkout leaves in a chart. Helm would take it
// for a chart with fewer objects, and an upgrade would delete the rest. folders lists the empty ones.
func checkChartFolder(content files, folders []string) error {
	for _, name := range content.names() {
		// A helper template may well hold a web page.
		isHelper := strings.HasSuffix(name, ".tpl") || helperTemplate.MatchString(name)
		if isHelper && !manifest.IsLFSPointer(content[name]) || !isHelper && !readByHelm().MatchString(name) {
			continue
		}
		if cause := manifest.Damage(content[name]); cause != "" {
			return fail(permanent, "%s: %s", name, cause)
		}
	}
	var metadata chart.Metadata
	_ = yaml.Unmarshal(withoutBOM(content[chartFile]), &metadata) // Loading the chart reports that.
	declares := func(name string) bool {
		return content["requirements.yaml"] != nil || slices.ContainsFunc(metadata.Dependencies, func(d *chart.Dependency) bool { return d != nil && (name == "" || d.Name == name) })
	}
	bundles := slices.ContainsFunc(content.names(), func(name string) bool { return strings.HasPrefix(name, "charts/") || strings.HasPrefix(name, "crds/") })
	for _, name := range folders {
		switch match := subchart.FindStringSubmatch(name); {
		case readByHelm().MatchString(name):
			return fail(permanent, "%s is a link whose target is not in the source; replace it with the file, or delete the link", name)
		case match != nil && !declares(match[1]):
			return fail(permanent, "%s is empty or a link; restore its files (for a submodule, run git submodule update --init), or delete it", name)
		case name == "templates" && !declares("") && !bundles:
			return fail(permanent, "templates/ is empty, so an upgrade would delete every object; restore its files, or to install nothing delete the folder")
		}
	}
	return nil
}
