package calico

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// checkOverrides finds, before anything is written, what the API server would refuse in a workload.
func (c *computation) checkOverrides() {
	spec := &c.Spec
	c.refuse(atLeast(specPath("controlPlaneReplicas"), spec.ControlPlaneReplicas, 1)...)
	c.checkNodeSelector(specPath("controlPlaneNodeSelector"), spec.ControlPlaneNodeSelector)
	c.checkTolerations(specPath("controlPlaneTolerations"), spec.ControlPlaneTolerations)
	if spec.TyphaAffinity != nil {
		c.checkNodeAffinity(specPath("typhaAffinity.nodeAffinity"), spec.TyphaAffinity.NodeAffinity)
	}
	for i, entry := range spec.ComponentResources {
		path := specPath("componentResources").Index(i)
		c.refuse(required(path.Child("componentName"), entry.ComponentName,
			operatorv1.ComponentNameNode, operatorv1.ComponentNameTypha, operatorv1.ComponentNameKubeControllers)...)
		c.checkResources(path.Child("resourceRequirements"), entry.ResourceRequirements)
	}

	update, path := spec.NodeUpdateStrategy.RollingUpdate, specPath("nodeUpdateStrategy.rollingUpdate")
	c.forbid((c.amount(path.Child("maxUnavailable"), update.MaxUnavailable, 0) == 0) == (c.amount(path.Child("maxSurge"), update.MaxSurge, 0) == 0),
		path, "exactly one of maxUnavailable and maxSurge must be above 0")

	if budget := spec.TyphaPodDisruptionBudget; budget != nil {
		path := specPath("typhaPodDisruptionBudget.spec")
		c.checkMetadata(specPath("typhaPodDisruptionBudget.metadata"), budget.Metadata)
		c.amount(path.Child("minAvailable"), budget.Spec.MinAvailable, 0)
		c.amount(path.Child("maxUnavailable"), budget.Spec.MaxUnavailable, 0)
		c.forbid(budget.Spec.MinAvailable != nil && budget.Spec.MaxUnavailable != nil, path, "set minAvailable or maxUnavailable, not both")
		c.refuse(oneOf(path.Child("unhealthyPodEvictionPolicy"), ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, ""), "IfHealthyBudget", "AlwaysAllow")...)
	}
	c.checkWorkloads()
}

func (c *computation) checkWorkloads() {
	for _, w := range c.workloads() {
		if w.override != nil {
			c.checkWorkload(w)
		}
	}
}

func (c *computation) checkWorkload(w workload) {
	root, spec := specPath(w.field), w.override.Spec
	path, pod := root.Child("spec", "template", "spec"), spec.Template.Spec
	c.checkMetadata(root.Child("metadata"), w.override.Metadata)
	c.checkMetadata(root.Child("spec", "template", "metadata"), spec.Template.Metadata)
	c.refuse(atLeast(root.Child("spec", "minReadySeconds"), spec.MinReadySeconds, 0)...)
	c.checkNodeSelector(path.Child("nodeSelector"), pod.NodeSelector)
	c.checkTolerations(path.Child("tolerations"), pod.Tolerations)
	c.checkAffinity(path.Child("affinity"), pod.Affinity)
	c.checkContainers(path.Child("containers"), pod.Containers, w.containers, w.extras)
	c.checkContainers(path.Child("initContainers"), pod.InitContainers, w.initContainers, nil)

	for _, name := range trueKeys(map[string]bool{
		dnsPolicyField:   pod.DNSPolicy != "",
		dnsConfigField:   pod.DNSConfig != nil,
		gracePeriodField: pod.TerminationGracePeriodSeconds != nil,
		spreadField:      pod.TopologySpreadConstraints != nil,
		priorityField:    pod.PriorityClassName != "",
		strategyField:    spec.Strategy != nil,
	}) {
		if !w.takes(name) {
			c.warn(root.Child("spec", name), "has no effect on %s", w.name)
		}
	}

	if name := pod.PriorityClassName; name != "" {
		c.refuseEach(path.Child("priorityClassName"), name, validation.IsDNS1123Subdomain(name))
	}
	c.refuse(oneOf(path.Child("dnsPolicy"), pod.DNSPolicy, "Default", "ClusterFirst", "ClusterFirstWithHostNet", "None")...)
	c.forbid(pod.DNSPolicy == corev1.DNSNone && len(ptr.Deref(pod.DNSConfig, corev1.PodDNSConfig{}).Nameservers) == 0,
		path.Child("dnsPolicy"), "None needs dnsConfig.nameservers")
	c.refuse(atLeast(path.Child("terminationGracePeriodSeconds"), pod.TerminationGracePeriodSeconds, 0)...)
	for i, spread := range pod.TopologySpreadConstraints {
		path := path.Child("topologySpreadConstraints").Index(i)
		c.refuse(atLeast(path.Child("maxSkew"), &spread.MaxSkew, 1)...)
		c.refuse(metavalidation.ValidateLabelName(spread.TopologyKey, path.Child("topologyKey"))...)
		c.refuse(required(path.Child("whenUnsatisfiable"), spread.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)...)
		c.refuse(metavalidation.ValidateLabelSelector(spread.LabelSelector, metavalidation.LabelSelectorValidationOptions{}, path.Child("labelSelector"))...)
	}
	if spec.Strategy != nil && spec.Strategy.RollingUpdate != nil {
		update, path := spec.Strategy.RollingUpdate, root.Child("spec", "strategy", "rollingUpdate")
		c.forbid(c.amount(path.Child("maxUnavailable"), update.MaxUnavailable, 1)+c.amount(path.Child("maxSurge"), update.MaxSurge, 1) == 0,
			path, "maxUnavailable and maxSurge cannot both be 0")
	}
}

