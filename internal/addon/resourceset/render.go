package resourceset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"text/template"

	sprig "github.com/go-task/slim-sprig/v3"
	"github.com/gosimple/slug"
	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	operatorv1 "github.com/keelson-dev/keelson/api/fluxoperator/v1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
)

// mostOutput bounds the text of all the runs of one ResourceSet's templates.
const mostOutput = 32 << 20

// functions has nothing that reads the operator's environment, or that would change the objects at each pass.
var functions = sync.OnceValue(func() template.FuncMap {
	all := sprig.HermeticTxtFuncMap()
	delete(all, "ago")
	delete(all, "randInt")
	slug.MaxLength = validation.LabelValueMaxLength
	all["slugify"], all["toYaml"] = slug.Make, toYAML
	all["bool"] = func(value any) (bool, error) { return strconv.ParseBool(fmt.Sprint(value)) }
	return all
})

// toYAML indents as Kubernetes does, on which the counts given to nindent rely, and folds no line through an action.
func toYAML(value any) (string, error) {
	var text strings.Builder
	encoder := yamlv3.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := errors.Join(encoder.Encode(value), encoder.Close())
	return strings.TrimSuffix(text.String(), "\n"), err
}

// generated is an object that a template gave, with the path of that template in the ResourceSet.
type generated struct {
	*unstructured.Unstructured
	field []string
}

// render runs the templates for each input. Objects of one name may come more than once.
func render(ctx context.Context, spec operatorv1.ResourceSetSpec, inputs []values) (objects []generated, err error) {
	out := &output{ctx: ctx, left: mostOutput}
	run := func(name, text string, field ...string) error {
		var current values
		parsed, err := template.New(name).Delims("<<", ">>").Option("missingkey=error").Funcs(functions()).
			Funcs(template.FuncMap{"inputs": func() values { return current }}).Parse(text)
		for i := 0; err == nil && i < len(inputs); i++ {
			current = runtime.DeepCopyJSON(inputs[i]) // A template can change it.
			var found []manifest.Object
			if found, err = out.objectsOf(parsed); err != nil && len(inputs) > 1 {
				err = fmt.Errorf("with input %d of %d: %w", i+1, len(inputs), err)
			}
			for _, o := range found {
				objects = append(objects, generated{o.Unstructured, field})
			}
		}
		return fault.AtField(fault.Stall(err), field...)
	}
	for i, resource := range spec.Resources {
		var content any
		if resource != nil {
			_ = utiljson.Unmarshal(resource.Raw, &content) // It was read from JSON.
		}
		text, _ := toYAML(content)
		if err := run(fmt.Sprintf("resources[%d]", i), text+"\n", "spec", "resources", strconv.Itoa(i)); err != nil {
			return nil, err
		}
	}
	if spec.ResourcesTemplate != "" {
		err = run("resourcesTemplate", spec.ResourcesTemplate, "spec", "resourcesTemplate")
	}
	return objects, err
}

// output takes the text of one run after another.
type output struct {
	ctx  context.Context
	text bytes.Buffer
	left int
}

func (o *output) Write(data []byte) (int, error) {
	if o.left -= len(data); o.left < 0 {
		return 0, fmt.Errorf("the templates give more than the limit of %d MiB", mostOutput>>20)
	}
	if err := o.ctx.Err(); err != nil {
		return 0, err
	}
	return o.text.Write(data)
}

// objectsOf refuses any document that is no object, since the object that it was meant to be would be pruned.
func (o *output) objectsOf(t *template.Template) ([]manifest.Object, error) {
	o.text.Reset()
	if err := t.Execute(o, nil); err != nil {
		return nil, err
	}
	objects, problems := manifest.Parse("the output of "+t.Name(), o.text.Bytes())
	for i := range problems {
		if problems[i].Severity == manifest.Note {
			problems[i].Severity, problems[i].Message = manifest.Error, strings.TrimPrefix(problems[i].Message, "skipped: ")
		}
	}
	for _, found := range objects {
		for _, field := range []string{"labels", "annotations"} { // They would all be dropped without a word.
			if _, _, err := unstructured.NestedNullCoercingStringMap(found.Object, "metadata", field); err != nil {
				problems.Errorf(found.At("metadata", field), "each of metadata.%s must be a string; pipe the value through quote", field)
			}
		}
	}
	return objects, problems.Err()
}
