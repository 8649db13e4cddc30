package flux

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestARevisionFitsARef(t *testing.T) {
	for _, test := range []struct {
		revision, ref string
		want          bool
	}{
		{"main@sha1:abc1", "", true},
		{"", "branch: main", true},
		{"main@sha1:abc1", "branch: main", true},
		{"main@sha1:abc1", "branch: next", false},
		{"main@sha1:abc1", "branch: main, tag: v1", false},
		{"v1@sha1:abc1", "branch: main, tag: v1", true},
		{"refs/pull/1/head@sha1:abc1", "name: refs/pull/1/head, semver: 1.x", true},
		{"v1.2.0@sha1:abc1", "semver: 1.x", true},
		{"1.2.0_build@sha256:abc1", "semver: 1.x", true},
		{"v1.2.0@sha1:abc1", "semver: 2.x", false},
		{"main@sha1:abc1", "semver: 2.x", false},
		{"main@sha1:abc1", "branch: main, commit: abc1", true},
		{"sha1:abc1", "commit: def2", false},
		{"sha1:abc1", "branch: main", false},
		{"sha256:abc1", "digest: 'sha256:abc1'", true},
		{"latest@sha256:abc1", "digest: 'sha256:def2'", false},
	} {
		var source unstructured.Unstructured
		must.Succeed(t, yaml.Unmarshal([]byte("{apiVersion: v1, kind: Source, metadata: {name: s}, spec: {ref: {"+test.ref+"}}}"), &source))
		if got := (Reported{name: test.revision}).Fits(object.FromUnstructured(&source)); got != test.want {
			t.Errorf("%s and {%s}: got %t, want %t", test.revision, test.ref, got, test.want)
		}
	}
}
