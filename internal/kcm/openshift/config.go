package openshift

import (
	"encoding/json"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/object"
)

// The pod finds revisioned objects under resourceDir, and those that are synced in place under certDir.
const (
	resourceDir = "/etc/kubernetes/static-pod-resources"
	certDir     = "/etc/kubernetes/static-pod-certs"

	configKey    = "config.yaml"
	accountCA    = resourceDir + "/configmaps/serviceaccount-ca/" + bundleKey
	clientCA     = certDir + "/configmaps/client-ca/" + bundleKey
	servingCert  = resourceDir + "/secrets/serving-cert/tls.crt"
	servingKey   = resourceDir + "/secrets/serving-cert/tls.key"
	recyclerFile = resourceDir + "/configmaps/recycler-config/" + recyclerKey
)

func defaults() kcm.Layer {
	flags := map[string]any{"controllers": []any{"*", "-ttl", "-bootstrapsigner", "-tokencleaner", "selinux-warning-controller"}}
	for name, value := range map[string]string{
		"allocate-node-cidrs":                        "false",
		"cert-dir":                                   "/var/run/kubernetes",
		"cluster-signing-cert-file":                  certDir + "/secrets/csr-signer/tls.crt",
		"cluster-signing-duration":                   "720h",
		"cluster-signing-key-file":                   certDir + "/secrets/csr-signer/tls.key",
		"enable-dynamic-provisioning":                "true",
		"flex-volume-plugin-dir":                     "/etc/kubernetes/kubelet-plugins/volume/exec",
		"kube-api-burst":                             "300",
		"kube-api-qps":                               "150",
		"leader-elect":                               "true",
		"leader-elect-renew-deadline":                "12s",
		"leader-elect-resource-lock":                 "leases",
		"leader-elect-retry-period":                  "3s",
		"pv-recycler-pod-template-filepath-hostpath": recyclerFile,
		"pv-recycler-pod-template-filepath-nfs":      recyclerFile,
		"root-ca-file":                               accountCA,
		"secure-port":                                "10257",
		"service-account-private-key-file":           resourceDir + "/secrets/service-account-private-key/service-account.key",
		"use-service-account-credentials":            "true",
	} {
		flags[name] = []any{value}
	}
	return kcm.Layer{Config: kcm.Config{kcm.ArgumentsKey: flags}}
}

func (p *planner) config() error {
	return p.writeMerged(configRef, kcm.ControllerManager, defaults(), p.spec.Observed, p.spec.Overrides)
}

func (p *planner) policyConfig() error {
	serving := func(fields map[string]any) kcm.Layer { return kcm.Layer{Config: kcm.Config{"servingInfo": fields}} }
	layers := []kcm.Layer{
		serving(map[string]any{"bindAddress": "127.0.0.1:10357", "bindNetwork": "tcp", "clientCA": clientCA, "certFile": servingCert, "keyFile": servingKey}),
		p.spec.Observed,
	}
	issued, err := p.hasServingCert()
	if err != nil {
		return err
	} else if !issued {
		layers = append(layers, serving(map[string]any{"certFile": "", "keyFile": ""})) // It then signs its own.
	}
	return p.writeMerged(policyConfigRef, kcm.PolicyController, append(layers, p.spec.Overrides)...)
}

// hasServingCert may be false on a working cluster: the certificate's issuer needs a controller manager to start.
func (p *planner) hasServingCert() (bool, error) {
	secret, err := read[struct{}](p.Facts, servingCertRef)
	return secret != nil, err
}

func (p *planner) writeMerged(ref object.Ref, schema kcm.Schema, layers ...kcm.Layer) error {
	config, err := kcm.Merge(schema, layers...)
	if err != nil {
		return err
	}
	text, err := json.Marshal(config)
	if err == nil {
		p.write(ref, map[string]string{configKey: string(text)}, nil)
	}
	return err
}

type infrastructure struct {
	Status struct {
		APIServerInternalURI string `json:"apiServerInternalURI"`
	} `json:"status"`
}

func (p *planner) kubeconfig() error {
	cluster, err := read[infrastructure](p.Facts, Infrastructure)
	if err != nil {
		return err
	} else if cluster == nil || cluster.Status.APIServerInternalURI == "" {
		return fault.Waitf("%s has no status.apiServerInternalURI", Infrastructure)
	}
	const server, user, pair = "lb-int", "kube-controller-manager", certDir + "/secrets/kube-controller-manager-client-cert-key/"
	text, err := yaml.Marshal(clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: user,
		Clusters:  []clientcmdv1.NamedCluster{{Name: server, Cluster: clientcmdv1.Cluster{Server: cluster.Status.APIServerInternalURI, CertificateAuthority: accountCA}}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: user, AuthInfo: clientcmdv1.AuthInfo{ClientCertificate: pair + "tls.crt", ClientKey: pair + "tls.key"}}},
		Contexts:  []clientcmdv1.NamedContext{{Name: user, Context: clientcmdv1.Context{Cluster: server, AuthInfo: user}}},
	})
	if err == nil {
		p.write(kubeconfigRef, map[string]string{"kubeconfig": string(text)}, nil)
	}
	return err
}
