package release

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
)

const (
	notesTemplate = "templates/NOTES.txt"
	unknownSource = "templates/post-rendered.yaml"
)

// output is what a chart's templates have rendered, in Helm's order.
type output struct {
	manifests []releaseutil.Manifest
	hooks     []*releasev1.Hook
}

// outputOf leaves out the notes.
func outputOf(files map[string]string) (o output, err error) {
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	o.hooks, o.manifests, err = releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	return o, err
}

// splitStream is outputOf for what a post-renderer has returned. Each document lacks the newline that joining adds.
func splitStream(stream string) (output, error) {
	o, err := outputOf(map[string]string{unknownSource: stream})
	trim := func(text string) string {
		return strings.TrimSuffix(strings.TrimPrefix(text, "# Source: "+unknownSource+"\n"), "\n")
	}
	for i, manifest := range o.manifests {
		o.manifests[i].Content = trim(manifest.Content)
	}
	for _, hook := range o.hooks {
		hook.Manifest = trim(hook.Manifest)
	}
	return o, err
}

// manifest joins the objects as Helm does.
func (o output) manifest() string {
	var text strings.Builder
	for _, manifest := range o.manifests {
		fmt.Fprintf(&text, "---\n# Source: %s\n%s\n", manifest.Name, manifest.Content)
	}
	return text.String()
}

// postRender sends the hooks through with the rest, as Helm does, since a patch must find its target. post may be nil.
func (o output) postRender(post *PostRender) (manifest string, hooks []*releasev1.Hook, err error) {
	if post == nil {
		return o.manifest(), o.hooks, nil
	}
	stream := []byte(o.manifest())
	for _, hook := range o.hooks {
		if post.Hooks {
			stream = fmt.Appendf(stream, "---\n%s\n", hook.Manifest)
		}
	}
	changed, err := post.Run(stream)
	if err != nil {
		return "", nil, fmt.Errorf("post-render: %w", err)
	}
	if !post.Hooks || len(o.hooks) == 0 {
		return string(changed), o.hooks, nil
	}
	o, err = splitStream(string(changed))
	return o.manifest(), o.hooks, err
}

// documents returns the objects and the hooks alike, each with the template that it came from.
func (o output) documents() []document {
	var all []document
	for _, manifest := range o.manifests {
		d := document{kind: manifest.Head.Kind, source: manifest.Name, text: manifest.Content}
		if manifest.Head.Metadata != nil {
			d.name = manifest.Head.Metadata.Name
		}
		all = append(all, d)
	}
	for _, hook := range o.hooks {
		all = append(all, document{kind: hook.Kind, name: hook.Name, source: hook.Path, text: hook.Manifest})
	}
	return all
}

type document struct{ kind, name, source, text string }

// postRendered renders and post-renders a chart, and returns one whose templates only print the result. Helm's own
// step for post-renderers writes the YAML anew, which changes values: a file's last block scalar loses its newline,
// a folded one gains lines, and annotations that come from an alias are lost.
func (s *session) postRendered(chart *chartv2.Chart, post *PostRender) (*chartv2.Chart, error) {
	files, err := s.renderTemplates(chart)
	if err != nil {
		return nil, err
	}
	before, err := outputOf(files)
	if err != nil {
		return nil, err
	}
	manifest, hooks, err := before.postRender(post)
	if err != nil {
		return nil, err
	}
	after, err := splitStream(manifest)
	if err != nil {
		return nil, err
	}
	after.hooks = append(after.hooks, hooks...)

	prefix, sources := chart.Name()+"/", map[[2]string]string{}
	for _, d := range before.documents() {
		sources[[2]string{d.kind, d.name}] = strings.TrimPrefix(d.source, prefix)
	}
	texts := map[string][]byte{notesTemplate: []byte(files[prefix+notesTemplate])}
	for _, d := range after.documents() {
		source := cmp.Or(sources[[2]string{d.kind, d.name}], unknownSource)
		texts[source] = fmt.Appendf(texts[source], "---\n%s\n", d.text)
		if strings.HasSuffix(d.text, "\n") { // A block scalar that keeps its empty lines would get the one that Helm adds.
			texts[source] = append(texts[source], "# End\n"...)
		}
	}
	metadata := *chart.Metadata
	metadata.Dependencies = nil
	printer := &chartv2.Chart{Metadata: &metadata}
	for _, source := range slices.Sorted(maps.Keys(texts)) {
		printer.Files = append(printer.Files, &common.File{Name: source, Data: texts[source]})
		printer.Templates = append(printer.Templates, &common.File{Name: source, Data: []byte("{{ .Files.Get " + strconv.Quote(source) + " }}")})
	}
	return printer, nil
}

// renderTemplates does to a chart what Helm's install or upgrade does, up to its post-renderer.
func (s *session) renderTemplates(chart *chartv2.Chart) (map[string]string, error) {
	values, target := s.Spec.Values, Target{}
	if s.Step == Upgrade {
		target.upgrades = s.Record.Number
	}
	if s.Step == Upgrade && s.options.ReuseValues {
		stored, err := s.store.current(s.Spec.Name)
		if err == nil {
			chart.Values, values, err = reusedValues(s.Spec, stored)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := chartutil.ProcessDependencies(chart, values); err != nil {
		return nil, err
	}
	top, err := util.ToRenderValuesWithSchemaValidation(chart, values, target.releaseOptions(s.Spec.Identity), capabilitiesOf(s.Cluster.APIs()), s.options.SkipSchemaValidation)
	if err != nil {
		return nil, err
	}
	return engine.Engine{CustomTemplateFuncs: template.FuncMap{"lookup": s.lookup}}.RenderWithContext(s.ctx, chart, top)
}
