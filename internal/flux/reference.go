package flux

import (
	"cmp"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// ReasonAccessDenied marks a reference that the lockdown forbids.
const ReasonAccessDenied = "AccessDenied"

// Lockdown confines tenants to their namespaces. The zero value confines nobody.
type Lockdown struct {
	// NoCrossNamespaceRefs refuses a source in another namespace than the object that uses it.
	NoCrossNamespaceRefs bool
	// DefaultServiceAccount is impersonated, in an object's own namespace, if the object names none.
	DefaultServiceAccount string
}

// Source resolves an object's reference to a source, whose namespace defaults to the object's.
func (l Lockdown) Source(user object.Ref, kind, namespace, name string) (object.Ref, error) {
	ref := object.Ref{Group: sourcev1.GroupVersion.Group, Kind: kind, Namespace: cmp.Or(namespace, user.Namespace), Name: name}
	if l.NoCrossNamespaceRefs && ref.Namespace != user.Namespace {
		return ref, fault.WithReason(ReasonAccessDenied, fault.Stallf(
			"may not use %s, because references across namespaces are turned off; use a source in namespace %s", ref, user.Namespace))
	}
	return ref, nil
}

// ServiceAccount returns the account that an object acts as. Its name is empty for Keelson's own.
func (l Lockdown) ServiceAccount(user object.Ref, named string) object.Ref {
	return object.Ref{Kind: "ServiceAccount", Namespace: user.Namespace, Name: cmp.Or(named, l.DefaultServiceAccount)}
}
