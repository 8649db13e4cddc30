package health

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

func parse(t *testing.T, fields string) *object.Object {
	t.Helper()
	if !strings.Contains(fields, "metadata:") {
		fields += ", metadata: {name: x, generation: 2}"
	}
	var o object.Object
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &o); err != nil {
		t.Fatal(err)
	}
	return &o
}

func TestUpdateStrategies(t *testing.T) {
	const (
		onDelete    = "apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 3, updateStrategy: {type: OnDelete}}, status: "
		partitioned = "apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 3, updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 2}}}, status: "
		daemonSet   = "apiVersion: apps/v1, kind: DaemonSet, spec: {updateStrategy: {type: OnDelete}}, status: "
		scheduled   = "observedGeneration: 2, desiredNumberScheduled: 3, currentNumberScheduled: 3, "
		byHand      = " pods on an old template; with updateStrategy OnDelete, delete a pod to update it"
	)
	for fields, want := range map[string]Result{
		onDelete + "{}": {Message: "StatefulSet x waits for its controller"},
		onDelete + "{observedGeneration: 1, replicas: 3, readyReplicas: 3}":                        {Message: "StatefulSet x waits for its controller"},
		onDelete + "{observedGeneration: 2, replicas: 3, updatedReplicas: 3}":                      {Message: "StatefulSet x has 0 of 3 ready"},
		onDelete + "{observedGeneration: 2, replicas: 4, readyReplicas: 3}":                        {Message: "StatefulSet x is finishing its rollout"},
		onDelete + "{observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 3}":    ready,
		onDelete + "{observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 1}":    {Ready: true, Note: "StatefulSet x has 2 of 3" + byHand},
		partitioned + "{observedGeneration: 2, replicas: 3, readyReplicas: 3}":                     {Message: "StatefulSet x is rolling out, with 0 of 1 updated"},
		partitioned + "{observedGeneration: 2, replicas: 3, readyReplicas: 2, updatedReplicas: 1}": {Message: "StatefulSet x has 2 of 3 ready"},
		partitioned + "{observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 1}": {
			Ready: true, Note: "StatefulSet x has 2 of 3 pods on an old template; lower its partition of 2 to update them",
		},
		daemonSet + "{" + scheduled + "numberReady: 3, numberAvailable: 3}": {Ready: true, Note: "DaemonSet x has 3 of 3" + byHand},
		daemonSet + "{" + scheduled + "numberReady: 2, numberAvailable: 2}": {Message: "DaemonSet x has 2 of 3 ready"},
		daemonSet + "{" + scheduled + "numberReady: 3, numberAvailable: 2}": {Message: "DaemonSet x is finishing its rollout"},
	} {
		if got := Compute(parse(t, fields)); got != want {
			t.Errorf("%s:\ngot  %+v\nwant %+v", fields, got, want)
		}
	}
}

func TestTheGenerationOfConditions(t *testing.T) {
	for conditions, want := range map[string]bool{
		"[]":                                     true,
		"[{type: Ready}]":                        true,
		"[{type: Ready, observedGeneration: 2}]": true,
		"[{type: Ready, observedGeneration: 1}]": false,
		"[{type: Issuing, observedGeneration: 2}, {type: Ready, observedGeneration: 1}]":       false,
		"[{type: Issuing, observedGeneration: 1}, {type: Ready, observedGeneration: 2}]":       true,
		"[{type: Accepted, observedGeneration: 1}, {type: Programmed, observedGeneration: 1}]": false,
		"[{type: Accepted, observedGeneration: 2}, {type: Created, observedGeneration: 1}]":    true,
		"{of: another shape}": true,
	} {
		if got := judgeGeneration(parse(t, "apiVersion: x.io/v1, kind: X, status: {conditions: "+conditions+"}")); got.Ready != want {
			t.Errorf("%s: got %+v", conditions, got)
		}
	}
}

func TestTheReadyColumn(t *testing.T) {
	for _, c := range []struct {
		status string
		cell   cluster.Cell
		want   bool
	}{
		{"{}", cluster.Cell{}, true},
		{"{}", cluster.Cell{Type: "string"}, false},
		{"{}", cluster.Cell{Type: "integer"}, false},
		{"{replicas: 0}", cluster.Cell{Type: "integer"}, true},
		{"{conditions: [{type: Issuing}]}", cluster.Cell{Type: "string"}, false},
		{"{ready: false}", cluster.Cell{Type: "boolean", Text: "false"}, false},
		{"{ready: true}", cluster.Cell{Type: "boolean", Text: "true"}, true},
		{"{ready: 2/2}", cluster.Cell{Type: "string", Text: "2/2"}, true},
	} {
		if got := judgeColumn(parse(t, "apiVersion: x.io/v1, kind: X, status: "+c.status), c.cell); got.Ready != c.want {
			t.Errorf("%s, %+v: got %+v", c.status, c.cell, got)
		}
	}
}

func TestAnOCIHelmRepositoryNeedsNoStatus(t *testing.T) {
	for kind, want := range map[string]bool{"oci": true, "default": false} {
		o := parse(t, "apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, status: {observedGeneration: -1}, spec: {type: "+kind+"}")
		if got := Compute(o); got.Ready != want {
			t.Errorf("%s: got %+v", kind, got)
		}
	}
}

