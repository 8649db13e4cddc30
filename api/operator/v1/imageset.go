package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ImageSet pins the images of one Calico release to digests. Its name is "calico-" and the version.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
type ImageSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ImageSetSpec `json:"spec,omitempty"`
}

// ImageSetList is a list of ImageSets.
//
// +kubebuilder:object:root=true
type ImageSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ImageSet `json:"items"`
}

// ImageSetSpec lists the pinned images.
type ImageSetSpec struct {
	Images []Image `json:"images,omitempty"`
}

// Image pins one image.
type Image struct {
	// Image is the default name, such as calico/node, whatever registry, path or prefix is in use.
	Image string `json:"image"`
	// Digest starts with "sha256:".
	Digest string `json:"digest"`
}
