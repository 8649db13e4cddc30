package flux

import (
	"context"
	"errors"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// ChooseAccess finds the Unit's cluster and account, which works in the given namespaces.
// An object whose means of access are gone can still be deleted.
func (in Inputs) ChooseAccess(ctx context.Context, wanted *fluxmeta.KubeConfigReference, namespaces ...string) error {
	unit := in.Unit
	if wanted == nil {
		if unit.ServiceAccount.Name == "" {
			return nil
		}
		in.ReadRights(ctx, unit.ServiceAccount, namespaces...)
		account, err := in.Env.Get(ctx, unit.ServiceAccount)
		if account == nil && err == nil {
			unit.Orphan = unit.ServiceAccount.String() + " no longer exists"
		}
		return err
	}
	var err error
	if unit.Kubeconfig, err = in.readKubeconfig(ctx, wanted); err == nil {
		return nil
	}
	// An empty kubeconfig connects to nothing, so the release is not looked for in this cluster.
	unit.Kubeconfig = []byte{}
	if errors.Is(err, ErrMissing) || wanted.SecretRef == nil {
		unit.Orphan = "its kubeconfig is not available"
	}
	return fault.AtField(err, "spec", "kubeConfig")
}

func (in Inputs) readKubeconfig(ctx context.Context, wanted *fluxmeta.KubeConfigReference) ([]byte, error) {
	if wanted.SecretRef == nil {
		return nil, fault.Stallf("kubeConfig.configMapRef is not supported; put a kubeconfig in a Secret, and use secretRef")
	}
	var secret corev1.Secret
	if err := in.Require(ctx, object.Secret.Kind, wanted.SecretRef.Name, &secret); err != nil {
		return nil, err
	}
	keys := []string{"value", "value.yaml"}
	if wanted.SecretRef.Key != "" {
		keys = []string{wanted.SecretRef.Key}
	}
	if kubeconfig := First(secret.Data, keys...); kubeconfig != nil {
		return kubeconfig, nil
	}
	return nil, fault.Stallf("Secret %s/%s has no key %s", in.Namespace, secret.Name, strings.Join(keys, " or "))
}
