package addon

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// PreflightEnv is the Env of the checks before an apply. Nothing that is built there is written, so a front
// end may go on past what cannot be known, and say so in its Preview.
type PreflightEnv interface {
	Env
	// Locate names a file of a source for a person, and gives its path if it is on this machine.
	Locate(source object.Ref, file string) (shown, local string)
}

// Previewer is a Frontend that can tell the checks before an apply where its set's objects come from.
type Previewer interface {
	// Preview is called for a Unit that was built with a PreflightEnv, even with an error.
	Preview(unit *Unit) Preview
}

// Preview takes the place of an ObjectSet's Load. If it has errors, they stand for that of Build, and its
// members are those that could be built all the same.
type Preview struct {
	Members  []Previewed
	Problems manifest.Problems
	// Files holds the paths of the local files that were read.
	Files []string
}

// Previewed is one object of a Preview.
type Previewed struct {
	manifest.Object
	// Field, for an object that has no file, is the path of the field of its set that gave it.
	Field []string
	// Tentative is set while it holds a placeholder or ciphertext, and Confidential if it holds a secret.
	Tentative, Confidential bool
}

// OriginalRecognizer is a Frontend that recognises the parts of its API's original controller, which nothing
// that Keelson applies may bring back.
type OriginalRecognizer interface {
	// OriginalOf returns the name of the product that the object is a part of, or "".
	OriginalOf(o *object.Object) string
	// Inherit changes a manifest in place, so that its add-on behaves as under the original whose parts were
	// left out beside it. It leaves one of another kind alone.
	Inherit(manifest *unstructured.Unstructured, originals []*object.Object)
}
