package manifest

import (
	"bytes"
	"io"
	"path/filepath"
	"slices"
	"strings"

	helmloader "helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
)

// This file merges a HelmChart's values files into its valuesContent as it is loaded. So the stored
// object is complete, and whatever carries or compares objects needs to know nothing of the files.

var valuesFilesField = []string{"metadata", "annotations", helmv1.AnnotationValuesFiles}

// plainFile is a file that was read for its objects, with the range of the problems that this gave.
type plainFile struct {
	name     string
	from, to int
}

// valuesFilesOf returns the paths that a HelmChart lists, and whether it has the annotation.
func valuesFilesOf(o Object) (paths []string, annotated bool) {
	value, annotated, _ := unstructured.NestedFieldNoCopy(o.Object, valuesFilesField...)
	if kind := o.GroupVersionKind(); !annotated || kind.Group != helmv1.SchemeGroupVersion.Group || kind.Kind != helmv1.HelmChartKind {
		return nil, false
	}
	list, _ := value.(string)
	for path := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		if path = strings.TrimSpace(path); path != "" {
			paths = append(paths, filepath.FromSlash(path))
		}
	}
	return paths, true
}

// inlineValuesFiles completes the HelmCharts of a load, and forgets what it made of their values files as manifests.
func (l *loader) inlineValuesFiles() {
	holdsChart := map[string]bool{}
	for _, o := range l.objects {
		if _, annotated := valuesFilesOf(o); annotated {
			holdsChart[o.file], holdsChart[o.Root] = true, true
		}
	}
	if len(holdsChart) == 0 || l.halted {
		return
	}
	used := map[string]bool{}
	for i := range l.objects {
		l.inlineValues(&l.objects[i], holdsChart)
		for _, resolved := range l.objects[i].ValuesFiles {
			used[resolved] = true
		}
	}
	l.forgetManifests(used)
}

func (l *loader) inlineValues(chart *Object, holdsChart map[string]bool) {
	paths, annotated := valuesFilesOf(*chart)
	if !annotated {
		return
	}
	at, before := chart.At(valuesFilesField...), len(l.problems)
	if len(paths) == 0 {
		l.problems.Errorf(at, "%s must be a string that lists files, with commas between them", helmv1.AnnotationValuesFiles)
	} else if chart.Object["sops"] != nil {
		l.problems.Errorf(at, "a HelmChart that is encrypted with SOPS cannot have values files; put its secret values in a Secret, and list that in valuesSecrets")
	}
	var merged mergedValues
	for _, path := range paths {
		file, cause := l.findValuesFile(*chart, path)
		if cause == "" && holdsChart[file.resolved] {
			cause = "this is a manifest"
		}
		if cause != "" {
			l.problems.Errorf(at, "values file %s: %s", file.name, cause)
			continue
		}
		chart.ValuesFiles = append(chart.ValuesFiles, file.resolved)
		if data, ok := l.readFile(file); ok {
			l.mergeValuesFile(&merged, file.name, data)
		}
	}
	inline := &loader{}
	if content, _, _ := unstructured.NestedFieldNoCopy(chart.Object, "spec", "valuesContent"); content != nil {
		text, isText := content.(string)
		inline.mergeValues(&merged, "", []byte(text))
		if !isText || inline.problems.HasErrors() {
			l.problems.Errorf(chart.At("spec", "valuesContent"), "valuesContent must be a string that holds a YAML map, with no duplicate key")
		}
	}
	// After an error too, so that the front end does not report the annotation as well.
	unstructured.RemoveNestedField(chart.Object, valuesFilesField...)
	if len(annotationsOf(chart.Unstructured)) == 0 {
		chart.SetAnnotations(nil)
	}
	if l.problems[before:].HasErrors() {
		return
	}
	text, err := encodeValues(merged.values, merged.quoted)
	if err != nil || unstructured.SetNestedField(chart.Object, string(text), "spec", "valuesContent") != nil {
		l.problems.Errorf(chart.At("spec"), "the values files cannot be merged into spec.valuesContent")
	}
}

// findValuesFile resolves a path from the folder of the chart's file. It returns why that cannot be used, or "".
func (l *loader) findValuesFile(chart Object, path string) (file place, cause string) {
	if filepath.IsAbs(path) {
		return place{name: path}, "the path must be relative to the HelmChart's file"
	}
	file.name = filepath.Join(chart.folder.name, path)
	folder, _, err := l.tree.resolve(chart.folder.resolved)
	if err != nil {
		return file, withoutPath(err).Error()
	}
	resolved, info, err := l.tree.resolve(filepath.Join(folder, path))
	switch {
	case err != nil:
		return file, withoutPath(err).Error()
	case !l.mayHoldValues(folder, resolved):
		return file, "the path leads outside the folder"
	case !info.Mode().IsRegular():
		return file, "not a regular file"
	}
	file.resolved = resolved
	return file, ""
}

