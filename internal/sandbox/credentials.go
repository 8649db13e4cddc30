package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	// AdminUser is the user of the sandbox's kubeconfig.
	AdminUser = "admin"
	// systemUser runs the cluster's own programs. The audit policy leaves it out.
	systemUser = "system:sandbox"

	certFile             = "serving.crt"
	keyFile              = "serving.key"
	signingKeyFile       = "service-account.key"
	tokenFile            = "tokens.csv"
	adminKubeconfigFile  = "kubeconfig"
	systemKubeconfigFile = "system.kubeconfig"
)

// writeCredentials makes new keys, tokens and kubeconfig files for the API server at host.
func writeCredentials(dir *workDir, host string, standIns bool) (admin, system *rest.Config, err error) {
	chain, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, []string{"localhost"})
	if err != nil {
		return nil, nil, err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, nil, err
	}
	newConfig := func() *rest.Config {
		return &rest.Config{Host: host, BearerToken: rand.Text(), TLSClientConfig: rest.TLSClientConfig{CAData: chain}, QPS: -1}
	}
	admin, system = newConfig(), newConfig()
	tokens := fmt.Appendf(nil, "%s,%s,1,system:masters\n%s,%s,2,system:masters\n",
		admin.BearerToken, AdminUser, system.BearerToken, systemUser)
	return admin, system, errors.Join(
		dir.write(certFile, chain),
		dir.write(keyFile, key),
		dir.write(signingKeyFile, signingKey),
		dir.write(tokenFile, tokens),
		writeKubeconfig(dir.path(adminKubeconfigFile), admin, standIns),
		writeKubeconfig(dir.path(systemKubeconfigFile), system, false),
	)
}

func writeKubeconfig(path string, config *rest.Config, standIns bool) error {
	const name = "keelson-sandbox"
	cluster := &clientcmdapi.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData}
	if standIns {
		cluster.Extensions = map[string]runtime.Object{standInsExtension: &runtime.Unknown{Raw: []byte(`{"enabled":true}`)}}
	}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
