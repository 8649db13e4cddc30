package addon

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/pki"
)

// CertificateKeeper is a Frontend whose add-ons have certificates. Implementing it is all that
// `keelson certs` needs. A keeper replaces a managed certificate when the Secret of that name gets
// pki.RotateAnnotation, and its add-on is not ready until it has.
type CertificateKeeper interface {
	// Certificates describes what is stored, sound or not. It is also called where the API is unused.
	Certificates(ctx context.Context, view *cluster.View) ([]pki.Info, error)
}

// Certificate is one that an add-on uses.
type Certificate struct {
	pki.Info
	// Group and Kind are the add-on's.
	Group string `json:"group"`
	Kind  string `json:"kind"`
}

// Secret names the object that holds a managed certificate.
func (c Certificate) Secret() object.Ref { return object.NewRef(object.Secret, c.Namespace, c.Name) }

// Owner is the kind of the add-on.
func (c Certificate) Owner() schema.GroupKind { return schema.GroupKind{Group: c.Group, Kind: c.Kind} }

// Certificates lists those of every CertificateKeeper, the soonest to expire first. A view that is
// kept answers later calls from its watches. With an error it still returns what could be read.
func Certificates(ctx context.Context, view *cluster.View, frontends []Frontend) ([]Certificate, error) {
	all := []Certificate{}
	var errs []error
	for _, frontend := range frontends {
		keeper, ok := frontend.(CertificateKeeper)
		if !ok {
			continue
		}
		found, err := keeper.Certificates(ctx, view)
		errs = append(errs, err)
		kind := frontend.API().Kind
		for _, info := range found {
			all = append(all, Certificate{Info: info, Group: kind.Group, Kind: kind.Kind})
		}
	}
	slices.SortStableFunc(all, func(a, b Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	return all, errors.Join(errs...)
}
