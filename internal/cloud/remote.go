package cloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/auth/generic"
	"github.com/fluxcd/pkg/auth/utils"
	"k8s.io/client-go/rest"
)

// Remote is another cluster, as the ConfigMap of Flux's kubeConfig.configMapRef describes it.
type Remote struct {
	// ConfigMap is that object's data. Identity decides who signs in, whatever account it names.
	ConfigMap map[string]string
	Identity  Identity
}

// Validate reports what is wrong with the ConfigMap itself, without the network.
func (r Remote) Validate() error {
	provider, address := r.ConfigMap[meta.KubeConfigKeyProvider], r.ConfigMap[meta.KubeConfigKeyAddress]
	if _, err := utils.ProviderByName[auth.RESTConfigProvider](provider); err != nil {
		return fmt.Errorf("the key provider must be aws, azure, gcp or generic, and is %q", provider)
	}
	if provider == generic.ProviderName && address == "" {
		return errors.New("provider generic needs the key address")
	}
	if provider != generic.ProviderName && r.ConfigMap[meta.KubeConfigKeyCluster] == "" && (address == "" || r.ConfigMap[meta.KubeConfigKeyCACert] == "") {
		return fmt.Errorf("provider %s needs the key cluster, or both address and ca.crt", provider)
	}
	if address == "" {
		return nil
	}
	_, err := auth.ParseClusterAddress(address)
	return err
}

// Config finds the cluster. Each request through the result has a current token, so it serves for as long as it is needed.
func (r Remote) Config(ctx context.Context) (*rest.Config, error) {
	data := maps.Clone(r.ConfigMap)
	delete(data, meta.KubeConfigKeyServiceAccountName)
	reference := meta.KubeConfigReference{ConfigMapRef: &meta.LocalObjectReference{}}
	config, err := utils.GetRESTConfig(ctx, reference, r.Identity.Namespace, objects{identity: r.Identity, configMap: data}, r.Identity.options(data)...)
	if err != nil {
		return nil, Login{data[meta.KubeConfigKeyProvider], r.Identity}.failure(err)
	}
	config.Host = "https://" + strings.TrimPrefix(config.Host, "https://") // GKE's has no scheme, and client-go may choose HTTP.
	return config, nil
}
