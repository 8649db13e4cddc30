package release

import (
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/version"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestAHostileTemplateFailsAlone(t *testing.T) {
	helm, target := New("test"), Target{APIs: cluster.NewAPIs(version.Info{GitVersion: "v1.34.0"}, nil)}
	render := func(template string) *Rendering {
		t.Helper()
		chart, err := source.ChartFromArchive(sourcetest.Chart(t, "demo", "1.0.0", map[string]string{"templates/all.yaml": template}))
		if err != nil {
			t.Fatal(err)
		}
		rendering, err := helm.Render(t.Context(), &Spec{Identity: Identity{Name: "demo", Namespace: "default"}}, chart, nil, target)
		if err != nil {
			t.Fatal(err)
		}
		return rendering
	}
	const slow = "{{ range until 4000 }}{{ range until 4000 }}{{ end }}{{ end }}"
	helm.RenderTimeout = time.Millisecond
	abandoned := render(slow)
	if abandoned.Err == nil || !strings.Contains(abandoned.Err.Error(), "did not render within 1ms") {
		t.Fatalf("the slow template gave %v", abandoned.Err)
	}
	helm.RenderTimeout = RenderTimeout
	if render(slow) != abandoned {
		t.Error("the same input was rendered again")
	}
	for template, want := range map[string]string{
		`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`: "nested reference",
		`{{ index (list) 3 }}`: "out of range",
	} {
		if err := render(template).Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %.200v, want %q", template, err, want)
		}
	}
	if sound := render("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: sound}"); sound.Err != nil || len(sound.Objects) != 1 {
		t.Errorf("a sound chart gave %d objects and %v", len(sound.Objects), sound.Err)
	}
}

func TestOnlyAnActionCallsLookup(t *testing.T) {
	for text, want := range map[string]bool{
		`{{ $a := lookup "v1" "Secret" "a" "b" }}`:    true,
		"{{- dig `}` (lookup\n`v1` `Secret` `a` `b`)": true,
		"{{ .Values.a }} # keys to lookup values":     false,
	} {
		if got := callsLookup(&chartv2.Chart{Templates: []*common.File{{Data: []byte(text)}}}); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}
