package object

import (
	"reflect"
	"strings"
	"testing"
)

func FuzzParsePatterns(f *testing.F) {
	for _, seed := range []string{"", "db", "HelmChart/kube-system/db, cache\nNamespace//x", "a/b/c/d", " , /"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		patterns, err := ParsePatterns(text)
		if err != nil {
			return
		}
		var spelled []string
		for _, pattern := range patterns {
			spelled = append(spelled, pattern.String())
		}
		if again, err := ParsePatterns(strings.Join(spelled, ",")); err != nil || !reflect.DeepEqual(again, patterns) {
			t.Errorf("%q is spelled %q, which reads as %v: %v", text, spelled, again, err)
		}
	})
}
