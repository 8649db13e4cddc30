package calico

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// A Companion is a kind whose object adds one Deployment to an Installation.
type Companion string

// The companions.
const (
	APIServer Companion = operatorv1.APIServerKind
	Goldmane  Companion = operatorv1.GoldmaneKind
	Whisker   Companion = operatorv1.WhiskerKind
)

// Companions lists them all.
func Companions() []Companion { return []Companion{APIServer, Goldmane, Whisker} }

// CompanionSpec is the spec of any companion. Only the fields of its own kind are read.
type CompanionSpec struct {
	operatorv1.APIServerSpec `json:",inline"`
	operatorv1.GoldmaneSpec  `json:",inline"`
	operatorv1.WhiskerSpec   `json:",inline"`
}

// component is what sets one companion apart from the others.
type component struct {
	// workload adjusts the Deployment, whose name is also that of its account.
	workload func(CompanionSpec) workload
	images   []string
	// pair is the Secret with its key, and service the name that the certificate is for.
	pair, service string
	// bundle is the ConfigMap with what it trusts, if it verifies peers; trusts are their pairs.
	bundle string
	trusts []string
	check  func(*computation, metav1.ObjectMeta)
	render func(renderer) []KubeObject
}

func (k Companion) component() component {
	switch k {
	case APIServer:
		return apiServerComponent()
	case Goldmane:
		return goldmaneComponent()
	}
	return whiskerComponent()
}

// Workload is the name of the companion's Deployment.
func (k Companion) Workload() string { return k.component().workload(CompanionSpec{}).name }

// Compute checks a companion's object against the Installation that it adds to. It returns nil with the
// errors if there are any.
func (k Companion) Compute(installation *Computed, metadata metav1.ObjectMeta, spec CompanionSpec, facts *Facts) (*Computed, []Warning, field.ErrorList) {
	c := &computation{Computed: *installation, facts: facts}
	c.owner, c.companion, c.companionSpec = owner{string(k), metadata.Name, metadata.UID}, k, spec
	if served := facts.companion(k); !slices.Contains(k.Names(), metadata.Name) || (served != nil && served.Name != metadata.Name) {
		c.refuse(field.Invalid(field.NewPath("metadata", "name"), metadata.Name, fmt.Sprintf("a cluster has one %s, named default", k)))
	}
	c.requireDigests(k.component().images)
	c.checkWorkloads()
	k.component().check(c, metadata)
	if len(c.errs) > 0 {
		return nil, c.warnings, c.errs
	}
	return &c.Computed, c.warnings, nil
}

// Names are those that the companion's object may have. The first that exists counts.
func (k Companion) Names() []string {
	if k == APIServer {
		return []string{operatorv1.DefaultName, operatorv1.LegacyName}
	}
	return []string{operatorv1.DefaultName}
}

// companion returns the object of a kind that is in force, or nil.
func (f *Facts) companion(k Companion) *metav1.PartialObjectMetadata {
	for _, name := range k.Names() {
		if found := f.companions[k].Get("", name); found != nil && found.DeletionTimestamp == nil {
			return found
		}
	}
	return nil
}

// Has reports whether there is a companion of a kind that is not being deleted.
func (f *Facts) Has(k Companion) bool { return f.companion(k) != nil }

// companionObjects returns what every companion has, and what is its own.
func (r renderer) companionObjects() []KubeObject {
	own := r.companion.component()
	return r.own(slices.Concat(own.render(r), r.companionKeys(), []KubeObject{&corev1.ServiceAccount{ObjectMeta: named(r.companion.Workload())}})...)
}

// companionDeployment completes a pod for the control plane.
func (r renderer) companionDeployment(replicas int32, strategy appsv1.DeploymentStrategyType, template corev1.PodTemplateSpec) *appsv1.Deployment {
	own := r.companion.component()
	w := own.workload(r.companionSpec)
	override, pod := overrideOf(w.override).Spec, &template.Spec
	template.Name = w.name
	pod.NodeSelector = r.Spec.ControlPlaneNodeSelector
	pod.PriorityClassName = override.Template.Spec.PriorityClassName
	pod.TopologySpreadConstraints = override.Template.Spec.TopologySpreadConstraints
	pod.Volumes = append(pod.Volumes, secretVolume(own.pair))
	if w.takes(gracePeriodField) {
		pod.TerminationGracePeriodSeconds = override.Template.Spec.TerminationGracePeriodSeconds
	}
	deployment := r.deployment(w.name, replicas, template)
	deployment.Spec.Strategy.Type = strategy
	if w.takes(strategyField) && override.Strategy != nil && override.Strategy.RollingUpdate != nil {
		deployment.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: override.Strategy.RollingUpdate}
	}
	r.restartOnNewKeys(deployment)
	return deployment
}

// controlPlaneTolerations puts the user's before those for the control plane's taints.
func (r renderer) controlPlaneTolerations(more ...corev1.Toleration) []corev1.Toleration {
	taints := []corev1.Toleration{{Key: masterRole, Effect: corev1.TaintEffectNoSchedule}, {Key: controlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}
	return slices.Concat(r.Spec.ControlPlaneTolerations, taints, more, r.platformTolerations())
}

func unprivileged() *corev1.SecurityContext { return runAs(10001, 10001) }