func (c *computation) checkMetadata(path *field.Path, metadata operatorv1.Metadata) {
	for _, key := range sortedKeys(metadata.Labels) {
		c.refuse(metavalidation.ValidateLabels(map[string]string{key: metadata.Labels[key]}, path.Child("labels"))...)
	}
	for _, key := range sortedKeys(metadata.Annotations) {
		c.refuse(apivalidation.ValidateAnnotations(map[string]string{key: metadata.Annotations[key]}, path.Child("annotations"))...)
	}
	for _, key := range sortedKeys(union(metadata.Labels, metadata.Annotations)) {
		if reservedKey(key) {
			c.warn(path, "the key %s is reserved, and left out", key)
		}
	}
}

func (c *computation) checkNodeSelector(path *field.Path, selector map[string]string) {
	for _, key := range sortedKeys(selector) {
		c.refuse(metavalidation.ValidateLabels(map[string]string{key: selector[key]}, path)...)
		c.forbid(strings.TrimPrefix(key, "beta.") == corev1.LabelOSStable && selector[key] != "linux", path.Key(key), "must be linux")
	}
}

func (c *computation) checkTolerations(path *field.Path, tolerations []corev1.Toleration) {
	for i, t := range tolerations {
		path := path.Index(i)
		exists := t.Operator == corev1.TolerationOpExists
		if t.Key != "" {
			c.refuse(metavalidation.ValidateLabelName(t.Key, path.Child("key"))...)
		}
		c.refuse(oneOf(path.Child("operator"), t.Operator, "Equal", "Exists", "Lt", "Gt")...)
		c.refuse(oneOf(path.Child("effect"), t.Effect, "NoSchedule", "PreferNoSchedule", "NoExecute")...)
		c.refuseEach(path.Child("value"), t.Value, validation.IsValidLabelValue(t.Value))
		c.forbid(t.Key == "" && !exists, path.Child("operator"), "must be Exists when there is no key")
		c.forbid(t.Value != "" && exists, path.Child("value"), "must be empty when the operator is Exists")
		c.forbid(t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute, path.Child("tolerationSeconds"), "needs the effect NoExecute")
	}
}

func (c *computation) checkAffinity(path *field.Path, affinity *corev1.Affinity) {
	if affinity == nil {
		return
	}
	c.checkNodeAffinity(path.Child("nodeAffinity"), affinity.NodeAffinity)
	c.checkPodAffinity(path.Child("podAffinity"), affinity.PodAffinity)
	c.checkPodAffinity(path.Child("podAntiAffinity"), (*corev1.PodAffinity)(affinity.PodAntiAffinity))
}

const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
)

func (c *computation) checkNodeAffinity(path *field.Path, affinity *corev1.NodeAffinity) {
	if affinity == nil {
		return
	}
	report := func(path *field.Path, err error) {
		var all utilerrors.Aggregate
		if !errors.As(err, &all) {
			return
		}
		for _, err := range all.Errors() {
			fieldErr := field.Forbidden(path, err.Error())
			errors.As(err, &fieldErr)
			c.refuse(fieldErr)
		}
	}
	if selector := affinity.RequiredDuringSchedulingIgnoredDuringExecution; selector != nil {
		path := path.Child(requiredTerms)
		c.forbid(len(selector.NodeSelectorTerms) == 0, path.Child("nodeSelectorTerms"), "must have at least one term")
		_, err := nodeaffinity.NewNodeSelector(selector, field.WithPath(path))
		report(path, err)
	}
	path = path.Child(preferredTerms)
	_, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.PreferredDuringSchedulingIgnoredDuringExecution, field.WithPath(path))
	report(path, err)
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		c.refuseEach(path.Index(i).Child("weight"), term.Weight, validation.IsInRange(int(term.Weight), 1, 100))
	}
}

