package flux

import (
	"cmp"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// ReasonAccessDenied marks a reference that the lockdown forbids.
const ReasonAccessDenied = "AccessDenied"

// Namespaces are those in which Flux's controllers are usually installed, by Flux itself and by kraan.
var Namespaces = []string{"flux-system", "gotk-system"}

// Lockdown applies the tenant flags to Flux's references.
type Lockdown struct{ addon.Lockdown }

// Confines reports whether the objects of a namespace are denied Keelson's own identity.
func (l Lockdown) Confines(namespace string) bool { return l.cloudAccount(namespace, "") != "" }

// Source resolves an object's reference to a source, whose namespace defaults to the object's.
func (l Lockdown) Source(user object.Ref, kind, namespace, name string) (object.Ref, error) {
	ref := object.Ref{Group: sourcev1.GroupVersion.Group, Kind: kind, Namespace: cmp.Or(namespace, user.Namespace), Name: name}
	if l.NoCrossNamespaceRefs && ref.Namespace != user.Namespace {
		return ref, fault.WithReason(ReasonAccessDenied, fault.Stallf(
			"may not use %s, because references across namespaces are turned off; use a source in namespace %s", ref, user.Namespace))
	}
	return ref, nil
}
