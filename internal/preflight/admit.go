package preflight

import (
	"context"
	"strings"

	"github.com/keelson-dev/keelson/internal/manifest"
)

// OnlyFor returns the options for objects that were read already. Like those of the standard input,
// they belong to no folder.
func (o Options) OnlyFor(objects []manifest.Object) Options {
	o.Paths, o.Stdin, o.Loaded = []string{"-"}, strings.NewReader(""), objects
	return o
}

// Admit is the first step of Check alone: it converts, checks and places each object, and packs
// local files. That gives Objects and Content without the cost of rendering.
func Admit(ctx context.Context, options Options) (*Folder, error) {
	f, loaded, err := load(ctx, options, newLoadCache(options), nil)
	for _, source := range loaded {
		f.admit(ctx, source)
	}
	if err == nil {
		f.inherit()
	}
	return f, err
}
