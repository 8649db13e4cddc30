package health

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/fault"
)

func TestPodsThatCannotBeCreated(t *testing.T) {
	for _, c := range []struct {
		reason, message string
		want            fault.CauseType
	}{
		{"FailedCreate", `serviceaccount "nosuch" not found`, fault.PodsRefused},
		{"FailedCreate", `admission webhook "policy" denied the request`, fault.PodsRefused},
		{"FailedCreate", "exceeded quota: small", fault.Quota},
		{"FailedCreate", "failed calling webhook", fault.Webhook},
		{"FailedDelete", "forbidden", ""},
	} {
		if got := reportedBy(c.reason, c.message).cause.Type; got != c.want {
			t.Errorf("%s, %s: got %q, want %q", c.reason, c.message, got, c.want)
		}
	}
}

func TestWhichHooksExpire(t *testing.T) {
	for fields, want := range map[string]bool{
		"spec: {}":                           false,
		"spec: {ttlSecondsAfterFinished: 0}": true,
		"metadata: {annotations: {helm.sh/hook-delete-policy: hook-succeeded}}":               false,
		"metadata: {annotations: {helm.sh/hook-delete-policy: 'hook-succeeded,hook-failed'}}": true,
	} {
		if got := HookCause(parse(t, "apiVersion: batch/v1, kind: Job, "+fields)); got.Expires != want {
			t.Errorf("%s: got %+v", fields, got)
		}
	}
}

func TestLastingWaitsHaveACause(t *testing.T) {
	const (
		paused = "apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2, paused: true, progressDeadlineSeconds: 600}, status: {observedGeneration: 2, " +
			"conditions: [{type: Available, status: 'True'}, {type: Progressing, status: Unknown, reason: DeploymentPaused}], "
		deleted = "apiVersion: v1, kind: ConfigMap, metadata: {name: x, deletionTimestamp: '2026-01-01T00:00:00Z', "
	)
	for fields, want := range map[string][2]string{
		paused + "}": {"Paused", "Deployment x is paused, with 0 of 2 updated"},
		paused + "replicas: 3, updatedReplicas: 2, readyReplicas: 3, availableReplicas: 3}": {"Paused", "Deployment x is paused, with 2 of 3 updated"},
		paused + "replicas: 2, updatedReplicas: 2, readyReplicas: 1, availableReplicas: 1}": {"", "Deployment x has 1 of 2 ready"},
		paused + "replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2}": {},
		deleted + "finalizers: [x.io/hold]}":                                                {"Finalizer", "ConfigMap x is being deleted, held by finalizer x.io/hold"},
		deleted + "}":                                                                       {"", "ConfigMap x is being deleted"},
	} {
		if got := Compute(parse(t, fields)); [2]string{string(got.Cause.Type), got.Message} != want {
			t.Errorf("%s:\ngot  %+v\nwant %q", fields, got, want)
		}
	}
}
