package fleet

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// feedback is what the agent reports of the AddonSet. A work's own Available says only that it exists.
var feedback = []jsonPath{
	{"attempt", ".spec.attempt"},
	{"revision", ".spec.revision"},
	{"generation", ".metadata.generation"},
	{"observedGeneration", ".status.observedGeneration"},
	{"ready", `.status.conditions[?(@.type=="Ready")].status`},
	{"message", `.status.conditions[?(@.type=="Ready")].message`},
	{"stalled", `.status.conditions[?(@.type=="Stalled")].status`},
}

// A question is one more value of feedback, named after the time when it was asked for. Feedback has no
// time of its own and outlives its agent, but feedback with that name was read later.
const questionPrefix = "asked-"

func question(at time.Time) jsonPath {
	return jsonPath{questionPrefix + strconv.FormatInt(at.UnixMilli(), 10), ".spec.attempt"}
}

// setConfigs has the agent apply an AddonSet and report on it.
func setConfigs(name string, questions ...jsonPath) []manifestConfig {
	config := manifestConfig{
		Resource: resourceIdentifier{Group: addonSets.Group, Resource: addonSets.Resource, Name: name},
		Feedback: []feedbackRule{{Type: "JSONPaths", Paths: slices.Concat(feedback, questions)}},
	}
	config.Update.Type, config.Update.Apply.Force = "ServerSideApply", true
	return []manifestConfig{config}
}

// lastQuestion returns the zero time if there is none.
func lastQuestion(configs []manifestConfig) time.Time {
	for _, config := range configs {
		for _, rule := range config.Feedback {
			for _, path := range rule.Paths {
				if text, ok := strings.CutPrefix(path.Name, questionPrefix); ok {
					milliseconds, _ := strconv.ParseInt(text, 10, 64) // What cannot be read is asked again.
					return time.UnixMilli(milliseconds)
				}
			}
		}
	}
	return time.Time{}
}

// written is when the work was last sent or given a question.
func (w sentWork) written() time.Time { return later(w.At, w.asked) }

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// report returns the agent's values for the AddonSet, and its conditions on that manifest.
func (w sentWork) report() (values map[string]feedbackValue, conditions []metav1.Condition) {
	values = map[string]feedbackValue{}
	for _, manifest := range w.status.Resources.Manifests {
		for _, value := range manifest.Feedback.Values {
			values[value.Name], conditions = value.Value, manifest.Conditions
		}
	}
	return values, conditions
}

// answered reports whether the feedback was read after the work was last written.
func (w sentWork) answered() bool {
	values, _ := w.report()
	_, found := values[question(w.asked).Name]
	return found || w.asked.IsZero()
}

// judge reads the feedback of a work that the agent has applied, or tried to.
func (w sentWork) judge() (Verdict, string) {
	for _, manifest := range w.status.Resources.Manifests {
		if applied := meta.FindStatusCondition(manifest.Conditions, "Applied"); applied != nil && applied.Status == metav1.ConditionFalse {
			return Unready, fmt.Sprintf("the work agent cannot apply it: %s", applied.Message)
		}
	}
	values, conditions := w.report()
	// An agent that cannot read the AddonSet says so only here, and leaves the last values standing.
	available := meta.FindStatusCondition(conditions, "Available")
	revision, reported := values["revision"] // Works of earlier releases do not ask for it.
	switch {
	case values["attempt"].Integer != w.attempt():
		return Unready, "the work agent has not reported on the AddonSet yet"
	case available != nil && available.Status == metav1.ConditionFalse:
		return Unready, "the AddonSet has been deleted on that cluster"
	case available != nil && available.Status == metav1.ConditionUnknown:
		return Unreachable, "the work agent cannot read the AddonSet: " + available.Message
	case reported && revision.String != w.revision:
		return Unready, "the AddonSet has been changed on that cluster"
	case values["observedGeneration"].Integer == 0 || values["observedGeneration"] != values["generation"]:
		return Unready, "no Keelson operator on that cluster has reconciled the AddonSet yet"
	case values["ready"].String == string(metav1.ConditionTrue):
		return Ready, ""
	case values["stalled"].String == string(metav1.ConditionTrue):
		return Failed, values["message"].String
	}
	return Unready, values["message"].String
}
