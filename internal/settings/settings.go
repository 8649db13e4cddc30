// Package settings holds the rules for registry mirrors and proxies, and applies ClusterSettings to
// pod templates. It is pure: whoever calls it reads the cluster.
package settings

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Ref names the one ClusterSettings of a cluster.
var Ref = object.Ref{Group: keelsonv1.GroupName, Kind: keelsonv1.ClusterSettingsKind, Name: keelsonv1.ClusterSettingsName}

// imageRules is raised when FindImages finds more, so that installed releases are rendered and compared again.
const imageRules = 2

// Settings are what changes in pods. They are never changed once made, and nil changes nothing.
type Settings struct {
	// spec has no proxy, for which proxy stands, and no notifications, which change no pod.
	spec  keelsonv1.ClusterSettingsSpec
	proxy []corev1.EnvVar
}

// New checks a spec. The networks are the cluster's own, which are reached without the proxy.
func New(spec keelsonv1.ClusterSettingsSpec, networks []string) (*Settings, error) {
	if err := validate(spec); err != nil {
		return nil, err
	}
	s := &Settings{spec: spec, proxy: proxyEnv(spec.Proxy, networks)}
	s.spec.Proxy, s.spec.Notifications = nil, nil
	return s.orNil(), nil
}

func (s *Settings) orNil() *Settings {
	if s.Digest() == new(Settings).Digest() {
		return nil
	}
	return s
}

// Digest identifies the settings, and is "" for nil.
func (s *Settings) Digest() string {
	if s == nil {
		return ""
	}
	if len(s.spec.Mirrors)+len(s.spec.Images) > 0 {
		return object.Digest(s.spec, s.proxy, imageRules)
	}
	return object.Digest(s.spec, s.proxy)
}

// NoProxy returns the computed list, or "" if there is no proxy.
func (s *Settings) NoProxy() string {
	if s != nil {
		for _, variable := range s.proxy {
			if variable.Name == "NO_PROXY" {
				return variable.Value
			}
		}
	}
	return ""
}

// Image returns the reference that a pod gets in place of the given one.
func (s *Settings) Image(image string) string {
	if s == nil {
		return image
	}
	return Mirrors(s.spec.Mirrors).ByPath(s.Overridden(image))
}

// Overridden is Image without the mirrors.
func (s *Settings) Overridden(image string) string {
	if s == nil {
		return image
	}
	return override(image, s.spec.Images)
}

// Names returns an image after the overrides, and after the mirrors too. An Untagged one gets no tag and no digest.
func (s *Settings) Names(found Finding) (overridden, pulled string) {
	overridden, pulled = s.Overridden(found.Image), s.Image(found.Image)
	if found.Certainty == Untagged {
		overridden, _, _ = split(overridden)
		pulled, _, _ = split(pulled)
	}
	return overridden, pulled
}

// For returns the settings that an add-on or a workload with these annotations has not opted out of.
func (s *Settings) For(annotations map[string]string) (*Settings, error) {
	skipped := annotations[keelsonv1.AnnotationSkipSettings]
	if s == nil || skipped == "" {
		return s, nil
	}
	rest := *s
	for name := range strings.SplitSeq(skipped, ",") {
		switch name = strings.TrimSpace(name); name {
		case "all":
			rest = Settings{}
		case "mirrors":
			rest.spec.Mirrors = nil
		case "images":
			rest.spec.Images = nil
		case "imagePullSecrets":
			rest.spec.ImagePullSecrets = nil
		case "imagePullPolicy":
			rest.spec.ImagePullPolicy = ""
		case "proxy":
			rest.proxy = nil
		case "nodeSelector":
			rest.spec.NodeSelector = nil
		case "tolerations":
			rest.spec.Tolerations = nil
		default:
			err := fault.Stallf("%s: %q is not a setting; write all, or some of mirrors, images, imagePullSecrets, imagePullPolicy, proxy, nodeSelector, tolerations",
				keelsonv1.AnnotationSkipSettings, name)
			return nil, fault.AtField(err, "metadata", "annotations", keelsonv1.AnnotationSkipSettings)
		}
	}
	return rest.orNil(), nil
}
