package controllermanager

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/kcm/openshift"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/pki"
)

// Certificates lists the CSR signer. Keelson renews it only on kubeadm, and only while asked to.
func (Frontend) Certificates(ctx context.Context, view *cluster.View) ([]pki.Info, error) {
	o, err := view.Get(ctx, object.NewRef(kind.GroupKind(), "", openshiftv1.ClusterName))
	if o == nil {
		return nil, err
	}
	var found []pki.Info
	for _, ref := range []object.Ref{kubeadm.SignerRef, openshift.TargetSigner} {
		secret, readErr := get[corev1.Secret](ctx, view.Get, ref)
		if readErr != nil {
			err = errors.Join(err, fmt.Errorf("read the CSR signer: %w", readErr))
		} else if signer := pki.FromSecret(secret).Leaf(); signer != nil {
			managed := ref == kubeadm.SignerRef && o.Annotations[openshiftv1.RotateSignerAnnotation] == "true"
			found = append(found, pki.Describe(ref.Namespace, ref.Name, signer, managed))
		}
	}
	return found, err
}
