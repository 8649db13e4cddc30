// Package v1 holds Installation and the kinds that go with it, the API that installs Calico.
//
// +kubebuilder:object:generate=true
// +groupName=operator.tigera.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The API group and its kinds.
const (
	GroupName        = "operator.tigera.io"
	InstallationKind = "Installation"
	ImageSetKind     = "ImageSet"
	TigeraStatusKind = "TigeraStatus"
	APIServerKind    = "APIServer"
	GoldmaneKind     = "Goldmane"
	WhiskerKind      = "Whisker"
)

// The names that an Installation may have.
const (
	DefaultName = "default"
	OverlayName = "overlay"
	// LegacyName is admitted but never read. An APIServer of that name stands in for "default".
	LegacyName = "tigera-secure"
)

// Annotations on the default Installation, for settings that its schema lacks.
const (
	// TyphaReplicasAnnotation fixes the number of Typha pods.
	TyphaReplicasAnnotation = "keelson.dev/typha-replicas"
	// CalicoVersionAnnotation sets the tag of every image.
	CalicoVersionAnnotation = "keelson.dev/calico-version"
	// CalicoEnvAnnotation holds YAML that maps container names to further environment variables.
	CalicoEnvAnnotation = "keelson.dev/calico-env"
	// AppArmorAnnotation names the AppArmor profile of the calico-node container.
	AppArmorAnnotation = "tech-preview.operator.tigera.io/node-apparmor-profile"
)

// HostNetworkAnnotation on an APIServer is "true" or "false", in place of what the provider implies.
const HostNetworkAnnotation = "keelson.dev/host-network"

// SchemeGroupVersion is the group and version of this package's types.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1"}

// AddToScheme registers this package's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion,
		&Installation{}, &InstallationList{}, &ImageSet{}, &ImageSetList{}, &TigeraStatus{}, &TigeraStatusList{},
		&APIServer{}, &APIServerList{}, &Goldmane{}, &GoldmaneList{}, &Whisker{}, &WhiskerList{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
