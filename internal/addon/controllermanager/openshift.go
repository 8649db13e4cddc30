package controllermanager

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/kcm/openshift"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/version"
)

const reasonConfigMissing = "ConfigMissing"

// openShiftMemo is what Report needs of a pass whose steps ran.
type openShiftMemo struct {
	spec   kcm.Spec
	result openshift.Result
}

func (b *build) openShift(ctx context.Context) error {
	// OpenShift's own controllers write these objects too, and need them after the add-on has gone.
	b.unit.Objects().Policy = func(ref object.Ref, _, _ *object.Object) addon.ObjectPolicy {
		return addon.ObjectPolicy{Ownership: addon.Shared, Stage: 1, Recreate: ref == openshift.TargetSigner}
	}
	if status := statusOf(b.stored); b.env.Observing() && status.find(readyCondition) == nil && status.find(targetConfigDegraded) != nil {
		// OpenShift's operator words its objects differently, so only its own verdict says whether they are right.
		b.install(nil)
		if status.find(targetConfigDegraded).Status == openshiftv1.ConditionTrue {
			b.unit.Objects().Unfinished = errors.New(status.find(targetConfigDegraded).Message)
		}
		return nil
	}
	if err := openshift.CheckRequired(b.spec); err != nil {
		return fault.WithReason(reasonConfigMissing, err)
	}
	facts := &openshift.Facts{
		Objects: map[object.Ref]*object.Object{}, Unreadable: map[object.Ref]error{},
		Getenv: os.Getenv, Version: version.Get().Version, Preview: b.preview(), Foreign: b.env.Observing(),
	}
	for _, ref := range openshift.Inputs() {
		facts.Objects[ref], facts.Unreadable[ref] = b.env.Get(ctx, ref)
	}
	result := openshift.Plan(b.spec, facts, b.now)
	b.unit.Memo = &openShiftMemo{b.spec, result}
	b.warn(result.Warnings)
	b.wakeAt(result.WakeAt)
	b.install(result.Patches)

	if at := slices.IndexFunc(result.Failures, func(err error) bool { return fault.Field(err) != nil }); at >= 0 && b.manifest() {
		return result.Failures[at]
	}
	switch {
	case result.Awaits != object.Ref{}:
		b.unit.Objects().Unfinished = fault.Waitf("waits for %s to be stored", result.Awaits)
	case len(result.Failures) > 0:
		b.unit.Objects().Unfinished = worstOf(result.Failures)
	}
	return nil
}

// worstOf joins failures into one that is a wait only if all are.
func worstOf(failures []error) error {
	err := errors.New(strings.Join(linesOf(failures), "; "))
	switch {
	case slices.ContainsFunc(failures, fault.IsStall):
		return fault.Stall(err)
	case slices.ContainsFunc(failures, func(err error) bool { return !fault.IsWait(err) }):
		return err
	}
	return fault.Waitf("%w", err)
}

func linesOf(errs []error) []string {
	var lines []string
	for _, err := range errs {
		lines = append(lines, err.Error())
	}
	return lines
}

func (m *openShiftMemo) report(s *status, outcome addon.Outcome) {
	s.setDegraded(m.result.Failures, outcome)
	legacy, _ := openshift.UsesLegacyServiceCA(m.spec) // The pod's step has failed over it.
	s.setUnless(legacy, "Upgradeable", "AddServingServiceCAToTokenSecretsEnabled", "the override "+kcm.LegacyServiceCAKey+" is set")
	s.setUnless(len(m.spec.Overrides.Config) > 0, "UnsupportedConfigOverridesUpgradeable", "UnsupportedConfigOverridesSet", "spec.unsupportedConfigOverrides is set")
	s.remove("CloudControllerOwner")
	s.setWhile(!m.result.SignerDue.IsZero(), "CSRSignerPending", "AwaitingTrust",
		fmt.Sprintf("the new signer is published, and will be used from %s", m.result.SignerDue.UTC().Format(time.RFC3339)))
}
