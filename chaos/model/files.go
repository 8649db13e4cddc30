package model

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"maps"
	"path"
	"slices"
	"strings"
)

// The names that the manifests use.
const (
	// Namespace holds every object that has one.
	Namespace = "model"
	// SetName is that of the set, and of the folder that is applied.
	SetName = "cluster"
	// Source is the name of the GitRepository, and of the folder with its files.
	Source = "repo"
)

// Files returns a commit's files by path, in the folders SetName and Source. url is the source's.
// In Git, a commit must be one push, so there the set holds only the source and the Kustomization Top.
func (s State) Files(mode Mode, url string) map[string]string {
	w := &writer{State: s, files: map[string]string{}}
	w.put(SetName, "source.toolkit.fluxcd.io/v1", "GitRepository", Source, "", fmt.Sprintf("spec: {interval: 1h, url: %q, ref: {branch: main}}", url))
	w.files[Source+"/README.md"] = "The folders of Kustomizations and layers, and the charts of HelmReleases.\n"
	if mode.UsesGit() {
		w.kustomization(SetName, Top)
	} else {
		w.members(SetName, Top)
	}
	return w.files
}

type writer struct {
	State
	files map[string]string
}

// put writes one object as a file of its own. metadata is further fields, each after a comma.
func (w *writer) put(folder, apiVersion, kind, name, metadata, body string) {
	if kind != AddonsLayer {
		metadata = ", namespace: " + Namespace + metadata
	}
	w.files[path.Join(folder, strings.ToLower(kind)+"-"+name+".yaml")] = fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s%s}\n%s\n", apiVersion, kind, name, metadata, body)
}

func (w *writer) members(folder, owner string) {
	for _, name := range w.Members(owner) {
		switch KindOf(name) {
		case ConfigMap:
			w.put(folder, "v1", ConfigMap, name, "", "data: "+w.data(name))
		case HelmChart:
			w.helmChart(folder, name)
		case HelmRelease:
			w.helmRelease(folder, name)
		case Kustomization:
			w.kustomization(folder, name)
		case AddonsLayer:
			w.layer(folder, name)
		}
	}
}

// sourceFolder writes the folder of a Kustomization or a layer. One that is empty says so, or it would stall.
func (w *writer) sourceFolder(owner string) {
	folder := path.Join(Source, owner)
	w.members(folder, owner)
	if len(w.Members(owner)) == 0 {
		w.files[folder+"/kustomization.yaml"] = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: []\n"
	}
}

func (s State) data(name string) string {
	if s[name].Has(Refused) {
		return fmt.Sprintf(`{value: "%d", "not a key": ""}`, s[name].Value)
	}
	return fmt.Sprintf(`{value: "%d"}`, s[name].Value)
}

// dependency returns the spec field that states an add-on's dependency, or else the annotation. field
// is the format of the API's own one, which can name only add-ons of the same kind.
func (w *writer) dependency(name, field string) (metadata, spec string) {
	switch on := w.State[name].DependsOn; {
	case on == "":
		return "", ""
	case KindOf(on) == KindOf(name) && field != "":
		return "", ", " + fmt.Sprintf(field, on)
	default:
		return fmt.Sprintf(", annotations: {keelson.dev/depends-on: %s}", RefOf(on)), ""
	}
}

const sourceRef = "{kind: GitRepository, name: " + Source + "}"

func (w *writer) kustomization(folder, name string) {
	metadata, spec := w.dependency(name, "dependsOn: [{name: %s}]")
	if w.State[name].Has(Generated) {
		w.put(folder, "source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", name, "", fmt.Sprintf(
			`spec: {sources: [{alias: repo, kind: GitRepository, name: %s}], artifacts: [{name: %s, copy: [{from: "@repo/%[2]s/**", to: "@artifact/"}]}]}`, Source, name))
		spec += fmt.Sprintf(", sourceRef: {kind: ExternalArtifact, name: %s}", name)
	} else {
		spec += fmt.Sprintf(", sourceRef: %s, path: ./%s", sourceRef, name)
	}
	if w.State[name].Has(Wait) {
		spec += ", wait: true"
	}
	w.put(folder, "kustomize.toolkit.fluxcd.io/v1", Kustomization, name, metadata, "spec: {interval: 1h, prune: true"+spec+"}")
	w.sourceFolder(name)
}