func TestReadyExpr(t *testing.T) {
	self := parse(t, "apiVersion: x.io/v1, kind: X, spec: {version: 2}")
	dep := parse(t, "apiVersion: x.io/v1, kind: X, spec: {version: 2, password: hunter2, items: ["+strings.Repeat("1,", 200)+"1]}")
	for text, want := range map[string]string{
		"dep.spec.version == self.spec.version": "<nil>",
		"dep.spec.version > self.spec.version":  "is false",
		"dep.status.ready":                      "reads status, which is not set",
		"self.spec[dep.spec.password] == 1":     "cannot be evaluated on the fields that are set",
		"dep.spec.version":                      "gives a int, not a boolean",
		"'yes'":                                 "gives a string, not a boolean",
		"other.ready":                           "is not valid CEL at column 1: undeclared reference to 'other'",
		"dep.(":                                 "is not valid CEL at column 5",
		"dep.spec.items.all(a, dep.spec.items.all(b, dep.spec.items.all(c, a == c)))": "costs more than the limit",
	} {
		expression, err := CompileReadyExpr(text)
		if err == nil {
			err = expression.Check(self, dep)
		}
		if got := fmt.Sprint(err); !strings.HasPrefix(got, want) {
			t.Errorf("%s:\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestTheNextJobRun(t *testing.T) {
	job := func(uid, condition string) *object.Object {
		return parse(t, fmt.Sprintf("apiVersion: batch/v1, kind: Job, metadata: {name: x, uid: %s, deletionTimestamp: '2026-01-01T00:00:00Z'}, "+
			"status: {conditions: [{type: %s, status: 'True', message: why}]}", uid, condition))
	}
	running, succeeded := JobRun{Manifest: "m", UID: "a", Result: JobRunning}, JobRun{Manifest: "m", UID: "a", Result: JobSucceeded}
	failure, unknown := JobRun{Manifest: "m", UID: "a", Result: JobFailed, Failure: "failed: why"}, JobRun{Manifest: "m", UID: "a", Result: JobUnknown}
	for name, c := range map[string]struct {
		last       JobRun
		facts      JobFacts
		permanent  bool
		want       JobRun
		wantsRerun bool
	}{
		"not written":              {},
		"started":                  {facts: JobFacts{Live: job("a", "None"), Started: true}, want: running},
		"suspended":                {last: running, facts: JobFacts{Live: job("a", "Suspended")}, want: running},
		"succeeds":                 {last: running, facts: JobFacts{Live: job("a", "Complete")}, want: succeeded},
		"fails":                    {last: running, facts: JobFacts{Live: job("a", "Failed")}, want: failure},
		"fails and goes at once":   {last: running, facts: JobFacts{Deleted: job("a", "Failed")}, want: failure},
		"deleted while it runs":    {last: running, facts: JobFacts{Deleted: job("a", "None")}, want: unknown},
		"goes unseen":              {last: running, want: unknown},
		"a failure outlasts it":    {last: failure, facts: JobFacts{Written: true, Predates: true}, want: failure},
		"a success outlasts it":    {last: succeeded, facts: JobFacts{Retry: "1"}, want: succeeded},
		"retried after a failure":  {last: failure, facts: JobFacts{Retry: "1", Handled: "1"}, want: failure, wantsRerun: true},
		"retried when unknown":     {last: running, facts: JobFacts{Retry: "1"}, want: unknown, wantsRerun: true},
		"retried while it runs":    {last: running, facts: JobFacts{Live: job("a", "None"), Retry: "1"}, want: JobRun{Manifest: "m", UID: "a", Result: JobRunning, Retry: "1"}},
		"the retry fails":          {last: failure, facts: JobFacts{Live: job("b", "Failed"), Retry: "1"}, want: JobRun{Manifest: "m", UID: "b", Result: JobFailed, Failure: "failed: why", Retry: "1"}},
		"accepted":                 {last: unknown, facts: JobFacts{Accepted: "y@m,x@m"}, want: succeeded},
		"another manifest's token": {last: unknown, facts: JobFacts{Accepted: "x@n"}, want: unknown},
		"a failure is not waived":  {last: failure, facts: JobFacts{Accepted: "x@m"}, want: failure},
		"older than the records":   {facts: JobFacts{Written: true, Predates: true}, want: JobRun{Manifest: "m", Result: JobSucceeded}},
		"written, never recorded":  {facts: JobFacts{Written: true}, want: JobRun{Manifest: "m", Result: JobUnknown}},
		"another manifest ran":     {last: JobRun{Manifest: "l", Result: JobSucceeded}, facts: JobFacts{Written: true, Predates: true}, want: JobRun{Manifest: "m", Result: JobUnknown}},
		"no TTL, no record":        {permanent: true, facts: JobFacts{Live: job("a", "Complete")}},
		"no TTL, failed, retried":  {permanent: true, facts: JobFacts{Live: job("a", "Failed"), Retry: "1"}, want: failure, wantsRerun: true},
	} {
		c.facts.Ref, c.facts.Manifest, c.facts.Expires = object.NewRef(object.Job, "", "x"), "m", !c.permanent
		got := c.facts.Next(c.last)
		if got != c.want || got.Due(c.facts.Retry) != c.wantsRerun {
			t.Errorf("%s:\ngot  %+v, due %t\nwant %+v, due %t", name, got, got.Due(c.facts.Retry), c.want, c.wantsRerun)
		}
		if again := c.facts.Next(got); again != got {
			t.Errorf("%s: the same facts change %+v to %+v", name, got, again)
		}
	}
}

func TestStoredJobRuns(t *testing.T) {
	const stored = `{"format":1,"jobs":{"a/x":{"manifest":"m","result":"succeeded"}}}`
	if runs, err := ReadJobRuns(map[string]string{AnnotationJobs: stored}); err != nil || runs["a/x"].Result != JobSucceeded || runs.Annotation() != stored {
		t.Errorf("got %v, %v", runs, err)
	}
	for _, text := range []string{`{"format":2}`, "{", `{"format":1,"jobs":[]}`} {
		if _, err := ReadJobRuns(map[string]string{AnnotationJobs: text}); !format.IsUnreadable(err) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
