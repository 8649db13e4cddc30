package flux

import (
	"cmp"
	"context"
	"errors"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cloud"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// ChooseAccess finds the Unit's cluster and account, which works in the given namespaces.
// An object whose means of access are gone can still be deleted.
func (in Inputs) ChooseAccess(ctx context.Context, lockdown Lockdown, wanted *fluxmeta.KubeConfigReference, namespaces ...string) error {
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
	switch {
	case wanted.SecretRef != nil:
		unit.Kubeconfig, err = in.readKubeconfig(ctx, wanted.SecretRef)
	case wanted.ConfigMapRef != nil:
		unit.Kubeconfig, unit.Remote, err = in.readRemote(ctx, lockdown, wanted.ConfigMapRef.Name)
	default:
		err = fault.Stallf("kubeConfig needs secretRef or configMapRef")
	}
	if err == nil {
		return nil
	}
	// An empty kubeconfig connects to nothing, so the release is not looked for in this cluster.
	unit.Kubeconfig = []byte{}
	if errors.Is(err, ErrMissing) || (wanted.SecretRef == nil && wanted.ConfigMapRef == nil) {
		unit.Orphan = "its kubeconfig is not available"
	}
	return fault.AtField(err, "spec", "kubeConfig")
}

// readRemote reads the ConfigMap of kubeConfig.configMapRef. The kubeconfig has nothing but a name for the cluster.
func (in Inputs) readRemote(ctx context.Context, lockdown Lockdown, name string) (kubeconfig []byte, _ addon.Remote, err error) {
	var config corev1.ConfigMap
	if err := in.Require(ctx, object.ConfigMap.Kind, name, &config); err != nil {
		return nil, nil, err
	}
	remote := cloud.Remote{ConfigMap: config.Data}
	if err := remote.Validate(); err != nil {
		return nil, nil, fault.Stallf("ConfigMap %s/%s: %w", in.Namespace, name, err)
	}
	account := cmp.Or(config.Data[fluxmeta.KubeConfigKeyServiceAccountName], lockdown.DefaultKubeconfigAccount)
	if remote.Identity, err = in.readIdentity(ctx, lockdown, account); err != nil {
		return nil, nil, err
	}
	kubeconfig, err = clientcmd.Write(clientcmdapi.Config{CurrentContext: cmp.Or(config.Data[fluxmeta.KubeConfigKeyCluster], name)})
	return kubeconfig, remote, err
}

func (in Inputs) readKubeconfig(ctx context.Context, ref *fluxmeta.SecretKeyReference) ([]byte, error) {
	var secret corev1.Secret
	if err := in.Require(ctx, object.Secret.Kind, ref.Name, &secret); err != nil {
		return nil, err
	}
	keys := []string{"value", "value.yaml"}
	if ref.Key != "" {
		keys = []string{ref.Key}
	}
	if kubeconfig := First(secret.Data, keys...); kubeconfig != nil {
		return kubeconfig, nil
	}
	return nil, fault.Stallf("Secret %s/%s has no key %s", in.Namespace, secret.Name, strings.Join(keys, " or "))
}