func (w *writer) layer(folder, name string) {
	metadata, spec := w.dependency(name, "prereqs: {dependsOn: [%s@1]}")
	w.put(folder, "kraan.io/v1alpha1", AddonsLayer, name, metadata,
		fmt.Sprintf(`spec: {version: "1", interval: 0s, source: {name: %s, namespace: %s, path: ./%s}%s}`, Source, Namespace, name, spec))
	w.sourceFolder(name)
}

func (w *writer) helmChart(folder, name string) {
	const apiVersion = "helm.cattle.io/v1"
	metadata, spec := w.dependency(name, "")
	if folder == SetName {
		w.putChart(folder, name)
		spec += "chart: ./" + name
	} else {
		spec += "chartContent: " + pack(w.chart(name))
	}
	if item := w.State[name]; item.Has(ValuesObject) {
		w.put(folder, apiVersion, "HelmChartConfig", name, "", "spec: {values: "+w.values(name)+"}")
	} else if item.Has(InlineValues) {
		spec += ", values: " + w.values(name)
	}
	w.put(folder, apiVersion, HelmChart, name, metadata, "spec: {"+spec+"}")
}

func (w *writer) helmRelease(folder, name string) {
	item := w.State[name]
	metadata, spec := w.dependency(name, "dependsOn: [{name: %s}]")
	if item.Has(ValuesObject) {
		w.put(folder, "v1", ConfigMap, name, "", fmt.Sprintf("data: {values.yaml: %q}", w.values(name)))
		spec += fmt.Sprintf(", valuesFrom: [{kind: ConfigMap, name: %s}]", name)
	} else if item.Has(InlineValues) {
		spec += ", values: " + w.values(name)
	}
	if item.Has(Remediation) {
		spec += ", install: {remediation: {remediateLastFailure: true}}, upgrade: {remediation: {remediateLastFailure: true}}"
	}
	if item.Has(ReleaseName) {
		spec += ", releaseName: " + w.Release(name)
	}
	w.putChart(Source, name)
	w.put(folder, "helm.toolkit.fluxcd.io/v2", HelmRelease, name, metadata,
		fmt.Sprintf("spec: {interval: 1h, chart: {spec: {chart: ./%s, sourceRef: %s}}%s}", name, sourceRef, spec))
}

// template makes the ConfigMaps and the failing hook that the values list.
const template = `{{- range $name, $data := .Values.configMaps }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}}
data: {{ toJson $data }}
{{- end }}
{{- with .Values.failOn }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $.Release.Name }}-hook
  labels: {sandbox.keelson.dev/simulate: fail}
  annotations: {helm.sh/hook: {{ quote . }}}
spec: {restartPolicy: Never, containers: [{name: main, image: registry.example.com/hook}]}
{{- end }}
`

func (s State) values(release string) string {
	var configMaps, failOn []string
	for _, name := range s.Members(release) {
		configMaps = append(configMaps, name+": "+s.data(name))
	}
	if s[release].Has(PreHookFails) {
		failOn = append(failOn, "pre-install", "pre-upgrade")
	}
	if s[release].Has(PostHookFails) {
		failOn = append(failOn, "post-install", "post-upgrade")
	}
	return fmt.Sprintf("{configMaps: {%s}, failOn: %q}", strings.Join(configMaps, ", "), strings.Join(failOn, ","))
}

func (s State) chartValues(release string) string {
	if item := s[release]; item.Has(InlineValues) || item.Has(ValuesObject) {
		return "{}"
	}
	return s.values(release)
}

// ChartVersion follows the content of a release's chart, since only a new version upgrades a HelmRelease.
func (s State) ChartVersion(release string) string {
	return fmt.Sprint("1.0.", crc32.ChecksumIEEE([]byte(s.chartValues(release))))
}

// chart returns the files of a release's chart, in a folder of its name.
func (s State) chart(name string) map[string]string {
	return map[string]string{
		name + "/Chart.yaml":         fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, s.ChartVersion(name)),
		name + "/values.yaml":        s.chartValues(name) + "\n",
		name + "/templates/all.yaml": template,
	}
}

func (w *writer) putChart(folder, name string) {
	for file, text := range w.chart(name) {
		w.files[path.Join(folder, file)] = text
	}
}

// pack returns files as a .tgz in base64. Writing to memory cannot fail.
func pack(files map[string]string) string {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))})
		_, _ = archive.Write([]byte(files[name]))
	}
	archive.Close()
	zipped.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}
