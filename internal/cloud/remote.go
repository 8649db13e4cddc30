package cloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/auth/aws"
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
	if _, err := serverOf(address); err != nil && address != "" {
		return err
	}
	switch {
	case provider == generic.ProviderName && address == "":
		return errors.New("provider generic needs the key address")
	case provider == generic.ProviderName, r.ConfigMap[meta.KubeConfigKeyCluster] != "":
		return nil
	case provider == aws.ProviderName:
		return errors.New("provider aws needs the key cluster")
	case address == "" || r.ConfigMap[meta.KubeConfigKeyCACert] == "":
		return fmt.Errorf("provider %s needs the key cluster, or both address and ca.crt", provider)
	case r.hasForeignAddress():
		return fmt.Errorf("the address is not a host name of provider %s; add the key cluster, so that the provider can confirm the address", provider)
	}
	return nil
}

// hasForeignAddress reports whether a cloud's token would go to an address that could be anybody's.
func (r Remote) hasForeignAddress() bool {
	provider, address := r.ConfigMap[meta.KubeConfigKeyProvider], r.ConfigMap[meta.KubeConfigKeyAddress]
	return provider != generic.ProviderName && address != "" && !isClusterHost(provider, address)
}

// Config finds the cluster. Each request through the result has a current token, so it serves for as long as it is needed.
func (r Remote) Config(ctx context.Context) (*rest.Config, error) {
	data := maps.Clone(r.ConfigMap)
	delete(data, meta.KubeConfigKeyServiceAccountName)
	if r.hasForeignAddress() {
		delete(data, meta.KubeConfigKeyCACert) // The server must then prove itself to the CA that the cloud names.
	}
	login := Login{Provider: data[meta.KubeConfigKeyProvider], Identity: r.Identity}
	reference := meta.KubeConfigReference{ConfigMapRef: &meta.LocalObjectReference{}}
	config, err := utils.GetRESTConfig(ctx, reference, r.Identity.Namespace, objects{identity: r.Identity, configMap: data}, r.Identity.options(data)...)
	if err != nil {
		return nil, login.failure(err)
	}
	if r.hasForeignAddress() && len(config.CAData) == 0 {
		return nil, login.failure(errors.New("the provider names no CA for the cluster"))
	}
	config.Host = "https://" + strings.TrimPrefix(config.Host, "https://") // GKE's has no scheme, and client-go may choose HTTP.
	server, err := serverOf(config.Host)
	if err != nil {
		return nil, login.failure(err)
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return oneServer{server, next} })
	return config, nil
}
