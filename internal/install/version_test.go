package install_test

import (
	"testing"

	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/keelson-dev/keelson/internal/install"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// chartDigests has a line for each version of the chart, by which install tells a later Keelson's release.
var chartDigests = map[string]string{
	"0.1.0": "sha256:e8c87fa2209571fd3351338453987beac20cf628b3ab016890a74b128a68fed3",
	"0.2.0": "sha256:54afb9717293c43563b28561a8f464360f40086bd9877c86f7ba9c487266ca13",
	"0.3.0": "sha256:fbee7f7aaa6dd74730619f607d34b5f89e36ca0a15bc0d0e427732b789f12bbc",
	"0.4.0": "sha256:7d61e5c897076bee19c9d7875c71e812679148162226c11d7e061585244f51e0",
	"0.5.0": "sha256:861c44ca748335551b269517d948782e71919758e8fc3a583588d6adf11f8f0c",
}

func TestAChangedChartHasANewVersion(t *testing.T) {
	chart := must.Get(install.Chart())
	if chartDigests[chart.Version] != chart.ContentDigest {
		t.Errorf("chart %s has the digest %s; after a change, raise the version in Chart.yaml and add a line to chartDigests", chart.Version, chart.ContentDigest)
	}
}

func TestALaterOperatorIsLeftAlone(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	e.OK("install", "--image", image, "--no-wait")
	e.Namespace = "keelson-system"
	storage := driver.NewSecrets(e.Cluster.Client.CoreV1().Secrets(e.Namespace))
	installedBy := func(chartVersion string) {
		revision := e.Releases("keelson")[0]
		revision.Chart.Metadata.Version = chartVersion
		must.Succeed(t, storage.Update("sh.helm.release.v1.keelson.v1", revision))
	}

	installedBy("100.0.0")
	e.ExpectNoWrites(func() {
		for _, args := range [][]string{{"install", "--no-wait", "--replicas", "2"}, {"uninstall"}} {
			e.Fails(args, "a later Keelson installed the operator (chart 100.0.0", "use that keelson")
		}
	})
	installedBy("0.0.1")
	says(t, e.OK("install", "--no-wait", "--replicas", "2").Stdout, "revision 2")
}
