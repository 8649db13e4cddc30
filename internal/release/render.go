package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// RenderTimeout is how long a chart may take to render.
const RenderTimeout = time.Minute

// Rendering is a preview of a release: enough to order it, and to check it before any write.
type Rendering struct {
	Chart *source.Chart
	// CRDs are the objects of the crds folder.
	CRDs []*object.Object
	Contents
	Asked Answers
	// Err is why the chart did not render. Chart, CRDs and Asked are set all the same.
	Err error
	// Tentative says that Err may be mended by a change in the cluster.
	Tentative bool

	key string
	// adjusted identifies what the spec's Adjust changed.
	adjusted string
	// folder holds the kinds of CRDs.
	folder []object.Definition

	// spec and target are what was rendered, and lookedUp the values that lookup read from Secrets.
	spec        *Spec
	target      Target
	lookedUp    []string
	secretsOnce sync.Once
	secrets     *Secrets
}

// Valid reports whether the rendering is that of the request, for a cluster with these APIs.
func (r *Rendering) Valid(spec *Spec, apis *cluster.APIs) bool {
	apis = apis.With(r.folder)
	return r.key == renderKey(spec, r.Chart, apis) && r.Asked.hold(apis) && r.placed(apis)
}

// Describe returns what the release needs and provides.
func (r *Rendering) Describe() graph.Facts {
	return r.Facts.Defining(r.folder).Asking(r.Asked.questions())
}

// Defines lists the kinds that the release brings.
func (r *Rendering) Defines() []object.Definition { return slices.Concat(r.folder, r.templated) }

// Prerequisites returns what is in place by the time that Helm applies the release's own objects: its
// namespaces and the kinds of its crds folder, but not those of its templates.
func (r *Rendering) Prerequisites() graph.Facts {
	provides := slices.DeleteFunc(slices.Clone(r.Facts.Provides), func(fact graph.Fact) bool { return fact.Reason != graph.Namespace })
	return graph.Facts{Provides: provides}.Defining(r.folder)
}

// Everything lists the objects in the order in which Helm would print them.
func (r *Rendering) Everything() []*object.Object { return slices.Concat(r.CRDs, r.Objects, r.Hooks) }

func renderKey(spec *Spec, chart *source.Chart, apis *cluster.APIs) string {
	return object.Digest(spec.Identity, spec.Request(), spec.Adjust.digest(), chart.Digest, apis.Version.GitVersion, spec.Install.SkipSchemaValidation)
}

// Target is the cluster that a chart is rendered for.
type Target struct {
	APIs *cluster.APIs
	// Cluster answers lookup. Without it, lookup finds nothing.
	Cluster *cluster.Cluster
	// Upgrades is the revision that the release goes on from, or zero for a first install.
	Upgrades int
}

