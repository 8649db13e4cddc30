package preflight

import "github.com/keelson-dev/keelson/internal/object"

// Defaulted lists the objects of the files that name no namespace, and were given Options.Namespace.
func (f *Folder) Defaulted() (refs []object.Ref) {
	for _, item := range f.Items {
		if item.Parent == nil && item.Object.Namespace != "" && item.source.GetNamespace() == "" {
			refs = append(refs, item.Object.Ref())
		}
	}
	return refs
}
