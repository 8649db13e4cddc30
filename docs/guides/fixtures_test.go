package guides

import (
	"fmt"
	"path/filepath"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// webHelmChart is an add-on of the chart that ServeWebChart publishes.
const webHelmChart = `apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: web
  namespace: default
spec:
  repo: https://charts.example.com
  chart: web
  version: 1.0.0
`

// ServeWebChart publishes the chart web at https://charts.example.com, in the versions 1.0.0 and 1.1.0.
// It has a Deployment with the value replicas, whose image's tag is the chart's version.
func (g *guide) ServeWebChart() {
	charts := sourcetest.NewRepository(g.t, sourcetest.Options{})
	for _, version := range []string{"1.0.0", "1.1.0"} {
		charts.Add(sourcetest.Chart(g.t, "web", version, map[string]string{"values.yaml": "replicas: 1", "templates/web.yaml": `
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec: {containers: [{name: web, image: "registry.example.com/web:{{ .Chart.Version }}"}]}
`}))
	}
	g.Serve("charts.example.com", charts.Host)
}

// ServeGit serves an empty repository at https://git.example.com/platform.git. It is private, with the password in
// $GIT_TOKEN, and the shell's git is logged in.
func (g *guide) ServeGit() {
	const token = "hunter2"
	server := sourcetest.NewGitServer(g.t, sourcetest.Options{Username: "git", Password: token})
	server.NewRepo("platform").Git("config", "http.receivepack", "true")
	g.Serve("git.example.com", server.Host)
	g.Sh("GIT_TOKEN=" + token + `
git config --global credential.helper store
echo "https://git:$GIT_TOKEN@git.example.com" >~/.git-credentials`)
}

// CreateCRDs installs the CRDs of the API groups that match a pattern, as an original does: without Keelson's mark.
func (g *guide) CreateCRDs(groups string) {
	g.Sh(fmt.Sprintf(`for crd in %q/%s_*.yaml; do kubectl create -f "$crd"; done
kubectl wait crd --all --for condition=Established`, must.Get(filepath.Abs("../../api/crds")), groups))
}
