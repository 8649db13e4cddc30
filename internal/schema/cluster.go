package schema

import (
	"context"
	"encoding/json"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// Cluster tells which fields an API server knows. It reads each schema once, when it is first needed,
// so it is meant for one check of a folder. A nil Cluster knows no kind.
type Cluster struct {
	version string
	// readOpenAPI and readCRD return nil for a schema that cannot be read. The server then judges the write.
	readOpenAPI func(schema.GroupVersion) map[string]*shape
	readCRD     func(schema.GroupVersionKind) *shape

	mu      sync.Mutex
	builtin map[schema.GroupVersion]map[string]*shape
	custom  map[schema.GroupVersionKind]*shape
}

// ReadFrom returns the schemas of c, which it reads under ctx. It returns nil if c is nil.
func ReadFrom(ctx context.Context, c *cluster.Cluster) *Cluster {
	if c == nil {
		return nil
	}
	return &Cluster{
		version:     c.APIs().Version.GitVersion,
		readOpenAPI: func(gv schema.GroupVersion) map[string]*shape { return readOpenAPI(ctx, c, gv) },
		readCRD:     func(gvk schema.GroupVersionKind) *shape { return readCRD(ctx, c, gvk) },
		builtin:     map[schema.GroupVersion]map[string]*shape{},
		custom:      map[schema.GroupVersionKind]*shape{},
	}
}

// shape returns nil for a kind whose schema is not known.
func (c *Cluster) shape(gvk schema.GroupVersionKind) *shape {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	gv := gvk.GroupVersion()
	if builtins()[gvk.GroupKind()] != nil {
		if _, read := c.builtin[gv]; !read {
			c.builtin[gv] = c.readOpenAPI(gv)
		}
		return c.builtin[gv][gvk.Kind]
	}
	if _, read := c.custom[gvk]; !read {
		c.custom[gvk] = c.readCRD(gvk)
	}
	return c.custom[gvk]
}

// readCRD reads the CRD itself, since the server's OpenAPI documents trail a change to it.
func readCRD(ctx context.Context, c *cluster.Cluster, gvk schema.GroupVersionKind) *shape {
	resource, err := c.APIs().Resource(gvk)
	if err != nil {
		return nil
	}
	live, _ := c.Fetch(ctx, object.NewRef(object.CRD, "", resource.GroupResource().String()), "")
	var crd apiextensionsv1.CustomResourceDefinition
	if live == nil || object.FromUnstructured(live).Decode(&crd) != nil || crd.Spec.PreserveUnknownFields {
		return nil
	}
	for _, version := range crd.Spec.Versions {
		if version.Name == gvk.Version {
			return definitionShape(&version, goShapes{})
		}
	}
	return nil
}

// builtinShapes holds the results of readOpenAPI by server version and API. The documents take
// megabytes, and are the same for all servers of one version.
var builtinShapes sync.Map

// readOpenAPI returns the shapes of one built-in API, by kind.
func readOpenAPI(ctx context.Context, c *cluster.Cluster, gv schema.GroupVersion) map[string]*shape {
	key := [2]string{c.APIs().Version.GitVersion, gv.String()}
	if known, found := builtinShapes.Load(key); found {
		return known.(map[string]*shape)
	}
	prefix := "/openapi/v3/apis"
	if gv.Group == "" {
		prefix = "/openapi/v3/api"
	}
	data, err := c.Typed.Discovery().RESTClient().Get().AbsPath(prefix, gv.String()).SetHeader("Accept", "application/json").DoRaw(ctx)
	var document openAPIDocument
	if err != nil || json.Unmarshal(data, &document) != nil {
		return nil
	}
	kinds := document.kinds(gv)
	builtinShapes.Store(key, kinds)
	return kinds
}

type openAPIDocument struct {
	Components struct {
		Schemas map[string]struct {
			apiextensionsv1.JSONSchemaProps
			Kinds []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
		} `json:"schemas"`
	} `json:"components"`

	shapes map[string]*shape
}

func (d *openAPIDocument) kinds(gv schema.GroupVersion) map[string]*shape {
	d.shapes = map[string]*shape{}
	kinds := map[string]*shape{}
	for name, definition := range d.Components.Schemas {
		for _, kind := range definition.Kinds {
			if kind.GroupVersion() == gv {
				kinds[kind.Kind] = d.named(name)
			}
		}
	}
	return kinds
}

func (d *openAPIDocument) named(name string) *shape {
	if d.shapes[name] == nil {
		// Registered before it is filled in, because a schema can contain itself.
		s := &shape{}
		d.shapes[name] = s
		*s = *d.compile(d.Components.Schemas[name].JSONSchemaProps)
	}
	return d.shapes[name]
}

// compile keeps only the names of the fields, and which may be gated.
func (d *openAPIDocument) compile(from apiextensionsv1.JSONSchemaProps) *shape {
	switch {
	case from.Ref != nil:
		return d.named(strings.TrimPrefix(*from.Ref, "#/components/schemas/"))
	case len(from.AllOf) == 1:
		return d.compile(from.AllOf[0])
	}
	s := &shape{fields: map[string]*shape{}, gated: map[string]bool{}, items: anything()}
	for name, property := range from.Properties {
		s.fields[name] = d.compile(property)
		if mentionsGate.MatchString(property.Description) {
			s.gated[name] = true
		}
	}
	if from.Items != nil && from.Items.Schema != nil {
		s.items = d.compile(*from.Items.Schema)
	}
	if from.AdditionalProperties != nil && from.AdditionalProperties.Schema != nil {
		s.others = d.compile(*from.AdditionalProperties.Schema)
	} else if len(from.Properties) == 0 {
		s.others = anything()
	}
	return s
}
