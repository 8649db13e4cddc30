package substitute

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var variables = Variables{Values: map[string]string{"v": "Hello", "empty": "", "lines": "a\nb", "nested": "${v}", "file": "a/b/c.tar.gz"}}

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"${v} $v $(v)":                       "Hello $v $(v)",
		"$${v} $$ $$$$":                      "${v} $ $$",
		"${no:=d} ${no:-d} ${no=d}":          "d d d",
		"${empty:=d} ${empty}|${no:=${v}}":   "d |Hello",
		"${lines} ${nested}":                 "ab ${v}",
		"${#v} ${v^^} ${v,} ${v:1} ${v:1:2}": "5 HELLO hello ello el",
		"${file%%.*} ${v/l/L} ${v//l/L}":     "a/b/c HeLlo HeLLo",
	} {
		if got, _, err := variables.Text(text); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestErrorsNameTheVariable(t *testing.T) {
	for text, want := range map[string]string{
		"${v} ${missing}": "${missing} is not defined",
		"${my-name}":      "${my-name} is not a variable",
		"${a.b}":          "${a.b} is not a variable",
		"${}":             "${} is not closed",
		"${v} ${open":     "${open} is not closed",
	} {
		_, _, err := variables.Text(text)
		failure, ok := errors.AsType[*Error](err)
		if !ok || !strings.HasPrefix(err.Error(), want) || failure.Undefined != strings.Contains(want, "defined") {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestLenientReadsUndefinedAsEmpty(t *testing.T) {
	if got, _, err := (Variables{Lenient: true}).Text("a${missing}b"); got != "ab" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestUnknownVariablesStay(t *testing.T) {
	v := variables
	v.Unknown = func(name string) bool { return strings.HasPrefix(name, "far") }
	got, left, err := v.Text("${v} ${far:=d} ${no:=${farther}} $${far} ${far}")
	if got != "Hello ${far:=d} ${no:=${farther}} ${far} ${far}" || !slices.Equal(left, []string{"far", "farther"}) || err != nil {
		t.Errorf("got %q, %v, %v", got, left, err)
	}
}

func TestAValueDecidesItsType(t *testing.T) {
	v := Variables{Values: map[string]string{"n": "1", "on": "on", "quoted": `"1"`, "empty": "", "key": "k"}}
	got, err := v.Apply(map[string]any{"data": map[string]any{"a": "${n}", "b": "${on}", "c": "${quoted}", "d": "${empty}", "${key}": "x${n}"}})
	want := Result{
		Object:  map[string]any{"data": map[string]any{"a": int64(1), "b": true, "c": "1", "d": nil, "k": "x1"}},
		Retyped: []string{"data.a", "data.b", "data.d"},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestBrokenYAMLQuotesNoValue(t *testing.T) {
	_, err := Variables{Values: map[string]string{"v": "*hunter2: ["}}.Apply(map[string]any{"a": "${v}"})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestCheckRefusesUnusableNames(t *testing.T) {
	for name, valid := range map[string]bool{"a_1": true, "_": true, "1a": false, "a-b": false, "": false} {
		if err := (Variables{Values: map[string]string{name: ""}}).Check(); (err == nil) != valid {
			t.Errorf("%q: got %v", name, err)
		}
	}
}
