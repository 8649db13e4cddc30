package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"
)

// A tool installs releases and waits until they are ready.
type tool struct {
	name string
	// command runs in a folder that holds the folder "chart" and the file.
	command []string
	// plan, if set, is the command that only says what would change.
	plan []string
	// start, in place of a command, runs controllers.
	start func(context.Context, runner) (*resident, error)
	file  string
	// content is the file's template, over a list of releases.
	content string
}

// allTools lists Keelson first: the others are compared with it. Flux is left out without its folder.
func allTools(keelson, flux string, concurrency int) []tool {
	self, _ := os.Executable() // Without it, the floor fails to start.
	tools := []tool{keelsonTool(keelson), helmfileTool(concurrency), {
		name: floorCommand, command: []string{self, floorCommand}, file: floorFile,
		content: `[{{ range $i, $r := . }}{{ if $i }},{{ end }}{"Name": "{{ .Name }}", "Message": "{{ .Message }}", "Needs": "{{ .Needs }}"}{{ end }}]`,
	}}
	if flux != "" {
		tools = append(tools, tool{name: "flux", start: startFlux(flux), file: "releases.yaml", content: fluxReleases})
	}
	return tools
}

func keelsonTool(keelson string) tool {
	return tool{
		name:    "keelson",
		command: []string{keelson, "apply", "-f", "."},
		plan:    []string{keelson, "plan", "-f", ".", "--exit-code"},
		file:    "addons.yaml",
		content: `{{ range . }}---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: {{ .Name }}
  namespace: ` + namespace + `
  {{- with .Needs }}
  annotations:
    keelson.dev/depends-on: {{ . }}
  {{- end }}
spec:
  chart: ./chart
  valuesContent: |
    message: {{ .Message }}
{{ end }}`,
	}
}

func helmfileTool(concurrency int) tool {
	return tool{
		name: "helmfile",
		// The chart has no dependencies, so spare helmfile a helm process for each release.
		command: []string{"helmfile", "sync", "--wait", "--skip-deps", fmt.Sprintf("--concurrency=%d", concurrency)},
		file:    "helmfile.yaml",
		content: `releases:
{{- range . }}
  - name: {{ .Name }}
    namespace: ` + namespace + `
    chart: ./chart
    values:
      - message: {{ .Message }}
    {{- with .Needs }}
    needs: [` + namespace + `/{{ . }}]
    {{- end }}
{{- end }}
`,
	}
}

// suits reports whether a tool has a part in a scenario. Controllers run in the cluster, so have no
// latency to it, and the floor knows only the small chart.
func (t tool) suits(s scenario) bool {
	return (!s.plan || t.plan != nil) && (s.latency == 0 || t.start == nil) && (s.crds == 0 || t.name != floorCommand) &&
		(!s.alone || t.name == "keelson" || t.name == floorCommand)
}

func (t tool) String() string { return t.name }

// declare writes the tool's file for these releases.
func (t tool) declare(dir string, releases []release) error {
	var content strings.Builder
	if err := template.Must(template.New(t.file).Parse(t.content)).Execute(&content, releases); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, t.file), []byte(content.String()), 0o644)
}
