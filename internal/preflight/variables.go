package preflight

import (
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/substitute"
)

// replaceVariables puts the command's variables into an object of the entry, and reports whether it is still one.
func (f *Folder) replaceVariables(source manifest.Object) bool {
	if f.variables == nil || substitute.OptsOut(source.Unstructured) {
		return true
	}
	variables := substitute.Variables{Values: f.variables, Exact: true, IsText: isMetadata}
	// An add-on that builds files may have variables of its own, in its patches and templates.
	if _, builds := f.frontendOf(source.GroupVersionKind().GroupKind()).(addon.Previewer); builds {
		variables.Unknown = func(name string) bool {
			_, given := f.variables[name]
			return !given
		}
	}
	template, ref := source.Object, object.RefOf(source.Unstructured)
	result, err := variables.Apply(template)
	if err != nil {
		if f.entry.Excludes(source) {
			return false // The set that applies its file has variables of its own.
		}
		confidential := ref.GroupKind() == object.Secret || f.decrypter.decrypted[source.Position.File]
		f.Problems.Errorf(source.Position, "%s: %s", ref, substitute.Describe(err, confidential))
		return false
	}
	source.Object = result.Object
	if len(result.Retyped) > 0 {
		problems := keelsonschema.NewChecker().CheckValues(source)
		variables.IsText = func(path string) bool {
			return isMetadata(path) || slices.ContainsFunc(problems, func(p manifest.Problem) bool { return p.IsWithin(path) })
		}
		result, _ = variables.Apply(template) // It has just succeeded.
		source.Object = result.Object
	}
	if source.GetAPIVersion() == "" || source.GetKind() == "" || source.GetName() == "" {
		f.Problems.Errorf(source.Position, "%s: its apiVersion, kind or name is empty once its variables are replaced", ref)
		return false
	}
	isSecret := func(name string) bool { return secret.IsCredential(secret.Leaf{Key: name, Value: f.variables[name]}) }
	if fields := secret.Differences(source.Object, variables.Without(template, isSecret, secret.Blanked)); len(fields) > 0 {
		secret.Mark(source.Unstructured, fields)
	}
	return true
}

// isMetadata picks the paths below an object's or a template's metadata, where all is text.
func isMetadata(path string) bool { return strings.Contains("."+path, ".metadata.") }

// StandIns implements addon.StandInEnv. The engine would not have the variables, so with a cluster there are none.
func (env folderEnv) StandIns() addon.StandIns {
	if env.options.Cluster != nil {
		return addon.StandIns{}
	}
	return addon.StandIns{Variables: env.variables, SingleValues: env.options.compared}
}
