package model_test

import (
	"maps"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/chaos/model"
)

// A comparison holds a census against a commit.
type comparison struct {
	mode  model.Mode
	state model.State
	live  census
}

// firstOf runs checks until one fails.
func firstOf(checks ...func() *failure) *failure {
	for _, check := range checks {
		if f := check(); f != nil {
			return f
		}
	}
	return nil
}

// applied is what exit code 0 promises.
func (c comparison) applied() *failure {
	return firstOf(c.objectsExist, c.nothingElseExists, c.releasesAreDeployed, c.marksNameTheOwner)
}

// settled is what must come to hold after a sound commit.
func (c comparison) settled() *failure {
	return firstOf(c.applied, c.allAreReady, c.noRecordIsLeft)
}

func (c comparison) objectsExist() *failure {
	objects := c.state.Objects()
	for _, ref := range slices.Sorted(maps.Keys(objects)) {
		if problem := c.differs(ref, objects[ref]); problem != "" {
			return failf(checkObjects, "%s; its owner %s says: %s", problem, objects[ref].Owner, c.live[c.refOf(objects[ref].Owner)].says())
		}
	}
	return nil
}

func (c comparison) differs(ref model.Ref, want model.Object) string {
	switch o := c.live[ref]; {
	case o == nil:
		return string(ref) + " does not exist"
	case o.DeletionTimestamp != nil:
		return string(ref) + " is being deleted"
	case o.Data.Value != want.Value:
		return string(ref) + " has the value " + o.Data.Value + " and not " + want.Value
	}
	return ""
}

// refOf is model.RefOf for Top too.
func (c comparison) refOf(owner string) model.Ref {
	switch {
	case owner != model.Top:
		return model.RefOf(owner)
	case c.mode.UsesGit():
		return topRef
	}
	return setRef
}

func (c comparison) nothingElseExists() *failure {
	objects := c.state.Objects()
	for _, ref := range c.live.refs() {
		_, wanted := objects[ref]
		if !wanted && !slices.Contains([]model.Ref{setRef, sourceRef, topRef}, ref) && ref.Kind() != secret && ref.Kind() != externalArtifact {
			return failf(checkLeftover, "%s still exists, with the marks %v. %s", ref, c.live[ref].marks(), c.live[ref].says())
		}
	}
	return nil
}

func (c comparison) releasesAreDeployed() *failure {
	releases := c.live.releases()
	for _, name := range c.state.Names(model.IsRelease) {
		var statuses []string
		for _, record := range releases[c.state.Release(name)] {
			statuses = append(statuses, record.Labels["status"])
		}
		if len(statuses) == 0 || slices.Index(statuses, "deployed") != len(statuses)-1 {
			return failf(checkObjects, "the release of %s has the history %v; it says: %s", name, statuses, c.live[model.RefOf(name)].says())
		}
		delete(releases, c.state.Release(name))
	}
	if len(releases) > 0 {
		return failf(checkLeftover, "Helm still has records of %v", slices.Sorted(maps.Keys(releases)))
	}
	return nil
}

// marksNameTheOwner holds that an object has changed hands in full. A mark of its old owner would
// mislead that owner, its original controller or the garbage collector.
func (c comparison) marksNameTheOwner() *failure {
	objects := c.state.Objects()
	for _, ref := range slices.Sorted(maps.Keys(objects)) {
		owner, marks := objects[ref].Owner, c.live[ref].marks()
		want := map[string]string{}
		for key := range marks {
			want[key] = c.live[c.refOf(owner)].Name
		}
		if model.IsRelease(owner) {
			want[releaseMark] = c.state.Release(owner)
		}
		if len(marks) == 0 || !maps.Equal(marks, want) {
			return failf(checkMarks, "%s belongs to %s, and has the marks %v", ref, owner, marks)
		}
	}
	return nil
}

func (c comparison) allAreReady() *failure {
	for _, name := range append(c.state.Addons(), model.Top) {
		o := c.live[c.refOf(name)]
		if !o.ready() {
			return failf(checkReady, "%s is not ready, though the cluster is as the commit says: %s", name, o.says())
		}
		var got, want string
		switch {
		case o.Kind == model.HelmChart && !strings.Contains(o.says(), c.state.ChartVersion(name)):
			got, want = o.says(), c.state.ChartVersion(name)
		case o.Kind == model.HelmRelease:
			got, want = o.Status.LastAttemptedRevision, c.state.ChartVersion(name)
		case o.Kind == model.AddonsLayer:
			got, want = o.Status.Revision, c.live.revision()
		case o.Kind == model.Kustomization && !c.state[name].Has(model.Generated):
			got, want = o.Status.LastAppliedRevision, c.live.revision()
		}
		if got != want {
			return failf(checkReady, "%s is ready at %s, and not at %s", name, got, want)
		}
	}
	return nil
}

// noRecordIsLeft looks for notes beside Helm's records, artifacts of generators that are gone, and
// stored content that nothing names.
func (c comparison) noRecordIsLeft() *failure {
	stored, named := 0, map[string]bool{"the set's manifests": true}
	for _, ref := range c.live.refs() {
		o := c.live[ref]
		switch {
		case o.Kind == secret && o.Namespace != model.Namespace:
			stored++
		case o.Kind == secret && o.Labels["owner"] != "helm", o.Kind == externalArtifact && !c.state[o.Name].Has(model.Generated):
			return failf(checkLeftover, "%s still exists", ref)
		}
		if content := o.Annotations["keelson.dev/content"]; content != "" {
			named[content] = true
		}
	}
	if stored > len(named) {
		return failf(checkLeftover, "%d Secrets hold %d pieces of stored content", stored, len(named))
	}
	return nil
}

// readyOnlyWhereSo holds after a commit that fails. It asks nothing of the add-ons below one that is
// not ready, since they may not have been given their new spec.
func (c comparison) readyOnlyWhereSo() *failure { return c.readyOnlyIfSo(model.Top) }

func (c comparison) readyOnlyIfSo(owner string) *failure {
	o := c.live[c.refOf(owner)]
	if o.ready() {
		if problem := c.unready(owner); problem != "" {
			return failf(checkReady, "%s says %s, but %s", owner, o.says(), problem)
		}
	} else if c.refOf(owner) != setRef {
		return nil
	}
	for _, member := range c.state.Members(owner) {
		if model.KindOf(member) == model.ConfigMap {
			continue
		}
		if f := c.readyOnlyIfSo(member); f != nil {
			return f
		}
	}
	return nil
}

// unready returns why an owner must not be ready, or "".
func (c comparison) unready(owner string) string {
	if c.state.Fails(owner) {
		return "it has an object or a hook that fails"
	}
	var problems []string
	for ref, want := range c.state.Objects() {
		if problem := c.differs(ref, want); want.Owner == owner && problem != "" {
			problems = append(problems, problem)
		}
	}
	slices.Sort(problems)
	return strings.Join(problems, ", ")
}

func (c comparison) failureShows() *failure {
	if !slices.ContainsFunc(slices.Collect(maps.Values(c.live)), (*live).failed) {
		return failf(checkReady, "the commit cannot be applied, and no add-on shows a failure")
	}
	return nil
}
