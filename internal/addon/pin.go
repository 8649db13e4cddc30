package addon

import (
	"context"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// Pinner is a Frontend whose objects can name a version of something that a server has more versions of.
type Pinner interface {
	// Pin returns nil for an object that names none, such as one with a local chart or a branch. It fetches nothing.
	// With an error it may still return what the object itself says.
	Pin(ctx context.Context, o *object.Object, env Env) (*Pin, error)
}

// Pin is the version, range or tag that an add-on asks for.
type Pin struct {
	// Field is the path of the field that holds it, and Text that field's value.
	Field []string
	Text  string
	Query source.VersionQuery
	// Recorded is the version in use according to the object's status, if any.
	Recorded string
	// OverruledBy names a field that takes precedence, such as a digest beside a tag.
	OverruledBy string
}
