package kubeadm

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/kcm"
)

// ClusterConfigurationKey is the key in KubeadmConfigRef from which kubeadm upgrade and kubeadm join write manifests.
const ClusterConfigurationKey = "ClusterConfiguration"

// configureKubeadm has kubeadm write API servers that trust the signers. Keelson could not mend one that does not: the
// kubelet of a control-plane node talks only to its own API server, so once that refuses it no installer gets there.
func (p *planner) configureKubeadm() {
	config, file := p.facts.ClusterConfiguration, p.want.Dir.ClientCA()
	// An API server that is told of the file and lacks it does not start.
	everywhere := len(p.Nodes) > 0 && !slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.Trusts == "" })
	if config == "" || !p.needsTrust() || (!everywhere && !p.facts.Preview) {
		return
	}
	switch changed, err := withClientCA(config, file); {
	case err != nil:
		p.step.Warnings = append(p.step.Warnings, kcm.Warning{Text: fmt.Sprintf(
			"cannot read %s (%v), so kubeadm would write API servers that refuse the certificates of the CSR signer, kubelets' too; "+
				"set client-ca-file to %s under its apiServer.extraArgs", KubeadmConfigRef, err, file)})
	case changed != config:
		p.step.ClusterConfiguration = changed
	}
}

// withClientCA sets the API server's --client-ca-file in a ClusterConfiguration. One that has it is returned as it is.
// The rest is not typed, since it must be kept whatever the version of kubeadm.
func withClientCA(text, file string) (string, error) {
	const flag = "client-ca-file"
	var config map[string]any
	if err := yaml.Unmarshal([]byte(text), &config); err != nil || config == nil {
		return "", errors.New("its " + ClusterConfigurationKey + " is not a YAML object")
	}
	if config["apiServer"] == nil {
		delete(config, "apiServer")
	}
	args, _, err := unstructured.NestedFieldNoCopy(config, "apiServer", "extraArgs")
	if err != nil {
		return "", errors.New("its apiServer is not an object")
	}
	// Flags are a map up to v1beta3, and a list from then on.
	if args == nil && config["apiVersion"] == "kubeadm.k8s.io/v1beta3" {
		args = map[string]any{}
	} else if args == nil {
		args = []any{}
	}
	switch flags := args.(type) {
	case map[string]any:
		if flags[flag] == file {
			return text, nil
		}
		flags[flag] = file
	case []any:
		var others, values []any
		for _, item := range flags {
			if arg, _ := item.(map[string]any); arg["name"] == flag {
				values = append(values, arg["value"])
			} else {
				others = append(others, item)
			}
		}
		if len(values) == 1 && values[0] == file {
			return text, nil
		}
		args = slices.Concat(others, []any{map[string]any{"name": flag, "value": file}})
	default:
		return "", errors.New("its apiServer.extraArgs is neither a list nor a map")
	}
	if err := unstructured.SetNestedField(config, args, "apiServer", "extraArgs"); err != nil {
		return "", err
	}
	changed, err := yaml.Marshal(config)
	return string(changed), err
}
