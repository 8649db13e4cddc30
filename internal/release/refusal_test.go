package release

import (
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func manifestOf(t *testing.T, apiVersion, kind, name, rest string) *object.Object {
	var o object.Object
	must.Succeed(t, yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", apiVersion, kind, name, rest), &o))
	return &o
}

func TestWhatMayMendARefusal(t *testing.T) {
	var (
		job        = manifestOf(t, "batch/v1", "Job", "migrate", "")
		config     = manifestOf(t, "v1", "ConfigMap", "changed", "data: {a: new}")
		unchanged  = manifestOf(t, "v1", "ConfigMap", "unchanged", "data: {a: old}")
		quota      = manifestOf(t, "v1", "ResourceQuota", "quota", "")
		binding    = manifestOf(t, "rbac.authorization.k8s.io/v1", "RoleBinding", "rights", "")
		service    = manifestOf(t, "v1", "Service", "web", "")
		other      = manifestOf(t, "v1", "Service", "other", "")
		deployment = manifestOf(t, "apps/v1", "Deployment", "web", "")
		ingress    = manifestOf(t, "networking.k8s.io/v1", "Ingress", "web", "")
		widget     = manifestOf(t, "example.com/v1", "Widget", "first", "")
		crd        = manifestOf(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", "spec: {group: example.com, names: {kind: Widget}}")
	)
	invalid := func(detail string) error {
		return apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("spec"), 1, detail)})
	}
	forbidden := func(text string) error { return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(text)) }
	immutable, denied := invalid("field is immutable"), forbidden(`admission webhook "a.example.com" denied the request`)
	policy := invalid("ValidatingAdmissionPolicy 'a' with binding 'b' denied request")
	type objects = []*object.Object
	for name, c := range map[string]struct {
		refused        *object.Object
		err            error
		hooks, objects objects
		malformed      bool
		want           *object.Object
	}{
		"immutable":                     {refused: deployment, err: immutable, objects: objects{config, quota, service}},
		"immutable, with a Job":         {refused: deployment, err: immutable, hooks: objects{config, job}, want: job},
		"immutable, with a custom hook": {refused: deployment, err: immutable, hooks: objects{widget}, want: widget},
		"immutable, and a hook itself":  {refused: service, err: immutable, hooks: objects{service}, want: service},
		"immutable, with a ConfigMap":   {refused: deployment, err: immutable, hooks: objects{config}},
		"malformed, with a Job":         {refused: deployment, err: invalid("is negative"), hooks: objects{job}, malformed: true},
		"its CRD changes":               {refused: widget, err: invalid("is too large"), objects: objects{config, crd}, want: crd},
		"its CRD is a hook":             {refused: widget, err: invalid("is too large"), hooks: objects{crd}, want: crd},
		"another kind's CRD changes":    {refused: deployment, err: immutable, objects: objects{crd}},
		"a port is taken":               {refused: service, err: invalid("provided port is already allocated"), objects: objects{config, service, other}, want: other},
		"a port is taken by a stranger": {refused: service, err: invalid("provided port is already allocated"), objects: objects{config, service}},
		"over the quota":                {refused: service, err: forbidden("exceeded quota"), objects: objects{config, quota}, want: quota},
		"over a stranger's quota":       {refused: service, err: forbidden("exceeded quota"), objects: objects{config, binding}},
		"no rights":                     {refused: service, err: forbidden(`User "a" cannot patch resource`), objects: objects{quota, binding}, want: binding},
		"a policy with no parameters":   {refused: deployment, err: policy, objects: objects{config}},
		"a webhook":                     {refused: deployment, err: denied, objects: objects{unchanged, config}, want: config},
		"a webhook, and nothing before": {refused: deployment, err: denied, objects: objects{unchanged, deployment, ingress}},
		"a webhook that is down":        {refused: deployment, err: errors.New(`failed calling webhook "a"`), objects: objects{config}},
	} {
		writes := Writes{Hooks: c.hooks, Objects: c.objects, Previous: func(ref object.Ref) *object.Object {
			if ref.GroupKind() != object.ConfigMap {
				return nil
			}
			return manifestOf(t, "v1", "ConfigMap", ref.Name+", labels: {version: earlier}", "data: {a: old}")
		}}
		r := refusalOf(c.refused.Ref(), c.err)
		r.malformed = c.malformed
		var want object.Ref
		if c.want != nil {
			want = c.want.Ref()
		}
		if got, _ := writes.mender(r); got != want {
			t.Errorf("%s: mended by %v, want %v", name, got, want)
		}
	}
}

func TestAgreeOverlooksOnlyWhatVaries(t *testing.T) {
	for _, c := range []struct {
		stored, rendered, varied string
		want                     bool
	}{
		{"{a: 1, b: x}", "{a: 1, b: z}", "{a: 1, b: w}", true},
		{"{a: 2, b: x}", "{a: 1, b: z}", "{a: 1, b: w}", false},
		{"{a: 1, b: 2}", "{a: 1}", "{a: 1}", false},
		{"{a: {b: null}}", "{a: {}}", "{a: {}}", true},
		{"{a: 1}", "{a: 1, b: {}}", "{a: 1, b: {}}", false},
		{"{a: 1, job-x: {}}", "{a: 1, job-z: {}}", "{a: 1, job-w: {}}", true},
		{"[1, x]", "[1, z]", "[1, w]", true},
		{"[2, x]", "[1, z]", "[1, w]", false},
		{"[1, x, 3]", "[1, z]", "[1, w]", false},
	} {
		var values [3]any
		for i, text := range []string{c.stored, c.rendered, c.varied} {
			must.Succeed(t, yaml.Unmarshal([]byte(text), &values[i]))
		}
		if got := agree(values[0], values[1], values[2]); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