func (c *computation) checkPodAffinity(path *field.Path, affinity *corev1.PodAffinity) {
	if affinity == nil {
		return
	}
	checkTerm := func(path *field.Path, term corev1.PodAffinityTerm) {
		var options metavalidation.LabelSelectorValidationOptions
		c.refuse(metavalidation.ValidateLabelName(term.TopologyKey, path.Child("topologyKey"))...)
		c.refuse(metavalidation.ValidateLabelSelector(term.LabelSelector, options, path.Child("labelSelector"))...)
		c.refuse(metavalidation.ValidateLabelSelector(term.NamespaceSelector, options, path.Child("namespaceSelector"))...)
	}
	for i, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
		checkTerm(path.Child(requiredTerms).Index(i), term)
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		path := path.Child(preferredTerms).Index(i)
		c.refuseEach(path.Child("weight"), term.Weight, validation.IsInRange(int(term.Weight), 1, 100))
		checkTerm(path.Child("podAffinityTerm"), term.PodAffinityTerm)
	}
}

func (c *computation) checkContainers(path *field.Path, overrides []operatorv1.ContainerOverride, names, extras []string) {
	seen := map[string]bool{}
	for i, override := range overrides {
		path, name := path.Index(i), currentName(override.Name)
		if seen[name] {
			c.refuse(field.Duplicate(path.Child("name"), name))
		}
		seen[name] = true
		if !slices.Contains(names, name) {
			c.warn(path, "has no effect: %q is not among the containers %v", override.Name, names)
		} else if !slices.Contains(extras, probesField) && (override.LivenessProbe != nil || override.ReadinessProbe != nil) {
			c.warn(path, "the probe settings have no effect: %s has no probes", name)
		}
		if len(override.Ports) > 0 && !slices.Contains(extras, portsField) {
			c.warn(path.Child(portsField), "has no effect on %s", name)
		}
		for j, port := range override.Ports {
			c.refuseEach(path.Child(portsField).Index(j).Child("name"), port.Name, validation.IsValidPortName(port.Name))
			c.refuseEach(path.Child(portsField).Index(j).Child("containerPort"), port.ContainerPort, validation.IsValidPortNum(int(port.ContainerPort)))
		}
		c.checkResources(path.Child("resources"), override.Resources)
		c.checkProbe(path.Child("livenessProbe"), override.LivenessProbe)
		c.checkProbe(path.Child("readinessProbe"), override.ReadinessProbe)
	}
}

func (c *computation) checkProbe(path *field.Path, probe *operatorv1.ProbeOverride) {
	if probe != nil {
		c.refuse(slices.Concat(
			atLeast(path.Child("periodSeconds"), probe.PeriodSeconds, 0),
			atLeast(path.Child("timeoutSeconds"), probe.TimeoutSeconds, 0),
			atLeast(path.Child("failureThreshold"), probe.FailureThreshold, 0),
			atLeast(path.Child("initialDelaySeconds"), probe.InitialDelaySeconds, 0),
		)...)
	}
}

func (c *computation) checkResources(path *field.Path, resources *corev1.ResourceRequirements) {
	if resources == nil {
		return
	}
	checkList := func(path *field.Path, list corev1.ResourceList) {
		for _, name := range sortedKeys(list) {
			standard := slices.Contains([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}, name)
			c.forbid(!standard && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) && !strings.Contains(string(name), "/"),
				path.Key(string(name)), "is not a resource of a container, such as cpu or memory")
			c.forbid(new(list[name]).Sign() < 0, path.Key(string(name)), "cannot be negative")
		}
	}
	checkList(path.Child("requests"), resources.Requests)
	checkList(path.Child("limits"), resources.Limits)
	for _, name := range sortedKeys(resources.Requests) {
		request := resources.Requests[name]
		if limit, ok := resources.Limits[name]; ok && request.Cmp(limit) > 0 {
			c.refuse(field.Invalid(path.Child("requests").Key(string(name)), request.String(), fmt.Sprintf("must not exceed the limit of %s", &limit)))
		}
	}
}

// amount checks a count or percentage and returns its number, or otherwise if it is absent or refused.
func (c *computation) amount(path *field.Path, value *intstr.IntOrString, otherwise int) int {
	if value == nil {
		return otherwise
	}
	digits, percent := strings.CutSuffix(value.String(), "%")
	n, err := strconv.Atoi(digits)
	if err != nil || n < 0 || percent && n > 100 || !percent && value.Type == intstr.String {
		c.refuse(field.Invalid(path, value.String(), "must be a count, such as 1, or a percentage, such as 10%"))
		return otherwise
	}
	return n
}
