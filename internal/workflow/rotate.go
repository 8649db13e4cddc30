package workflow

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/pki"
)

// Certificates lists the add-ons' certificates in a namespace, or with "" in all.
func (s *Session) Certificates(ctx context.Context, namespace string) ([]addon.Certificate, error) {
	view := s.Cluster.NewView(func() {})
	defer view.Close()
	all, err := addon.Certificates(ctx, view, s.Frontends)
	return slices.DeleteFunc(all, func(c addon.Certificate) bool { return namespace != "" && c.Namespace != namespace }), err
}

// RotateRequest names a certificate to replace.
type RotateRequest struct {
	// Name is "name" or "namespace/name", and Namespace narrows it.
	Name, Namespace string
	// RecordOnly leaves the work to an operator or a later apply.
	RecordOnly bool
}

// Rotate replaces a certificate, waits until its users have the new one, and returns the certificate as it then is.
func (s *Session) Rotate(ctx context.Context, request RotateRequest) (addon.Certificate, error) {
	old, err := s.managedCertificate(ctx, request.Namespace, request.Name)
	if err != nil {
		return old, err
	}
	roots, err := s.rotators(ctx, old)
	if err != nil {
		return old, err
	}
	mark := metav1.ObjectMeta{Annotations: map[string]string{pki.RotateAnnotation: old.Fingerprint}}
	if _, err := s.Cluster.PatchMetadata(ctx, old.Secret(), mark); err != nil || request.RecordOnly {
		return old, err
	}
	_, err = s.AwaitReady(ctx, roots...)
	if errors.Is(context.Cause(ctx), context.Canceled) {
		// Running this command again would ask for a further rotation.
		return old, errors.New("interrupted; the rotation continues under keelson run or the next apply")
	} else if err != nil {
		return old, err
	}
	current, err := s.managedCertificate(ctx, request.Namespace, old.Secret().Key())
	if err == nil && current.Fingerprint == old.Fingerprint {
		err = fmt.Errorf("%s has not been replaced; the request is still pending; see keelson status for the cause", old.Secret())
	}
	return current, err
}

// managedCertificate returns the one managed certificate that is called "name" or "namespace/name".
func (s *Session) managedCertificate(ctx context.Context, namespace, name string) (addon.Certificate, error) {
	all, err := s.Certificates(ctx, namespace)
	if err != nil {
		return addon.Certificate{}, err
	}
	all = slices.DeleteFunc(all, func(c addon.Certificate) bool { return c.Name != name && c.Secret().Key() != name })
	managed := slices.DeleteFunc(slices.Clone(all), func(c addon.Certificate) bool { return !c.Managed })
	switch {
	case len(all) == 0:
		return addon.Certificate{}, fmt.Errorf("there is no certificate %q; list them with: keelson certs", name)
	case len(managed) == 0:
		return addon.Certificate{}, fmt.Errorf("%s was not issued by Keelson, which never overwrites it; replace it yourself", all[0].Secret().Key())
	case len(managed) > 1:
		return addon.Certificate{}, fmt.Errorf("%q could be %s or %s; write the one you mean", name, managed[0].Secret().Key(), managed[1].Secret().Key())
	}
	return managed[0], nil
}

// rotators returns the add-ons that would serve a request, and fails if none will.
func (s *Session) rotators(ctx context.Context, c addon.Certificate) ([]object.Ref, error) {
	options, err := s.engineOptions(ctx)
	if err != nil {
		return nil, err
	}
	var partners []object.Ref
	for _, frontend := range s.Frontends {
		switch api := frontend.API(); {
		case api.Kind.GroupKind() != c.Owner():
		case options.Originals[api.Name] != "":
			return nil, fmt.Errorf("%s serves the %s, so Keelson cannot rotate its certificates", options.Originals[api.Name], c.Kind)
		case c.Subject == c.Issuer:
			partners = api.Partners // A CA is not replaced until they have the new one too.
		}
	}
	snapshot, err := s.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	var roots []object.Ref
	for _, row := range snapshot.Rows {
		if (row.Ref.GroupKind() == c.Owner() || slices.Contains(partners, row.Ref)) && row.State != addon.Ignored {
			roots = append(roots, row.Ref)
		}
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("no %s uses %s", c.Kind, c.Secret())
	}
	return roots, nil
}
