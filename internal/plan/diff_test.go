package plan

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) (value any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestDiff(t *testing.T) {
	for _, test := range []struct{ before, after, want string }{
		{`{a: 1}`, `{a: 1}`, `[]`},
		{`{a: {b: 1}}`, `{a: {b: "1"}}`, `[{a.b 1 1}]`},
		{`{}`, `{a: {b.c/d: x}}`, `[{a["b.c/d"] <nil> x}]`},
		{`{labels: {}, l: []}`, `{}`, `[]`},
		{`{}`, `{emptyDir: {}}`, `[{emptyDir <nil> map[]}]`},
		{`{l: [a, b]}`, `{l: [a, c]}`, `[{l[1] b c}]`},
		{`{l: [a]}`, `{l: [a, b]}`, `[{l [a] [a b]}]`},
		{`{l: [{name: a, v: 1}]}`, `{l: [{name: b}, {name: a, v: 2}]}`, `[{l[name=a].v 1 2} {l[name=b] <nil> map[name:b]}]`},
		{`{l: [{name: a}, {name: b}]}`, `{l: [{name: b}, {name: a}]}`, `[{l[order] [a b] [b a]}]`},
		{`{l: [{name: a, v: 1}, {name: a}]}`, `{l: [{name: a, v: 2}, {name: a}]}`, `[{l[0].v 1 2}]`},
	} {
		if got := fmt.Sprint(diff("", parse(t, test.before), parse(t, test.after))); got != test.want {
			t.Errorf("%s to %s: got %s, want %s", test.before, test.after, got, test.want)
		}
	}
}
