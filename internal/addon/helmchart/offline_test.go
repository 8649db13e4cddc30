package helmchart_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func TestLayersMergeAsHelmsValuesFiles(t *testing.T) {
	e := keelsontest.Offline(t)
	files := templates(strings.Replace(showValues, "name: shown", "name: '{{ .Release.Name }}'", 1))
	files["values.yaml"] = "{map: {a: 0, b: 0}, list: [0, 0]}"
	e.WriteChart("demo", files)
	cases := []struct{ spec, want string }{
		{"valuesContent: '# nothing', values: null", `{"list":[0,0],"map":{"a":0,"b":0}}`},
		{"valuesContent: 'map: {a: 1, c: 1}', values: {map: {c: 2}}", `{"list":[0,0],"map":{"a":1,"b":0,"c":2}}`},
		{"valuesContent: 'list: [1, 1, 1]', values: {list: [2]}", `{"list":[2],"map":{"a":0,"b":0}}`},
		{"valuesContent: 'map: {a: null}', set: {list: 'null'}", `{"map":{"b":0}}`},
		{`valuesContent: "list: [1]\n---\nmap: {a: 2}"`, `{"list":[1],"map":{"a":2,"b":0}}`},
		{"values: {list: [1, 1]}, set: {'list[1]': 2, map.a: '3'}", `{"list":[1,2],"map":{"a":"3","b":0}}`},
	}
	for i, c := range cases {
		e.Write(fmt.Sprint(i, ".yaml"), helmChart(fmt.Sprint("case-", i), "chart: charts/demo", c.spec))
	}
	var list struct{ Items []corev1.ConfigMap }
	if err := json.Unmarshal([]byte(e.OK("render", "-f", ".", "-o", "json").Stdout), &list); err != nil || len(list.Items) != len(cases) {
		t.Fatal(err, list)
	}
	for _, item := range list.Items {
		i, _ := strconv.Atoi(strings.TrimPrefix(item.Name, "case-"))
		if got := item.Data["values"]; got != cases[i].want {
			t.Errorf("%s gives %s, want %s", cases[i].spec, got, cases[i].want)
		}
	}
}

func TestBadFieldsAreNamed(t *testing.T) {
	e := keelsontest.Offline(t)
	e.WriteChart("demo", nil)
	e.Write("all.yaml", stream(
		helmChart("a", "chart: charts/demo", "valuesContent: '- a list'"), helmChart("b", "chartContent: '***'"),
		helmChart("c", "chart: charts/absent"), helmChart("d", "chart: charts/demo", "set: {a: true}"),
		helmChart("e", "chart: charts/demo", "helmVersion: v2"), helmChart("f", "chart: charts/demo", "set: {a: '$$'}"),
		helmChart(strings.Repeat("g", 51), "chart: charts/demo", "jobImage: registry.example.com/klipper-helm"),
	))
	e.Fails([]string{"validate", "-f", "."}, "valuesContent is not a YAML map", "chartContent is not base64", "there is no chart at",
		"all.yaml:19", `helmVersion "v2" is not supported`, `set "a" is taken as written`, "too long for a Job")
}

func TestBadJobFlagsAreRefused(t *testing.T) {
	e := keelsontest.Offline(t)
	e.Fails([]string{"run", "--helm-executor=pod"}, `unknown Helm executor "pod"`)
	e.Fails([]string{"run", `--job-resources={"limit":{}}`, "--job-tolerations=["}, "--job-resources", `unknown field "limit"`, "--job-tolerations")
}
