package helmchart_test

import (
	"fmt"
	"strings"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// layered sets up a chart in which layer n sets the keys from n upwards, and returns its fields.
func (s *site) layered() (spec []string, want string) {
	layer := func(n int) string {
		var pairs []string
		for key := n; key <= 8; key++ {
			pairs = append(pairs, fmt.Sprintf("k%d: %d", key, n))
		}
		return "{" + strings.Join(pairs, ", ") + "}"
	}
	s.Create(stream(
		secret("one", fmt.Sprintf("z: %q, a: %q", layer(3), layer(4))), secret("two", fmt.Sprintf("a: %q", layer(7))),
		config(fmt.Sprintf("valuesContent: %q, values: %s, valuesSecrets: [{name: two, keys: [a]}]", layer(5), layer(6))),
	))
	files := templates(showValues)
	files["values.yaml"] = layer(0)
	return []string{
		content(s.pack("1.0.0", files)), fmt.Sprintf("valuesContent: %q", layer(1)), "values: " + layer(2),
		"valuesSecrets: [{name: one, keys: [z, a]}, {name: absent}, {name: chart-values-app, keys: [a]}]", "set: {k8: 8, text: 'a,b'}",
	}, `{"k0":0,"k1":1,"k2":2,"k3":3,"k4":4,"k5":5,"k6":6,"k7":7,"k8":8,"text":"a,b"}`
}

func everyLayerInOrder(s *site) {
	spec, want := s.layered()
	s.put(spec...)
	s.awaitRevision(1)
	s.shown.Expect(shownValues, want)
}

func secretsAreWatchedUnlessIgnored(s *site) {
	s.put(s.inline(showValues), "valuesSecrets: [{name: watched, keys: [v]}, {name: ignored, keys: [v], ignoreUpdates: true}]")
	s.chart.Await(readyMessage, "waits for Secret NAMESPACE/watched, which does not exist")
	s.Create(secret("watched", "other: x"))
	s.chart.Await(readyMessage, `waits for key "v" in Secret NAMESPACE/watched`)
	s.Create(secret("watched", "v: 'a: 1'"))
	s.awaitRevision(1)
	s.Create(secret("ignored", "v: 'b: 1'"))
	// A warning shows that the chart has been built again.
	s.chart.Patch(`{"spec":{"securityContext":{}}}`)
	s.chart.AwaitContains(warningText, "securityContext has no effect")
	s.shown.Expect(shownValues, `{"a":1}`)
	s.Create(secret("watched", "v: 'a: 2'"))
	s.awaitRevision(2)
	s.shown.Expect(shownValues, `{"a":2,"b":1}`)
}

func deletingAConfigResetsValues(s *site) {
	s.Create(config("values: {a: 1}"))
	s.put(s.inline(showValues))
	s.awaitRevision(1)
	s.Object("helm.cattle.io/v1", "HelmChartConfig", "app").Delete()
	s.awaitRevision(2)
	s.shown.Expect(shownValues, "{}")
}

func secretsAreNeverShown(s *site, operator *keelsontest.Process) {
	const given, made = "hunter2_given", "hunter2_made"
	s.Create(secret("values", "v: 'password: "+given+"'"))
	secrets := "valuesSecrets: [{name: values, keys: [v]}]"
	s.put(s.inline(`{{ fail (print "refused " .Values.password) }}`), secrets)
	s.chart.AwaitContains(readyMessage, "refused ***")

	// The server quotes an invalid name, and Helm stores that error on the revision.
	s.put(s.inline(secret("made", "a: "+made), "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: s}",
		"apiVersion: v1\nkind: Service\nmetadata: {name: s}\nspec: {ports: [{name: {{ .Values.password }}, port: 1}, {name: "+made+", port: 2}]}"),
		secrets, "failurePolicy: abort")
	s.chart.Await(failedReason, "RetriesExceeded")
	s.chart.AwaitContains(readyMessage, `Invalid value: "***"`)
	s.Create(secret("values", "v: '{password: "+given+"'"))
	s.chart.AwaitContains(readyMessage, "is not a YAML map")

	for place, text := range map[string]string{
		"status": s.chart.Field("{.status}"), "events": s.events(), "log": operator.Stderr(), "history": s.Releases("app")[0].Info.Description,
		"status command": s.Run("status", "-n", "NAMESPACE").String(), "record": s.record(1).Field("{.metadata}"),
	} {
		if strings.Contains(text, "hunter2") {
			s.t.Errorf("the %s shows a secret: %s", place, text)
		}
	}
}
