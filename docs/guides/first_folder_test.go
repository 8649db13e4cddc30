package guides

import (
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestFirstFolder(t *testing.T) {
	g := newGuide(t, "first-folder")
	g.Copy("examples/addons", "examples/addons")
	ingress := g.Object("apps/v1", "Deployment", "example/ingress")
	g.After("keelson run", func() {
		ingress.Patch(`{"spec": {"replicas": 5}}`)
		ingress.Await("{.spec.replicas}", "2")
	})
	g.Follow()
	ingress.ExpectAbsent()
	g.Object("v1", "Namespace", "example").ExpectAbsent()
}

func TestInit(t *testing.T) {
	sandboxtest.SkipIfShort(t)
	t.Parallel()
	e := keelsontest.Offline(t)
	e.Fails([]string{"init", "--branch", "main"}, "need --git")
	e.Fails([]string{"init", "--git", ""}, "--git: the URL must start with")

	result := e.OK("init", "--git", "https://me:hunter2@git.example.com/platform.git")
	rendered := e.OK("render", "-f", "addons", "--no-charts", "--strict", "--source", "origin=.").Stdout
	if strings.Contains(result.String()+rendered, "hunter2") || !strings.Contains(result.Stderr, "create secret generic git-credentials") {
		t.Errorf("the password must be left to a Secret: %s\n%s", result, rendered)
	}
	e.Fails([]string{"init"}, "addons already has manifests")

	t.Log("the example's chart is valid once it is uncommented")
	_, chart, _ := strings.Cut(e.Read("addons/example.yaml"), "# ---\n")
	e.Write("web.yaml", regexp.MustCompile(`(?m)^# `).ReplaceAllString(chart, ""))
	if out := e.OK("validate", "-f", "web.yaml", "--strict").Stdout; !strings.HasPrefix(out, "1 object checked") {
		t.Errorf("got %q", out)
	}
}
