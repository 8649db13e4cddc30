package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/object"
)

func TestFileNamesAreSafeUniqueAndStable(t *testing.T) {
	safe, long := regexp.MustCompile(`^helmchart_[a-z0-9._+-]{1,230}$`), strings.Repeat("a", 252)
	names, seen := fileNames{}, map[string]bool{}
	for _, key := range [][2]string{{"a", "b"}, {"a", "B"}, {"", "a_b"}, {"a-b", "c"}, {"a", "b-c"}, {"..", "../../x"}, {"a", `c:\x`}, {"a", "é"}, {"a", long + "1"}, {"a", long + "2"}} {
		ref := object.Ref{Kind: "HelmChart", Namespace: key[0], Name: key[1]}
		name := names.take(ref)
		if alone := (fileNames{}).take(ref); !safe.MatchString(name) || seen[name] || name != alone {
			t.Errorf("%q is named %q, and alone %q", key, name, alone)
		}
		seen[name] = true
	}
	if name := names.take(object.Ref{Group: "other", Kind: "HelmChart", Namespace: "a", Name: "b"}); name != "helmchart_a_b+2" {
		t.Errorf("the same kind of another group is named %q", name)
	}
}
