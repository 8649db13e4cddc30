package model_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/chaos/model"
	"github.com/keelson-dev/keelson/internal/sandbox"
)

// plan is what the test reads of `keelson plan -o json`.
type plan struct {
	Addons []struct {
		Kind, Name      string
		NewRevision     bool
		KnownAfterApply string
		Objects         []struct{ Kind, Name, Action string }
	}
}

func parsePlan(text string) (*plan, *failure) {
	var p plan
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		return nil, failf(checkPlan, "%v in: %s", err, text)
	}
	return &p, nil
}

// The effects that a plan and an audit log are compared by.
const (
	created  = "created"
	updated  = "updated"
	deleted  = "deleted"
	upgraded = "given a Helm revision"
)

// An effect is one thing that is done to an object.
type effect struct {
	ref  model.Ref
	what string
}

// effects returns what the plan says, and the add-ons whose objects it calls unknown.
func (p *plan) effects() (effects map[effect]bool, unknown map[string]bool) {
	effects, unknown = map[effect]bool{}, map[string]bool{}
	for _, addon := range p.Addons {
		unknown[addon.Name] = unknown[addon.Name] || addon.KnownAfterApply != ""
		if addon.NewRevision {
			effects[effect{model.NewRef(addon.Kind, addon.Name), upgraded}] = true
		}
		for _, o := range addon.Objects {
			what := map[string]string{"create": created, "delete": deleted, "update": updated, "move": updated, "adopt": updated}[o.Action]
			if what != "" && o.Kind != externalArtifact {
				effects[effect{model.NewRef(o.Kind, o.Name), what}] = true
			}
		}
	}
	return effects, unknown
}

// A transition is a commit that nothing disturbed, with the cluster before and after it.
type transition struct {
	from, to      model.State
	before, after census
	writes        []sandbox.Request
}

// ownRecords are the resources that a plan leaves out.
var ownRecords = []string{"leases", "events", "addonsets", "secrets", "externalartifacts"}

// effects returns what the audit log shows.
func (t transition) effects() map[effect]bool {
	effects := map[effect]bool{}
	for _, write := range t.writes {
		if write.Code >= http.StatusMultipleChoices || write.Subresource == "status" {
			continue
		}
		if record, isRecord := strings.CutPrefix(write.Name, "sh.helm.release.v1."); isRecord && write.Code == http.StatusCreated {
			release, _, _ := strings.Cut(record, ".")
			effects[effect{model.RefOf(strings.TrimSuffix(release, "-renamed")), upgraded}] = true
		}
		// The pod is a hook that an earlier commit left.
		if slices.Contains(ownRecords, write.Resource) || write.Resource == "pods" {
			continue
		}
		switch ref := refOfRequest(write); {
		case write.Verb == "delete":
			effects[effect{ref, deleted}] = true
		case write.Code == http.StatusCreated:
			effects[effect{ref, created}] = true
		case t.updates(ref):
			effects[effect{ref, updated}] = true
		}
	}
	return effects
}

func refOfRequest(request sandbox.Request) model.Ref {
	for kind, resource := range resources {
		if resource.Group == request.Group && resource.Resource == request.Resource {
			return model.NewRef(kind, request.Name)
		}
	}
	return model.NewRef(request.Resource, request.Name)
}

// updates reports whether a write to an object counts as an update. That to one which is created or
// deleted too does not, nor one that keeps Keelson's records on an add-on, nor Helm's of an unchanged object.
func (t transition) updates(ref model.Ref) bool {
	before, after := t.before[ref], t.after[ref]
	switch {
	case resources[ref.Kind()].Resource == "":
		return true
	case before == nil || after == nil:
		return false
	case ref.Kind() == model.ConfigMap:
		return before.ResourceVersion != after.ResourceVersion || !model.IsRelease(t.to.Objects()[ref].Owner)
	}
	return before.Generation != after.Generation || !maps.Equal(before.marks(), after.marks()) ||
		slices.ContainsFunc([]string{"keelson.dev/content", "keelson.dev/depends-on"}, func(key string) bool { return before.Annotations[key] != after.Annotations[key] })
}

// isAsPlanned holds that the writes are exactly the plan's, but for what that calls unknown.
func (t transition) isAsPlanned(p *plan) *failure {
	planned, unknown := p.effects()
	done := t.effects()
	isUnknown := func(ref model.Ref) bool {
		_, name, _ := strings.Cut(string(ref), "/")
		return unknown[name] || unknown[t.from.Objects()[ref].Owner] || unknown[t.to.Objects()[ref].Owner]
	}
	var problems []string
	for e := range done {
		if !planned[e] && !isUnknown(e.ref) {
			problems = append(problems, string(e.ref)+" was "+e.what+", which the plan did not say")
		}
	}
	for e := range planned {
		if !done[e] && !isUnknown(e.ref) {
			problems = append(problems, string(e.ref)+" was not "+e.what+", as the plan said")
		}
	}
	if len(problems) > 0 {
		slices.Sort(problems)
		return failf(checkPlan, "%s", strings.Join(problems, "; "))
	}
	return nil
}
