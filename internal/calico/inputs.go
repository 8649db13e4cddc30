package calico

import (
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// An Input selects objects that Facts should hold. A kind that is not served has none.
type Input struct {
	Kind      schema.GroupVersionKind
	Namespace string
	// Name is empty for all that carry Labels.
	Name   string
	Labels map[string]string
	// Live asks for the object as the cluster has it. It is one that the Installation or a companion
	// writes, and neither may wait for the other's writes.
	Live bool
}

func inputs(kind schema.GroupVersionKind, namespace string, names ...string) []Input {
	return transform(names, func(name string) Input { return Input{Kind: kind, Namespace: namespace, Name: name} })
}

func live(groups ...[]Input) []Input {
	return transform(slices.Concat(groups...), func(input Input) Input {
		input.Live = true
		return input
	})
}

// Inputs lists every object that the result for these Installations depends on. Overlay may be nil.
func (f *Facts) Inputs(installation, overlay *operatorv1.Installation) []Input {
	return slices.Concat(f.givenInputs(installation, overlay), f.writtenInputs())
}

// CompanionInputs is Inputs for a companion.
func (f *Facts) CompanionInputs(installation, overlay *operatorv1.Installation) []Input {
	return slices.Concat(f.givenInputs(installation, overlay), []Input{{Kind: connectionKind}},
		live(f.writtenInputs(), inputs(policyKind, Namespace, policyTier+"."+defaultDenyName), inputs(clusterInformationKind, "", "default")))
}

// CertificateInputs are those of Inputs that ListCertificates needs.
func (f *Facts) CertificateInputs() []Input {
	return slices.Concat(companionInputs(), f.keyInputs(), inputs(configMapKind, f.operatorNamespace(), userCAName))
}

func companionInputs() []Input {
	return transform(Companions(), func(k Companion) Input { return Input{Kind: operatorv1.SchemeGroupVersion.WithKind(string(k))} })
}

func (f *Facts) keyInputs() []Input {
	return inputs(secretKind, f.operatorNamespace(), caName, nodePairName, typhaPairName, externalPairName, apiServerPairName, goldmanePairName, whiskerPairName)
}

// givenInputs are what the Installation does not write.
func (f *Facts) givenInputs(installation, overlay *operatorv1.Installation) []Input {
	pullSecrets := installation.Spec.ImagePullSecrets
	if overlay != nil && len(overlay.Spec.ImagePullSecrets) > 0 {
		pullSecrets = overlay.Spec.ImagePullSecrets
	}
	var logins []string
	for _, secret := range pullSecrets {
		if secret.Name != "" {
			logins = append(logins, secret.Name)
		}
	}
	return slices.Concat(
		[]Input{
			{Kind: nodeKind}, {Kind: imageSetKind}, {Kind: poolKind},
			{Kind: endpointSliceKind, Namespace: metav1.NamespaceDefault, Labels: map[string]string{discoveryv1.LabelServiceName: apiServiceName}},
		},
		inputs(configMapKind, metav1.NamespaceSystem, kubeadmConfigName, "aws-auth", "eks-certificates-controller", "rke2"),
		inputs(serviceKind, metav1.NamespaceSystem, "kube-dns", "rke2-coredns-rke2-coredns"),
		inputs(daemonSetKind, metav1.NamespaceSystem, "aws-node", NodeName, "canal"),
		inputs(serviceKind, metav1.NamespaceDefault, apiServiceName),
		inputs(infrastructureKind, "", "cluster"),
		inputs(configMapKind, f.operatorNamespace(), endpointConfigName, birdTemplatesName, bgpLayoutName, userCAName),
		inputs(secretKind, f.operatorNamespace(), logins...),
		inputs(bgpKind, "", "default"),
		inputs(kubeControllersKind, "", "default"),
		companionInputs(),
		live(
			inputs(daemonSetKind, metav1.NamespaceSystem, nodeLocalDNSName),
			inputs(deploymentKind, Namespace, transform(Companions(), Companion.Workload)...),
			inputs(serviceKind, Namespace, goldmaneName),
			inputs(apiServiceKind, "", publicAPIService),
		),
	)
}

// writtenInputs are what the Installation both reads and writes.
func (f *Facts) writtenInputs() []Input {
	return slices.Concat(
		f.keyInputs(),
		inputs(configMapKind, Namespace, BundleName, activeOperatorName),
		inputs(daemonSetKind, Namespace, NodeName),
		inputs(daemonSetKind, metav1.NamespaceSystem, kubeProxyName),
		inputs(deploymentKind, Namespace, TyphaName),
		inputs(networkKind, "", "cluster"),
		inputs(felixKind, "", "default"),
		inputs(tierKind, "", policyTier),
	)
}
