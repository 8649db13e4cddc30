package controllermanager

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	readyCondition       = "Ready"
	targetConfigDegraded = "TargetConfigControllerDegraded"
)

// Report changes the conditions that are Keelson's, and on kubeadm the nodes' state as well.
func (Frontend) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (report addon.Report, err error) {
	s := statusOf(o)
	before := s.find(readyCondition).DeepCopy()
	s.ObservedGeneration = o.Generation
	reason := string(outcome.State)
	if outcome.State == addon.Failed {
		reason = cmp.Or(outcome.Reason, reason)
	}
	message := outcome.Message
	if outcome.Ready {
		message = "the configuration is in place"
	}
	s.put(readyCondition, outcome.Ready, reason, message)
	s.setWhile(len(outcome.Warnings) > 0, "Warning", "Warning", strings.Join(outcome.Warnings, "; "))
	if (outcome.State == addon.Failed || outcome.Reason == reasonConfigMissing) && (before == nil || before.Message != message) {
		report.Events = []addon.Event{{Warning: true, Reason: cmp.Or(outcome.Reason, "SynchronizationError"), Message: message}}
	}

	switch memo := unit.Memo.(type) {
	case *kubeadmMemo:
		memo.report(s, outcome)
		report.Status = s.KubeControllerManagerStatus
		if outcome.Set != nil {
			report.Annotations, err = addon.AnnotateInventory(outcome.Set.Inventory)
		}
		return report, err
	case *openShiftMemo:
		memo.report(s, outcome)
	}
	report.SharedStatus = true
	report.Status, err = s.conditionsOver(o)
	return report, err
}

type status struct {
	openshiftv1.KubeControllerManagerStatus
}

// statusOf is empty for nil.
func statusOf(o *object.Object) *status {
	var content struct {
		Status status `json:"status"`
	}
	if o != nil {
		_ = o.Decode(&content) // What cannot be read is written afresh.
	}
	return &content.Status
}

// conditionsOver leaves the rest of a stored status as OpenShift's controllers wrote it, unknown fields included.
func (s *status) conditionsOver(o *object.Object) (map[string]any, error) {
	var content struct {
		Status map[string]json.RawMessage `json:"status"`
	}
	err := o.Decode(&content)
	merged := map[string]any{}
	for key, value := range content.Status {
		merged[key] = value
	}
	merged["conditions"], merged["observedGeneration"] = s.Conditions, s.ObservedGeneration
	return merged, err
}

func (s *status) find(kind string) *openshiftv1.OperatorCondition {
	if at := slices.IndexFunc(s.Conditions, func(c openshiftv1.OperatorCondition) bool { return c.Type == kind }); at >= 0 {
		return &s.Conditions[at]
	}
	return nil
}

func (s *status) remove(kind string) {
	s.Conditions = slices.DeleteFunc(s.Conditions, func(c openshiftv1.OperatorCondition) bool { return c.Type == kind })
}

func (s *status) put(kind string, holds bool, reason, message string) {
	next := openshiftv1.OperatorCondition{Type: kind, Status: openshiftv1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: metav1.Now()}
	if holds {
		next.Status = openshiftv1.ConditionTrue
	}
	old := s.find(kind)
	if old == nil {
		s.Conditions = append(s.Conditions, next)
		return
	}
	if old.Status == next.Status {
		next.LastTransitionTime = old.LastTransitionTime
	}
	*old = next
}

// set writes a condition that is true when there is trouble, and gives the words only then.
func (s *status) set(trouble bool, kind, reason, message string) {
	if !trouble {
		reason, message = "", ""
	}
	s.put(kind, trouble, reason, message)
}

// setUnless is set for a condition that is false when there is trouble.
func (s *status) setUnless(trouble bool, kind, reason, message string) {
	if !trouble {
		reason, message = "", ""
	}
	s.put(kind, !trouble, reason, message)
}

// setWhile writes a condition that is present only while it holds.
func (s *status) setWhile(holds bool, kind, reason, message string) {
	s.put(kind, holds, reason, message)
	if !holds {
		s.remove(kind)
	}
}

// setDegraded has a line for each step that failed, and for each object that could not be written.
func (s *status) setDegraded(failures []error, outcome addon.Outcome) {
	lines := linesOf(failures)
	if set := outcome.Set; set != nil && !set.Blocked {
		for _, m := range set.Members {
			if !m.Applied && m.Ref.GroupKind() != object.Pod && (m.State == addon.Failed || m.State == addon.Waiting) {
				lines = append(lines, m.Ref.String()+": "+strings.TrimPrefix(m.Message, m.Ref.String()+": "))
			}
		}
	}
	s.set(len(lines) > 0, targetConfigDegraded, "SynchronizationError", strings.Join(lines, "\n"))
}
