package helmchart

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
)

// readAccount follows the chart's account and its bindings. A chart whose account is gone is let go
// without an uninstall, but not before the objects of its Jobs are removed.
func readAccount(ctx context.Context, env addon.Env, unit *addon.Unit, hasJobs bool) error {
	account := &addon.Unit{ServiceAccount: unit.ServiceAccount}
	err := flux.Inputs{Env: env, Unit: account}.ChooseAccess(ctx, flux.Lockdown{}, nil, unit.Release().Namespace)
	if account.Orphan == "" {
		return err
	}
	if !hasJobs {
		unit.Orphan = account.Orphan
	}
	stored, err := env.Stored(ctx)
	if stored != nil && stored.Deleting() {
		unit.Release().Jobs.Wanted = false // No pod can run as that account.
	}
	return err
}

// restrict takes from a pod what only Keelson's rights would give a tenant: the priority that evicts
// other pods, and the logins in the operator's proxy variables.
func (j *jobs) restrict(pod *corev1.PodSpec) {
	if !j.lockdown.Enabled() || j.chart.Spec.ServiceAccountName == "" {
		return
	}
	if !j.chart.Spec.Bootstrap { // Only an account with rights to Nodes gets such a Job.
		pod.PriorityClassName = ""
	}
	container := &pod.Containers[0]
	container.Env = slices.DeleteFunc(container.Env, func(variable corev1.EnvVar) bool {
		return slices.Contains(proxyVariables, variable.Name) && strings.Contains(variable.Value, "@")
	})
}

// hostAccess names what a pod has beyond the baseline Pod Security Standard, or returns "".
func hostAccess(pod corev1.PodSpec) string {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		return err.Error()
	}
	baseline := podsecurity.LevelVersion{Level: podsecurity.LevelBaseline, Version: podsecurity.LatestVersion()}
	result := policy.AggregateCheckResults(evaluator.EvaluatePod(baseline, &metav1.ObjectMeta{}, &pod))
	return result.ForbiddenReason()
}
