package helmrelease

import (
	"crypto/sha256"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/utils/ptr"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/release"
)

const longestReleaseName = 53

// releaseName shortens a long name as Flux does.
func releaseName(hr *helmv2.HelmRelease) string {
	name := hr.GetReleaseName()
	if len(name) <= longestReleaseName {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.40s-%x", name, sum[:6])
}

// configureActions sets the options of Helm's actions.
func (b *build) configureActions(spec *release.Spec) {
	hr := &b.hr
	timeout, test := hr.GetTimeout(), hr.GetTest()
	spec.AllowDataLoss = hr.Annotations[keelsonv1.AnnotationAllowDataLoss] == "true"

	install := hr.GetInstall()
	spec.Install = release.Options{
		Timeout: install.GetTimeout(timeout).Duration, Wait: !install.DisableWait, WaitForJobs: !install.DisableWaitForJobs,
		DisableHooks: install.DisableHooks, SkipSchemaValidation: install.DisableSchemaValidation,
		TakeOwnership: !install.DisableTakeOwnership, ForceConflicts: true, CRDs: crdPolicy(install.CRDs),
		OnFailure: policy(install.GetRemediation(), install.GetRetry(false), test),
	}
	if !ptr.Deref(install.ServerSideApply, !b.options.Helm3Defaults) {
		spec.Install.Method = release.ClientSide
	}

	upgrade := hr.GetUpgrade()
	spec.Upgrade = release.Options{
		Timeout: upgrade.GetTimeout(timeout).Duration, Wait: !upgrade.DisableWait, WaitForJobs: !upgrade.DisableWaitForJobs,
		DisableHooks: upgrade.DisableHooks, SkipSchemaValidation: upgrade.DisableSchemaValidation,
		TakeOwnership: !upgrade.DisableTakeOwnership, ForceConflicts: true, CRDs: crdPolicy(upgrade.CRDs), Method: method(upgrade.ServerSideApply),
		ForceReplace: upgrade.Force, CleanupOnFail: upgrade.CleanupOnFail, ReuseValues: upgrade.PreserveValues,
		OnFailure: policy(upgrade.GetRemediation(), upgrade.GetRetry(false), test),
	}

	rollback := hr.GetRollback()
	spec.Rollback = release.Options{
		Timeout: rollback.GetTimeout(timeout).Duration, Wait: !rollback.DisableWait, WaitForJobs: !rollback.DisableWaitForJobs,
		DisableHooks: rollback.DisableHooks, TakeOwnership: !upgrade.DisableTakeOwnership, ForceConflicts: true, Method: method(rollback.ServerSideApply),
		ForceReplace: rollback.Force, CleanupOnFail: rollback.CleanupOnFail,
	}

	legacy := hr.GetWaitStrategy() == helmv2.WaitStrategyLegacy
	spec.Install.LegacyWait, spec.Upgrade.LegacyWait, spec.Rollback.LegacyWait = legacy, legacy, legacy

	uninstall := hr.GetUninstall()
	spec.Uninstall = release.Options{
		Timeout: uninstall.GetTimeout(timeout).Duration, SkipDeletionWait: uninstall.DisableWait, DisableHooks: uninstall.DisableHooks,
		KeepHistory: uninstall.KeepHistory, Propagation: uninstall.GetDeletionPropagation(),
	}

	if test.Enable {
		spec.Test = &release.Test{Timeout: test.GetTimeout(timeout).Duration, Inherited: testResult(hr.Status.History.Latest())}
		for _, filter := range test.GetFilters() {
			if filter.Exclude {
				spec.Test.Exclude = append(spec.Test.Exclude, filter.Name)
			} else {
				spec.Test.Include = append(spec.Test.Include, filter.Name)
			}
		}
	}
}

func policy(remediation helmv2.Remediation, retry helmv2.Retry, test helmv2.Test) release.Policy {
	p := release.Policy{IgnoreTestFailures: remediation.MustIgnoreTestFailures(test.IgnoreFailures)}
	if retry != nil {
		p.Remedy, p.Retries, p.Interval = release.TryAgain, -1, retry.GetRetryInterval()
		return p
	}
	p.Remedy, p.Retries, p.RemedyLast = release.RollBackFirst, remediation.GetRetries(), remediation.MustRemediateLastFailure()
	if remediation.GetStrategy() == helmv2.UninstallRemediationStrategy {
		p.Remedy = release.UninstallFirst
	}
	return p
}

func crdPolicy(policy helmv2.CRDsPolicy) release.CRDPolicy {
	switch policy {
	case helmv2.Skip:
		return release.SkipCRDs
	case helmv2.CreateReplace:
		return release.ReplaceCRDs
	}
	return release.CreateCRDs
}

func method(mode helmv2.ServerSideApplyMode) release.Method {
	switch mode {
	case helmv2.ServerSideApplyEnabled:
		return release.ServerSide
	case helmv2.ServerSideApplyDisabled:
		return release.ClientSide
	}
	return release.Auto
}

func testResult(last *helmv2.Snapshot) string {
	switch {
	case last.HasTestInPhase("Failed"):
		return release.TestsFailed
	case last.HasBeenTested():
		return release.TestsPassed
	}
	return ""
}

// warnOfUnsupported names each field that is set and not honoured.
func (b *build) warnOfUnsupported() {
	hr, spec := &b.hr, &b.hr.Spec
	warn := func(set bool, message string, field ...string) {
		if set {
			b.Warn(message, field...)
		}
	}
	warn(spec.PostRenderStrategy == helmv2.PostRenderStrategySeparate, "separate is treated as combined", "postRenderStrategy")
	warn(hr.GetUpgrade().ChartNameChangeStrategy == helmv2.ChartNameChangeStrategyReinstall,
		"Reinstall is not supported; a renamed chart is upgraded in place", "upgrade", "chartNameChangeStrategy")
	warn(b.Unit.Release().Upgrade.OnFailure.Remedy == release.UninstallFirst && !b.Unit.Release().AllowDataLoss,
		"uninstall needs the annotation "+keelsonv1.AnnotationAllowDataLoss+"=true; a failed upgrade is retried in place", "upgrade", "remediation", "strategy")
	warn(hr.GetInstall().SkipCRDs, "has no effect, as in Flux; use crds: Skip", "install", "skipCRDs")
	warn(hr.GetRollback().Recreate, "has no effect, as in Flux", "rollback", "recreate") //nolint:staticcheck // Files still have it.
	warn(!hr.UsePersistentClient(), "has no effect, because Keelson always discovers new kinds", "persistentClient")
	warn(spec.Chart != nil && spec.Chart.ObjectMeta != nil, "has no effect, because no HelmChart object is made", "chart", "metadata")
}
