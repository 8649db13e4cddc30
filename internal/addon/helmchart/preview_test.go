package helmchart_test

import (
	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func thePreviewIsOfAnUpgrade(s *site) {
	const onlyUpgrades = `{{ if .Release.IsInstall }}{{ fail "install an earlier version first" }}{{ end }}`
	const onlyInstalls = `{{ if .Release.IsUpgrade }}{{ fail "give the password" }}{{ end }}`
	s.Write("app.yaml", helmChart("app", s.inline(onlyInstalls+showValues)))
	s.Apply()
	s.expectText(s.Apply().Stderr, "!password")
	s.Write("app.yaml", helmChart("app", s.inline(onlyUpgrades+showValues, keelsontest.ConfigMap("revision-{{ .Release.Revision }}", ""))))
	s.expectText(s.plan(), "revision-2")
	s.Apply()
	s.Object("v1", "ConfigMap", "revision-2").UID()
	s.expectText(s.plan(), "!revision-3")
	s.Write("app.yaml", helmChart("app", s.inline(onlyInstalls+showValues)))
	s.Fails(applyAll, "give the password")
	s.ExpectHistory("app", "1 superseded, 2 deployed")
}

// The object that the lookup brings has no CRD, so the release must wait for that and not fail.
func thePreviewLooksUpAgain(s *site) {
	chart := s.inline(`{{ if lookup "v1" "ConfigMap" .Release.Namespace "first" }}`+widget("late")+`{{ end }}`, showValues)
	s.Create(annotated(helmChart("app", chart), "keelson.dev/depends-on: first"))
	s.chart.AwaitContains(readyMessage, "first")
	s.Create(helmChart("first", s.inline(keelsontest.ConfigMap("first", ""))))
	s.chart.AwaitContains(readyMessage, "waits for the CRD of Widget NAMESPACE/late")
	s.ExpectHistory("app", "")
}

func otherTemplatesAreNotAdopted(s *site) {
	s.check(s.installAsK3s(s.pack("1.0.0", templates(keelsontest.ConfigMap("a", "old"))), nil))
	s.Write("app.yaml", helmChart("app", s.inline(keelsontest.ConfigMap("a", "new"))))
	s.expectText(s.plan(), "new", "!with no new revision")
	s.Apply()
	s.Object("v1", "ConfigMap", "a").Expect("{.data.key}", "new")
}

func subchartsAreComparedByTheirObjects(s *site) {
	with := func(level string) []byte {
		return s.pack("1.0.0", map[string]string{
			"charts/sub/Chart.yaml": "apiVersion: v2\nname: sub\nversion: 1.0.0",
			"charts/sub/templates/all.yaml": stream(keelsontest.ConfigMap("sub", level),
				secret("varies", `a: {{ randAlpha 20 }}, b: "{{ now }}", c: "{{ lookup "v1" "ConfigMap" .Release.Namespace "sub" | empty }}"`)),
		})
	}
	s.check(s.installAsK3s(with("old"), nil))
	s.Write("app.yaml", helmChart("app", content(with("old"))))
	s.expectText(s.plan(), "with no new revision")
	s.Write("app.yaml", helmChart("app", content(with("new"))))
	s.Apply()
	s.Object("v1", "ConfigMap", "sub").Expect("{.data.key}", "new")
}