// Render previews a release. A template cannot be cancelled, so a render that takes longer than
// RenderTimeout is abandoned and is not tried again for the same input.
func (h *Helm) Render(ctx context.Context, spec *Spec, chart *source.Chart, target Target) (*Rendering, error) {
	key := renderKey(spec, chart, target.APIs)
	if kept, ok := h.kept.Load(key); ok && target.Upgrades == 0 {
		rendering := kept.(*Rendering)
		if rendering.Err == nil {
			h.kept.Delete(key)
		}
		if rendering.Valid(spec, target.APIs) {
			return rendering, nil
		}
	}
	select {
	case h.renderSlots <- struct{}{}:
		defer func() { <-h.renderSlots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	done := make(chan *Rendering, 1)
	go func() {
		rendering := &Rendering{Chart: chart, key: key, spec: spec, target: target}
		if err := fault.Survive(func() error { return rendering.render(ctx, spec, target) }); err != nil {
			rendering.Err = rendering.redact(ctx, err)
		}
		if !transient(rendering.Err) {
			rendering.Err = fault.Stall(rendering.Err)
		}
		done <- rendering
	}()
	select {
	case rendering := <-done:
		return rendering, context.Cause(ctx)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(h.RenderTimeout):
		abandoned := &Rendering{Chart: chart, key: key, spec: spec, target: target, Err: fault.Stallf("the chart did not render within %s", h.RenderTimeout)}
		h.Keep(abandoned)
		return abandoned, nil
	}
}

// redact takes the secrets out of the reason why the chart did not render.
func (r *Rendering) redact(ctx context.Context, err error) error {
	secrets := r.Secrets(ctx)
	if secrets.vocabulary != nil {
		secrets.vocabulary.Add(append(r.Asked.missing(), rendersElsewhere, r.target.APIs.Version.GitVersion)...)
	}
	return redactedError{err, secrets.redactRenderError(err.Error())}
}

const rendersElsewhere = "it renders where the cluster serves"

// Keep saves a rendering for the next Render of the same input.
func (h *Helm) Keep(rendering *Rendering) { h.kept.Store(rendering.key, rendering) }

func (r *Rendering) render(ctx context.Context, spec *Spec, target Target) error {
	if err := chartutil.ValidateReleaseName(spec.Name); err != nil {
		return fmt.Errorf("%q: %w", spec.Name, err)
	}
	chart, err := r.Chart.Load()
	if err != nil {
		return err
	}
	if err := chartutil.ProcessDependencies(chart, spec.Values); err != nil {
		return err
	}
	if r.CRDs, err = crdsOf(chart, spec.Namespace, target.APIs); err != nil {
		return err
	}
	r.folder = object.Definitions(r.CRDs)
	target.APIs = target.APIs.With(r.folder)
	files, err := r.execute(ctx, chart, spec, target)
	if err != nil {
		return err
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	manifest, hooks, err := splitHooks(files)
	if err == nil {
		manifest, hooks, err = postRender(spec.finishing(&r.adjusted), manifest, hooks)
	}
	if err != nil {
		return err
	}
	if r.Contents, err = parseContents(manifest, hooks, spec.Namespace, target.APIs); err != nil {
		return err
	}
	return checkSize(&releasev1.Release{Name: spec.Name, Chart: chart, Config: spec.Values, Manifest: manifest, Hooks: hooks}, len(r.Chart.Archive))
}

// execute runs the templates, noting what they ask of the cluster.
func (r *Rendering) execute(ctx context.Context, chart *chartv2.Chart, spec *Spec, target Target) (map[string]string, error) {
	capabilities := capabilitiesOf(target.APIs)
	if wanted, have := chart.Metadata.KubeVersion, capabilities.KubeVersion.String(); wanted != "" && !chartutil.IsCompatibleRange(wanted, have) {
		r.Tentative = target.Cluster == nil
		return nil, fmt.Errorf("the chart requires Kubernetes %s, not %s", wanted, have)
	}
	options := common.ReleaseOptions{Name: spec.Name, Namespace: spec.Namespace, Revision: target.Upgrades + 1, IsInstall: target.Upgrades == 0, IsUpgrade: target.Upgrades > 0}
	values, err := util.ToRenderValuesWithSchemaValidation(chart, spec.Values, options, capabilities, spec.Install.SkipSchemaValidation)
	if err != nil {
		return nil, fault.WithReason(ReasonSchema, err)
	}
	run := func(renderer engine.Engine, questions questionSet) (map[string]string, error) {
		values["Capabilities"] = &struct {
			*common.Capabilities
			APIVersions questionSet
		}{capabilities, questions}
		return renderer.RenderWithContext(ctx, chart, values)
	}
	lookup := lookupIn(ctx, target.Cluster)
	renderer := engine.Engine{CustomTemplateFuncs: template.FuncMap{
		"lookup": func(apiVersion, kind, namespace, name string) (map[string]any, error) {
			found, err := lookup(apiVersion, kind, namespace, name)
			r.Tentative, r.lookedUp = r.Tentative || len(found) == 0, append(r.lookedUp, lookedUpValues(found)...)
			return found, err
		},
	}}
	questions := newQuestions(capabilities.APIVersions)
	files, err := run(renderer, questions)
	r.Asked = questions.answers()
	if missing := r.Asked.missing(); err != nil && len(missing) > 0 {
		if _, withAll := run(renderer, newQuestions(append(missing, capabilities.APIVersions...))); withAll == nil {
			r.Tentative = true
			err = fault.WithCause(fault.Cause{Type: fault.MissingCRD}, fmt.Errorf("%w (%s %s)", err, rendersElsewhere, strings.Join(r.Asked.missing(), ", ")))
		}
	}
	return files, err
}

// ReasonSchema marks values that the chart's schema rejects.
const ReasonSchema = "InvalidValues"

func capabilitiesOf(apis *cluster.APIs) *common.Capabilities {
	return &common.Capabilities{
		KubeVersion: common.KubeVersion{Version: apis.Version.GitVersion, Major: apis.Version.Major, Minor: apis.Version.Minor},
		APIVersions: apis.Names(),
		HelmVersion: common.DefaultCapabilities.HelmVersion,
	}
}

func crdsOf(chart *chartv2.Chart, namespace string, apis *cluster.APIs) ([]*object.Object, error) {
	var crds []*object.Object
	for _, file := range chart.CRDObjects() {
		if strings.HasPrefix(strings.ToLower(file.Name[strings.LastIndexByte(file.Name, '/')+1:]), "kustomization.") {
			continue
		}
		objects, err := parseObjects(string(file.File.Data), namespace, apis)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Filename, err)
		}
		crds = append(crds, objects...)
	}
	return crds, nil
}

// postRender sends the hooks through with the rest, as Helm does, since a patch must find its target.
func postRender(post *PostRender, manifest string, hooks []*releasev1.Hook) (string, []*releasev1.Hook, error) {
	if post == nil {
		return manifest, hooks, nil
	}
	stream := []byte(manifest)
	for _, hook := range hooks {
		if post.Hooks {
			stream = fmt.Appendf(stream, "---\n%s\n", hook.Manifest)
		}
	}
	changed, err := post.Run(stream)
	if err != nil {
		return "", nil, fmt.Errorf("post-render: %w", err)
	}
	if !post.Hooks || len(hooks) == 0 {
		return string(changed), hooks, nil
	}
	return splitHooks(map[string]string{"post-rendered": string(changed)})
}

func splitHooks(files map[string]string) (string, []*releasev1.Hook, error) {
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	var text strings.Builder
	for _, manifest := range manifests {
		fmt.Fprintf(&text, "---\n# Source: %s\n%s\n", manifest.Name, manifest.Content)
	}
	return text.String(), hooks, err
}

// lookupIn is Helm's lookup function on the shared clients. A kind that is not served has no objects.
func lookupIn(ctx context.Context, c *cluster.Cluster) func(apiVersion, kind, namespace, name string) (map[string]any, error) {
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		nothing := map[string]any{}
		if c == nil {
			return nothing, nil
		}
		wanted := schema.FromAPIVersionAndKind(apiVersion, kind)
		client, err := c.Client(c.APIs().Place(object.NewRef(wanted.GroupKind(), namespace, name), ""), cmp.Or(wanted.Version, "-"))
		var found interface{ UnstructuredContent() map[string]any }
		if err == nil && name != "" {
			found, err = client.Get(ctx, name, metav1.GetOptions{})
		} else if err == nil {
			found, err = client.List(ctx, metav1.ListOptions{})
		}
		if cluster.IsNotServed(err) || apierrors.IsNotFound(err) {
			return nothing, nil
		} else if err != nil {
			return nothing, err
		}
		return found.UnstructuredContent(), nil
	}
}
