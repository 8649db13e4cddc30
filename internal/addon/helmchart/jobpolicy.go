package helmchart

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	envFailurePolicy   = "FAILURE_POLICY"
	envTargetNamespace = "TARGET_NAMESPACE"
)

// jobPolicy is the failure policy of a Job, with the hash of the inputs that the Job was made from.
type jobPolicy struct{ Hash, Policy string }

// policyOf is zero for no Job, and for one that passes no policy.
func policyOf(existing *object.Object) jobPolicy {
	var job batchv1.Job
	if existing == nil || existing.Decode(&job) != nil || policyVariable(&job) == nil {
		return jobPolicy{}
	}
	return jobPolicy{Hash: job.Spec.Template.Annotations[helmv1.AnnotationConfigHash], Policy: policyVariable(&job).Value}
}

// targetNamespaceOf returns the namespace of the release that a Job works on.
func targetNamespaceOf(existing *object.Object) string {
	var job batchv1.Job
	if existing.Decode(&job) != nil || variable(&job, envTargetNamespace) == nil {
		return ""
	}
	return variable(&job, envTargetNamespace).Value
}

func policyVariable(job *batchv1.Job) *corev1.EnvVar { return variable(job, envFailurePolicy) }

func variable(job *batchv1.Job, name string) *corev1.EnvVar {
	for _, container := range job.Spec.Template.Spec.Containers {
		if at := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name }); at >= 0 {
			return &container.Env[at]
		}
	}
	return nil
}

// setPolicy has a new Job retry a protected release in place: under reinstall, klipper-helm uninstalls
// any failed release. A Job that exists keeps its policy, so that its own success does not replace it.
func setPolicy(job *batchv1.Job, existing jobPolicy, protected bool) {
	switch policy := policyVariable(job); {
	case existing.Hash == job.Spec.Template.Annotations[helmv1.AnnotationConfigHash]:
		policy.Value = existing.Policy
	case protected && policy.Value == string(helmv1.FailurePolicyReinstall):
		policy.Value = string(helmv1.FailurePolicyRetry)
	}
}
