package health

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestJudge(t *testing.T) {
	const (
		deployment = "apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2}, "
		job        = "apiVersion: batch/v1, kind: Job, "
		available  = "conditions: [{type: Available, status: 'True'}]"
	)
	for _, c := range []struct {
		fields string
		want   Result
	}{
		{"apiVersion: v1, kind: ConfigMap", ready},
		{deployment + "status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2, " + available + "}", ready},
		{
			deployment + "status: {observedGeneration: 1, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2, " + available + "}",
			Result{Message: "Deployment x waits for its controller"},
		},
		{deployment + "status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 1}", Result{Message: "Deployment x has 1 of 2 ready"}},
		{deployment + "status: {observedGeneration: 2, replicas: 3, updatedReplicas: 1, readyReplicas: 2}", Result{Message: "Deployment x is rolling out, with 1 of 2 updated"}},
		{job + "status: {startTime: '2026-01-01T00:00:00Z', active: 1}", Result{Message: "Job x has not finished"}},
		{job + "status: {conditions: [{type: Complete, status: 'True'}]}", ready},
		{job + "status: {conditions: [{type: Failed, status: 'True', message: out of tries}]}", Result{Failed: true, Message: "Job x failed: out of tries"}},
		{"apiVersion: apiregistration.k8s.io/v1, kind: APIService", Result{Message: "APIService x is not available", Cause: fault.Cause{Type: fault.APIService, Object: object.NewRef(object.APIService, "", "x")}}},
		{"apiVersion: x.io/v1, kind: Issuer, status: {conditions: [{type: Ready, status: 'False', message: no key}]}", Result{Message: "Issuer x is not ready: no key"}},
	} {
		var o object.Object
		if err := yaml.Unmarshal([]byte("{metadata: {name: x, generation: 2}, "+c.fields+"}"), &o); err != nil {
			t.Fatal(err)
		}
		if got := Compute(&o); got != c.want {
			t.Errorf("%s:\ngot  %+v\nwant %+v", c.fields, got, c.want)
		}
	}
}
