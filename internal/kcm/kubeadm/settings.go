// Package kubeadm rolls a KubeControllerManager out to the static pods of a kubeadm cluster, and
// rotates their CSR signer. It decides; package installer does the work on each node.
package kubeadm

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/object"
)

// Settings are what a revision lays over each node's own manifest.
type Settings struct {
	// Flags replace those of the same name. One without values is removed.
	Flags  kcm.Flags       `json:"flags,omitempty"`
	Env    []corev1.EnvVar `json:"env,omitempty"`
	Reason string          `json:"forceRedeploymentReason,omitempty"`
	// Signer has client certificates signed by the rotating signer.
	Signer bool `json:"signer,omitempty"`
}

// Digest identifies the settings. It is empty for those that change nothing.
func (s Settings) Digest() string {
	if len(s.Flags) == 0 && len(s.Env) == 0 && s.Reason == "" && !s.Signer {
		return ""
	}
	return shortDigest(s)
}

func shortDigest(values ...any) string {
	return strings.TrimPrefix(object.Digest(values...), "sha256:")[:16]
}

// Wanted is all that a KubeControllerManager asks of a kubeadm cluster.
type Wanted struct {
	Settings Settings
	// Invalid, if set, says why Settings are not to be rolled out.
	Invalid error
	// Retry changes when a person asks for what failed to be tried again.
	Retry string

	Image                       string
	Dir                         Dir
	Timeout, Soak               time.Duration
	SignerLifetime, SignerDelay time.Duration
	FailedLimit, SucceededLimit int32
}

// The defaults of the annotations. Half of a signer's life is the year for which certificates are issued.
const (
	defaultDir      = "/etc/kubernetes"
	defaultTimeout  = 4 * time.Minute
	defaultSoak     = 15 * time.Second
	defaultLifetime = 2 * 365 * 24 * time.Hour
	defaultDelay    = 5 * time.Minute
)

// Want reads the object's spec and annotations, for a cluster with the given number of control-plane nodes.
func Want(spec kcm.Spec, annotations map[string]string, defaultImage string, nodes int) Wanted {
	w := Wanted{
		Retry: annotations[keelsonv1.AnnotationRetry], Image: cmp.Or(annotations[openshiftv1.InstallerImageAnnotation], defaultImage),
		Dir:         Dir(path.Clean(cmp.Or(annotations[openshiftv1.KubernetesDirAnnotation], defaultDir))),
		FailedLimit: spec.FailedRevisionLimit, SucceededLimit: spec.SucceededRevisionLimit,
	}
	refuse := func(key, problem string) {
		w.Invalid = cmp.Or(w.Invalid, fault.AtField(fault.Stallf("the annotation %s %s", key, problem), "metadata", "annotations", key))
	}
	duration := func(key string, fallback, least time.Duration) time.Duration {
		value, err := time.ParseDuration(cmp.Or(annotations[key], fallback.String()))
		if err != nil || value < least {
			refuse(key, "must be a duration of at least "+least.String())
		}
		return value
	}
	w.Soak = duration(openshiftv1.SoakAnnotation, defaultSoak, 0)
	w.Timeout = duration(openshiftv1.NodeTimeoutAnnotation, max(defaultTimeout, 2*w.Soak), w.Soak+30*time.Second)
	w.SignerDelay = duration(openshiftv1.SignerDelayAnnotation, defaultDelay, 0)
	w.SignerLifetime = duration(openshiftv1.SignerLifetimeAnnotation, defaultLifetime, max(time.Hour, 4*w.SignerDelay))
	if !path.IsAbs(string(w.Dir)) || w.Dir == "/" {
		refuse(openshiftv1.KubernetesDirAnnotation, "must be the absolute path of a folder, such as "+defaultDir)
	}
	rotate := annotations[openshiftv1.RotateSignerAnnotation]
	if !slices.Contains([]string{"", "true", "false"}, rotate) {
		refuse(openshiftv1.RotateSignerAnnotation, `must be "true" or "false"`)
	}
	var err error
	w.Settings, err = settingsOf(spec, rotate == "true", nodes)
	w.Invalid = cmp.Or(err, w.Invalid)
	return w
}

func settingsOf(spec kcm.Spec, signer bool, nodes int) (Settings, error) {
	layers := []kcm.Layer{spec.Observed, spec.Overrides}
	config, err := kcm.Merge(kcm.ControllerManager, layers...)
	if err != nil {
		return Settings{}, err
	}
	if value, set := config[kcm.ArgumentsKey]; set && value == nil {
		return Settings{}, kcm.Invalid(layers, "is null, which would drop every flag of the nodes; leave it out", kcm.ArgumentsKey)
	}
	given, flagsErr := kcm.FlagsOf(config)
	tls, tlsErr := spec.TLSFlags()
	env, err := spec.ProxyEnv()
	if err = cmp.Or(flagsErr, tlsErr, err); err != nil {
		return Settings{}, err
	}
	flags := kcm.Flags{}
	// Normal is also what the API server fills in, so it leaves the node's own verbosity.
	if level := spec.LogLevel; level != "" && level != openshiftv1.Normal {
		flags["v"] = []string{spec.Verbosity()}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if problem := objection(canonical(name), given[name], signer, nodes); problem != "" {
			return Settings{}, kcm.Invalid(layers, problem, kcm.ArgumentsKey, name)
		}
		flags[canonical(name)] = given[name]
	}
	maps.Copy(flags, tls)
	return Settings{Flags: flags, Env: env, Reason: spec.ForceRedeploymentReason, Signer: signer}, nil
}

var flagName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9.-]*$`)

// objection says why a flag is refused, or returns "".
func objection(name string, values []string, signer bool, nodes int) string {
	kept, guardsLease := map[string]string{
		"leader-elect": "true", "leader-elect-resource-name": ControllerManager, "leader-elect-resource-namespace": Namespace,
	}[name]
	switch {
	case !flagName.MatchString(name):
		return "is not the name of a flag; write it without leading dashes and without its value"
	case guardsLease && nodes > 1 && slices.ContainsFunc(values, func(value string) bool { return value != kept }):
		return "would let two controller managers work at once, since nodes change one at a time"
	case signer && slices.ContainsFunc(clientSigners, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
		return "is set by Keelson while the annotation " + openshiftv1.RotateSignerAnnotation + " is true"
	}
	return ""
}

// Warnings names what has no effect on a kubeadm cluster.
func Warnings(spec kcm.Spec) []kcm.Warning {
	all := spec.Warnings()
	for layer, read := range map[*kcm.Layer][]string{
		&spec.Observed: {"servingInfo", "targetconfigcontroller"}, &spec.Overrides: nil,
	} {
		for key := range layer.Config {
			if !slices.Contains(append(read, "apiVersion", "kind", kcm.ArgumentsKey), key) {
				all = append(all, kcm.Warning{Field: layer.Path(key), Text: "has no effect on a kubeadm cluster; flags go under " + kcm.ArgumentsKey})
			}
		}
	}
	slices.SortFunc(all, func(a, b kcm.Warning) int { return slices.Compare(a.Field, b.Field) })
	return all
}