// mayHoldValues reports whether a file lies below the chart's folder, or below the folder that was loaded.
// A source's tree cannot be left anyway.
func (l *loader) mayHoldValues(chartFolder, resolved string) bool {
	if _, onDisk := l.tree.(disk); !onDisk || IsBelow(chartFolder, resolved) {
		return true
	}
	base, _, err := l.tree.resolve(l.contents.base)
	return err == nil && IsBelow(base, resolved)
}

// IsBelow reports whether a path is a folder itself or lies below it. It follows no link.
func IsBelow(folder, name string) bool {
	relative, err := filepath.Rel(folder, name)
	return err == nil && filepath.IsLocal(relative)
}

// mergedValues are values, and those of their strings that have a variable and were written in quotes.
type mergedValues struct {
	values map[string]any
	quoted map[string]bool
}

func (l *loader) mergeValuesFile(merged *mergedValues, name string, data []byte) {
	text, ok := l.decodeText(name, data)
	switch {
	case !ok || !l.checkWhole(name, text):
	case len(bytes.TrimSpace(text)) == 0:
		l.problems.Errorf(Position{File: name}, "this values file is empty; restore it, or leave a comment in it if it is meant to set nothing")
	default:
		l.mergeValues(merged, name, text)
	}
}

// mergeValues lays each document of a text over the values, as Helm does.
func (l *loader) mergeValues(merged *mergedValues, name string, text []byte) {
	for doc := range l.documents(name, text) {
		values, isMap := doc.value.(map[string]any)
		switch cause := Damage(doc.source); {
		case cause != "":
			l.problems.Errorf(doc.position(), "%s", cause)
		case !isMap:
			l.problems.Errorf(doc.position(), "a values file must be a YAML map")
		case doc.field("sops").field("mac").value != nil:
			l.problems.Errorf(doc.position(), "a values file cannot be encrypted, since a HelmChart is stored in clear; put these values in a Secret, and list that in valuesSecrets")
		default:
			l.problems = append(l.problems, doc.flaws...)
			merged.values = helmloader.MergeMaps(merged.values, values)
			merged.noteQuoted(doc.source)
		}
	}
}

// forgetManifests takes back the objects and problems of the plain files that have turned out to be values files.
func (l *loader) forgetManifests(valuesFiles map[string]bool) {
	forgotten := map[int]bool{}
	for resolved := range valuesFiles {
		if file, wasRead := l.plainFiles[resolved]; wasRead {
			for i := file.from; i < file.to; i++ {
				forgotten[i] = true
			}
			l.contents.noteValues(file.name)
		}
	}
	var kept Problems
	for i, problem := range l.problems {
		if !forgotten[i] {
			kept = append(kept, problem)
		}
	}
	l.problems = kept
	l.objects = slices.DeleteFunc(l.objects, func(o Object) bool { return valuesFiles[o.Root] })
}

// withoutValuesFiles takes the values files of HelmCharts out of the resources that are listed for a folder
// with no kustomization. The build reports whatever is wrong with the others.
func (l *loader) withoutValuesFiles(root string, resources []string) []string {
	named, holdsChart := map[string]bool{}, map[string]bool{}
	for _, resource := range resources {
		name := filepath.Join(root, resource)
		for _, chart := range l.chartsWithValuesFiles(name) {
			holdsChart[name] = true
			paths, _ := valuesFilesOf(chart)
			for _, path := range paths {
				named[filepath.Join(filepath.Dir(name), path)] = true
			}
		}
	}
	return slices.DeleteFunc(resources, func(resource string) bool {
		name := filepath.Join(root, resource)
		isValues := named[name] && !holdsChart[name]
		if isValues {
			l.contents.noteValues(name)
		}
		return isValues
	})
}

func (l *loader) chartsWithValuesFiles(name string) []Object {
	resolved, info, err := l.tree.resolve(name)
	if err != nil || !info.Mode().IsRegular() || info.Size() > MaxFileBytes {
		return nil
	}
	file, err := l.tree.open(resolved)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(file) // The build reports it.
	if text, _ := new(loader).decodeText(name, data); !bytes.Contains(text, []byte(helmv1.AnnotationValuesFiles)) {
		return nil
	}
	objects, _ := Parse(name, data)
	return slices.DeleteFunc(objects, func(o Object) bool {
		_, annotated := valuesFilesOf(o)
		return !annotated
	})
}
