package release

import (
	"cmp"
	"context"
	"fmt"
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

	// LooksUp says that the templates read the cluster, so that another rendering may differ.
	LooksUp bool

	key   string
	basis basis
	// reproduces says that the deployed revision, which has no note, was made from this chart.
	reproduces bool
	// adjusted identifies what the spec's Adjust changed.
	adjusted string
	// folder holds the kinds of CRDs, and created those of them that the action may add to the cluster.
	folder, created []object.Definition

	// defaults, if set, replace the chart's own values.
	defaults map[string]any
	// spec and target are what was rendered, and lookedUp the values that lookup read from Secrets.
	spec        *Spec
	target      Target
	lookedUp    []string
	secretsOnce sync.Once
	secrets     *Secrets
}

// Describe returns what the release needs and provides.
func (r *Rendering) Describe() graph.Facts {
	return r.Facts.Defining(r.folder).Asking(r.Asked.questions())
}

// Defines lists the kinds that the release brings.
func (r *Rendering) Defines() []object.Definition { return slices.Concat(r.folder, r.templated) }

// MissesCustomAPIs reports whether a CRD could give another rendering: the templates have asked for a custom
// API in vain, or have objects of a kind that is not known.
func (r *Rendering) MissesCustomAPIs() bool {
	return len(r.unknown) > 0 || slices.ContainsFunc(r.Asked.missing(), func(api string) bool {
		group, _, _ := strings.Cut(api, "/")
		return graph.IsCustom(group)
	})
}

// Prerequisites returns what is in place by the time that Helm applies the release's own objects: its
// namespaces and the kinds of its crds folder, but not those of its templates.
func (r *Rendering) Prerequisites() graph.Facts {
	provides := slices.DeleteFunc(slices.Clone(r.Facts.Provides), func(fact graph.Fact) bool { return fact.Reason != graph.Namespace })
	return graph.Facts{Provides: provides}.Defining(r.folder)
}

// Everything lists the objects in the order in which Helm would print them.
func (r *Rendering) Everything() []*object.Object { return slices.Concat(r.CRDs, r.Objects, r.Hooks) }

// Target is the cluster that a chart is rendered for.
type Target struct {
	APIs *cluster.APIs
	// Cluster answers lookup. Without it, lookup finds nothing.
	Cluster *cluster.Cluster
	// upgrades is the revision that the release goes on from, or zero for a first install.
	upgrades int
}

func (t Target) releaseOptions(id Identity) common.ReleaseOptions {
	return common.ReleaseOptions{Name: id.Name, Namespace: id.Namespace, Revision: t.upgrades + 1, IsInstall: t.upgrades == 0, IsUpgrade: t.upgrades > 0}
}

// optionsOf returns the options of the action that a rendering is for.
func (t Target) optionsOf(spec *Spec) Options {
	if t.upgrades > 0 {
		return spec.Upgrade
	}
	return spec.Install
}

// run fills in a rendering. A template cannot be cancelled, so one that takes longer than RenderTimeout is abandoned.
func (h *Helm) run(ctx context.Context, rendering *Rendering) (*Rendering, error) {
	select {
	case h.renderSlots <- struct{}{}:
		defer func() { <-h.renderSlots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	abandoned := rendering.blank()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := fault.Survive(func() error { return rendering.render(ctx, rendering.spec, rendering.target) }); err != nil {
			rendering.Err = rendering.redact(ctx, err)
		}
		if !transient(rendering.Err) {
			rendering.Err = fault.Stall(rendering.Err)
		}
	}()
	select {
	case <-done:
		return rendering, context.Cause(ctx)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(h.RenderTimeout):
		abandoned.Err = fault.Stallf("the chart did not render within %s", h.RenderTimeout)
		h.Keep(abandoned) // So it is not tried again for the same input.
		return abandoned, nil
	}
}

// blank returns a rendering of the same input that has yet to be run.
func (r *Rendering) blank() *Rendering {
	return &Rendering{Chart: r.Chart, key: r.key, basis: r.basis, reproduces: r.reproduces, defaults: r.defaults, spec: r.spec, target: r.target}
}

// RenderAgain repeats a rendering, which shows what its templates make at random.
func (h *Helm) RenderAgain(ctx context.Context, r *Rendering) (*Rendering, error) {
	return h.run(ctx, r.blank())
}

// load returns a copy of the chart as the action will render it.
func (r *Rendering) load() (*chartv2.Chart, error) {
	chart, err := r.Chart.Load()
	if err == nil && r.defaults != nil {
		chart.Values = cloneMaps(r.defaults)
	}
	return chart, err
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

func (r *Rendering) render(ctx context.Context, spec *Spec, target Target) error {
	if err := chartutil.ValidateReleaseName(spec.Name); err != nil {
		return fmt.Errorf("%q: %w", spec.Name, err)
	}
	chart, err := r.load()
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
	r.created = target.optionsOf(spec).CRDs.mayCreate(r.folder, target)
	target.APIs = target.APIs.With(r.created)
	files, err := r.execute(ctx, chart, spec, target)
	if err != nil {
		return err
	}
	rendered, err := outputOf(files)
	if err != nil {
		return err
	}
	manifest, hooks, err := rendered.postRender(spec.finishing(&r.adjusted))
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
	values, err := util.ToRenderValuesWithSchemaValidation(chart, spec.Values, target.releaseOptions(spec.Identity), capabilities, target.optionsOf(spec).SkipSchemaValidation)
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
			r.LooksUp = true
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
