package cluster

import (
	"errors"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ParseStoredKubeconfig reads a kubeconfig that came from the cluster. Whoever could store it must
// not be able to run a program, or to send one of this machine's files, through it.
func ParseStoredKubeconfig(data []byte) (*rest.Config, error) {
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("it is not a kubeconfig") // The parser's error quotes the text.
	}
	for _, user := range config.AuthInfos {
		// The provider itself is never used. It shares one login among all kubeconfigs with the same server,
		// issuer and client, and a refresh could use up a token that cannot be written back.
		if provider := user.AuthProvider; provider != nil && provider.Name == "oidc" {
			user.Token, user.AuthProvider = provider.Config["id-token"], nil
			if user.Token == "" {
				return nil, errors.New("a stored kubeconfig with the oidc provider needs an id-token, since it is never refreshed")
			}
		}
		if user.Exec != nil || user.AuthProvider != nil {
			return nil, errors.New("a stored kubeconfig may not use an exec plugin, or an auth provider but oidc; give it a token or a certificate")
		}
		if user.TokenFile != "" || user.ClientCertificate != "" || user.ClientKey != "" {
			return nil, errNamesFile
		}
	}
	for _, server := range config.Clusters {
		if server.CertificateAuthority != "" {
			return nil, errNamesFile
		}
		if server.InsecureSkipTLSVerify {
			return nil, errors.New("a stored kubeconfig may not skip TLS verification; give it certificate-authority-data")
		}
	}
	return clientcmd.NewDefaultClientConfig(*config, nil).ClientConfig()
}

var errNamesFile = errors.New("a stored kubeconfig may not name files; embed their data")

// ContextOf returns the name of a stored kubeconfig's current context, or "" if it cannot be read.
func ContextOf(data []byte) string {
	config, err := clientcmd.Load(data)
	if err != nil {
		return ""
	}
	return config.CurrentContext
}
