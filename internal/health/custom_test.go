package health

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/cluster"
)

func TestTheTextOfTheReadyColumn(t *testing.T) {
	for _, c := range []struct {
		spec, sort     string
		ready, unready []string
	}{
		{"{}", "string", []string{"3/3", "4/3", "0/0", "Yes", "True", "Running", "0", "nominal"}, []string{"0/3", "2 / 3", "No", "NotReady", "Not ready", "not_ready", "Failed", "Pending"}},
		{"{replicas: 3}", "string", []string{"3/3"}, []string{"0/0", "0"}},
		{"{replicas: 3}", "integer", []string{"1", "3"}, []string{"0", ""}},
		{"{replicas: 0}", "integer", []string{"0", ""}, nil},
		{"{}", "integer", []string{"0", ""}, nil},
	} {
		o := parse(t, "apiVersion: x.io/v1, kind: X, status: {seen: true}, spec: "+c.spec)
		for want, texts := range map[bool][]string{true: c.ready, false: c.unready} {
			for _, text := range texts {
				if got := judgeColumn(o, cluster.Cell{Type: c.sort, Text: text}); got.Ready != want {
					t.Errorf("spec %s, %s %q: got %+v", c.spec, c.sort, text, got)
				}
			}
		}
	}
}

func TestAStatusOfUnusualTypes(t *testing.T) {
	for status, want := range map[string]string{
		"{observedGeneration: '2'}":          "",
		"{observedGeneration: '1'}":          "latest observed generation is 1",
		"{observedGeneration: abc12}":        "",
		"{observedGeneration: '7654321098'}": "",
		"{observedGeneration: abc12, conditions: [{type: Ready, status: 'False', message: no key}]}": "is not ready: no key",
		"{conditions: [{type: Ready, status: true}]}":                                                "",
		"{conditions: [Started, {type: Ready, status: false, reason: 7, message: no key}]}":          "is not ready: no key",
		"{conditions: [{type: Ready, status: 'True', observedGeneration: '1'}]}":                     "is of generation 1",
		"{conditions: {of: another shape}}":                                                          "",
		"Running":                                                                                    "",
	} {
		o := parse(t, "apiVersion: x.io/v1, kind: X, status: "+status)
		got := Compute(o)
		if got.Ready {
			got = judgeGeneration(o)
		}
		if got.Ready != (want == "") || !strings.Contains(got.Message, want) {
			t.Errorf("%s: got %+v, want %q", status, got, want)
		}
	}
}
