package rehearsal

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// revision is what is known of the folder that is being applied.
type revision struct {
	isChange  bool
	variables map[string]string
	// defined holds its objects, and dropped those of the base that it no longer has.
	defined, dropped map[object.Ref]bool
	// unknown holds the dependencies that name none of its objects.
	unknown map[string]bool
	// sources has those for which a local folder stands in. One that a set applies has the name of its
	// files in content, since the cluster stores none for it.
	sources map[object.Ref]string
	content map[string][]byte
	// namespaces and crds are those that its objects need, and that nothing in it makes.
	namespaces []string
	crds       []*apiextensionsv1.CustomResourceDefinition
}

// Survey is a folder as it is without a cluster.
type Survey struct {
	folder    *preflight.Folder
	variables map[string]string
}

// NewSurvey renders a folder with a stand-in for all that it misses. Its problems are left to the checks of apply.
func NewSurvey(ctx context.Context, options preflight.Options) (*Survey, error) {
	variables, err := options.Variables.Read()
	if err != nil {
		return nil, err
	}
	anything := New(nil, options.Frontends)
	anything.revision.variables = variables
	options.Cluster, options.Applies, options.Builder, options.Assume = nil, false, anything.Build, anything.Assume
	folder, err := preflight.Check(ctx, options)
	return &Survey{folder, variables}, err
}

// LocalSources returns the folders that stand in for sources, whether they were asked for or are the checkout.
func (s *Survey) LocalSources() []preflight.StandIn { return s.folder.StandIns() }

// Expect sets the stand-ins up for a folder. standIns are the sources that its apply takes from local
// folders. A change is one to the folder of the last call.
func (s *StandIns) Expect(survey *Survey, standIns []preflight.StandIn, isChange bool) error {
	r := &revision{
		isChange: isChange, variables: survey.variables, defined: map[object.Ref]bool{}, dropped: map[object.Ref]bool{},
		unknown: map[string]bool{}, sources: map[object.Ref]string{}, content: map[string][]byte{},
	}
	folder := survey.folder
	objects := slices.Concat(folder.Declared(), folder.Installed())
	for _, o := range objects {
		r.defined[o.Ref()] = true
	}
	for ref := range s.current().defined {
		r.dropped[ref] = isChange && !r.defined[ref] && !mayBeGenerated(ref, objects)
	}
	for _, item := range folder.Items {
		ref := item.Object.Ref()
		node, _ := folder.Graph.Node(ref)
		unknown, _ := folder.Graph.Check(ref) // The checks of apply report a cycle.
		for _, dependency := range unknown {
			r.unknown[dependency.On.String()] = true
		}
		for _, fact := range node.Needs {
			if fact.Reason == graph.Namespace && len(folder.Graph.Providers(fact)) == 0 && !slices.Contains(r.namespaces, fact.Name) {
				r.namespaces = append(r.namespaces, fact.Name)
			}
		}
		if item.Local() == nil || !slices.ContainsFunc(standIns, func(standIn preflight.StandIn) bool { return standIn.Matches(ref) }) {
			continue
		}
		r.sources[ref] = ""
		if item.Parent != nil {
			data, err := item.Local().PackAll()
			if err != nil {
				return fmt.Errorf("%s: %w", ref, err)
			}
			r.sources[ref] = content.Name("rehearsal", content.Digest(data))
			r.content[r.sources[ref]] = data
		}
	}
	r.crds = crdsFor(slices.DeleteFunc(objects, func(o *object.Object) bool {
		kind := o.Ref().GroupKind()
		return !isCustom(kind.Group) || folder.APIs().Serves(kind.WithVersion(""))
	}))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revision = r
	return nil
}

// mayBeGenerated reports whether an operator may make a Secret, since a custom resource beside it has its name.
func mayBeGenerated(ref object.Ref, objects []*object.Object) bool {
	return ref.GroupKind() == object.Secret && slices.ContainsFunc(objects, func(o *object.Object) bool {
		isMaker := strings.Contains(o.Kind, "Secret") || o.Kind == "Certificate" || strings.HasSuffix(o.Kind, "Item")
		return isMaker && isCustom(o.Ref().Group) && o.Namespace == ref.Namespace && mentions(o, `"`+ref.Name+`"`)
	})
}

// crdsFor returns CRDs that take any object of these kinds and versions.
func crdsFor(objects []*object.Object) (crds []*apiextensionsv1.CustomResourceDefinition) {
	byKind := map[schema.GroupKind]*apiextensionsv1.CustomResourceDefinition{}
	for _, o := range objects {
		kind := o.GroupVersionKind()
		crd := byKind[kind.GroupKind()]
		if crd == nil {
			plural, _ := meta.UnsafeGuessKindToResource(kind)
			plural.Resource = strings.NewReplacer("aies", "ays", "eies", "eys", "oies", "oys").Replace(plural.Resource)
			crd = &apiextensionsv1.CustomResourceDefinition{
				ObjectMeta: metav1.ObjectMeta{
					Name:        plural.GroupResource().String(),
					Annotations: map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: "unapproved, a stand-in"},
				},
				Spec: apiextensionsv1.CustomResourceDefinitionSpec{
					Group: kind.Group, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: plural.Resource}, Scope: apiextensionsv1.NamespaceScoped,
				},
			}
			crd.SetGroupVersionKind(object.CRD.WithVersion("v1"))
			byKind[kind.GroupKind()], crds = crd, append(crds, crd)
		}
		if o.Namespace == "" {
			crd.Spec.Scope = apiextensionsv1.ClusterScoped
		}
		if !slices.ContainsFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == kind.Version }) {
			crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
				Name: kind.Version, Served: true, Storage: len(crd.Spec.Versions) == 0,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
			})
		}
	}
	return crds
}

// Create makes the Namespaces and CRDs that the real cluster is taken to have, and the sandbox lacks.
func (s *StandIns) Create(ctx context.Context) error {
	r := s.current()
	if r.isChange {
		return nil
	}
	var missing []runtime.Object
	for _, name := range r.namespaces {
		missing = append(missing, &corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: object.Namespace.Kind}, ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for _, crd := range r.crds {
		if !s.cluster.APIs().Serves(schema.GroupVersionKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}) {
			missing = append(missing, crd)
		}
	}
	for _, typed := range missing {
		o, err := object.FromTyped(typed)
		if err != nil {
			return err
		}
		client, err := s.cluster.Client(o.Ref(), o.Version())
		if err == nil {
			_, err = client.Create(ctx, o.ToUnstructured(), metav1.CreateOptions{})
		}
		if err == nil {
			s.Assume(o.Ref(), onlyInRealCluster)
		} else if !apierrors.IsAlreadyExists(err) && !apierrors.IsInvalid(err) { // An add-on reports a name that none can have.
			return fmt.Errorf("make a stand-in for %s: %w", o.Ref(), err)
		}
	}
	return nil
}
