package changeset_test

import (
	"math/rand/v2"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	cs "github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

var (
	self      = object.Ref{Group: "keelson.dev", Kind: "AddonSet", Name: "self"}
	other     = object.Ref{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization", Namespace: "ns", Name: "other"}
	configMap = object.NewRef(object.ConfigMap, "ns", "x")

	spec                  = release.Spec{Identity: release.Identity{Namespace: "ns", Name: "self"}}
	mine, chart, theirs   = apply.SetOwner(self), spec.Owner(), apply.SetOwner(other)
	stranger              = apply.ReleaseOwner("ns", "stranger", "helm")
	wanted, wantedBefore  = manifestOf("v1", "ConfigMap", "new"), manifestOf("v1", "ConfigMap", "old")
	wants, holds, isTaker = cs.Peer{Wants: true}, cs.Peer{Lists: true}, cs.Peer{Wants: true, Pending: true}
)

func manifestOf(apiVersion, kind, value string) *object.Object {
	u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "data": map[string]any{"key": value}}}
	if kind == "Job" {
		u.Object["spec"] = map[string]any{"ttlSecondsAfterFinished": int64(1)}
	}
	u.SetName(configMap.Name)
	return apply.WithDigest(object.FromUnstructured(u), configMap.Namespace)
}

// as returns the object as an owner has written it.
func as(owner apply.Owner, o *object.Object, edits ...func(*unstructured.Unstructured)) *object.Object {
	u := owner.WithMetadata(o)
	for _, edit := range edits {
		edit(u)
	}
	return object.FromUnstructured(u)
}

func keep(u *unstructured.Unstructured) {
	_ = unstructured.SetNestedField(u.Object, "keep", "metadata", "annotations", "helm.sh/resource-policy")
}

func reclaiming(u *unstructured.Unstructured) {
	_ = unstructured.SetNestedField(u.Object, "true", "metadata", "annotations", apply.AnnotationReclaiming)
}

func controlled(u *unstructured.Unstructured) {
	u.SetOwnerReferences([]metav1.OwnerReference{{Kind: "Widget", Name: "w", Controller: new(true)}})
}

func peers(p cs.Peer) []cs.Peer {
	p.Ref, p.Owner = other, theirs
	return []cs.Peer{p}
}

func setWith(policy addon.ObjectPolicy, prune addon.PrunePolicy) *addon.Unit {
	return &addon.Unit{Content: &addon.ObjectSet{
		Owner: mine, Prune: prune, Policy: func(object.Ref, *object.Object, *object.Object) addon.ObjectPolicy { return policy },
	}}
}

func releaseWith(install, upgrade bool) *addon.Unit {
	own := spec
	own.Install.TakeOwnership, own.Upgrade.TakeOwnership = install, upgrade
	return &addon.Unit{Content: &addon.Release{Spec: &own}}
}

type decision struct {
	unit   *addon.Unit
	facts  cs.Facts
	object cs.Object
	action cs.Action
	reason cs.Reason
}

func check(t *testing.T, desired *object.Object, cases map[string]decision) {
	t.Helper()
	for name, c := range cases {
		c.facts.Addon = self
		if c.object.Ref == (object.Ref{}) {
			c.object.Ref = configMap
		}
		if c.object.Desired == nil {
			c.object.Desired = desired
		}
		got := cs.DecideOne(c.unit, c.facts, c.object)
		if got.Action != c.action || got.Reason != c.reason || got.Ref != c.object.Ref {
			t.Errorf("%s: %s %s because %s, want %s because %s", name, got.Action, got.Ref, got.Reason, c.action, c.reason)
		}
		if refused := c.action == cs.Refuse && c.reason != cs.Accident; (got.Refusal() != nil) != refused {
			t.Errorf("%s: the refusal is %v", name, got.Refusal())
		}
	}
}

func TestWhatASetWants(t *testing.T) {
	with := func(policy addon.ObjectPolicy) *addon.Unit { return setWith(policy, addon.PrunePolicy{}) }
	plain, yielding := with(addon.ObjectPolicy{}), with(addon.ObjectPolicy{OnConflict: addon.Yield})
	createOnly, shared := with(addon.ObjectPolicy{Ownership: addon.CreateOnly}), with(addon.ObjectPolicy{Ownership: addon.Shared})
	controlling := with(addon.ObjectPolicy{})
	controlling.Objects().Owner.Controller = &metav1.OwnerReference{Kind: "AddonsLayer"}
	undeclared, job, none := cs.Peer{Wants: true, Undeclared: true}, manifestOf("batch/v1", "Job", "new"), cs.Facts{}
	check(t, wanted, map[string]decision{
		"missing":                            {plain, none, cs.Object{}, cs.Create, cs.Missing},
		"unchanged":                          {plain, none, cs.Object{Live: as(mine, wanted)}, cs.Keep, cs.Unchanged},
		"changed":                            {plain, none, cs.Object{Live: as(mine, wantedBefore)}, cs.Update, cs.Changed},
		"its own, wanted by another":         {plain, none, cs.Object{Live: as(mine, wantedBefore), Peers: peers(wants)}, cs.Update, cs.Changed},
		"deleted by hand":                    {plain, none, cs.Object{Written: true}, cs.Create, cs.Missing},
		"a Job past its TTL":                 {plain, none, cs.Object{Desired: job, Written: true}, cs.Keep, cs.Expired},
		"a Job that has not run":             {plain, none, cs.Object{Desired: job}, cs.Create, cs.Missing},
		"nobody's":                           {plain, none, cs.Object{Live: wantedBefore}, cs.Adopt, cs.Unowned},
		"of a set that is gone":              {plain, none, cs.Object{Live: as(theirs, wanted), OwnerGone: true}, cs.Adopt, cs.Unowned},
		"of somebody's release":              {plain, none, cs.Object{Live: as(stranger, wanted)}, cs.Refuse, cs.Foreign},
		"another controller's":               {controlling, none, cs.Object{Live: as(apply.Owner{}, wanted, controlled)}, cs.Refuse, cs.Controlled},
		"dropped by its owner":               {plain, none, cs.Object{Live: as(theirs, wanted), Peers: peers(holds)}, cs.Move, cs.Released},
		"its last owner is writing it":       {plain, none, cs.Object{Live: as(theirs, wanted), Peers: peers(cs.Peer{Lists: true, Writing: true})}, cs.Wait, cs.PeerWriting},
		"its last owner is creating it":      {yielding, none, cs.Object{Peers: peers(cs.Peer{Lists: true, Writing: true})}, cs.Wait, cs.PeerWriting},
		"forgotten by its owner":             {plain, none, cs.Object{Live: as(theirs, wanted), Peers: peers(cs.Peer{})}, cs.Move, cs.Released},
		"still wanted by its owner":          {plain, none, cs.Object{Live: as(theirs, wanted), Peers: peers(wants)}, cs.Refuse, cs.Contested},
		"missing, and wanted twice":          {plain, none, cs.Object{Peers: peers(wants)}, cs.Refuse, cs.Contested},
		"its owner is being built":           {plain, none, cs.Object{Live: as(theirs, wanted), Peers: peers(undeclared)}, cs.Wait, cs.PeerUndeclared},
		"yields to its owner":                {yielding, none, cs.Object{Live: as(theirs, wanted), Peers: peers(wants)}, cs.Keep, cs.Yielded},
		"creates what a set below waits for": {plain, none, cs.Object{Peers: peers(cs.Peer{Wants: true, Below: true, OnConflict: addon.Yield})}, cs.Create, cs.Missing},
		"yields to a set above":              {yielding, none, cs.Object{Peers: peers(cs.Peer{Wants: true, Above: true})}, cs.Wait, cs.CreatedByPeer},
		"does not wait for a sibling":        {yielding, none, cs.Object{Peers: peers(wants)}, cs.Create, cs.Missing},
		"takes what is dropped":              {yielding, none, cs.Object{Live: as(theirs, wanted), Peers: peers(holds)}, cs.Move, cs.Released},
		"takes a stranger's":                 {yielding, none, cs.Object{Live: as(stranger, wanted)}, cs.Adopt, cs.TakesOwnership},
		"create-only, exists":                {createOnly, none, cs.Object{Live: wantedBefore}, cs.Keep, cs.Exists},
		"create-only, has an owner":          {createOnly, none, cs.Object{Peers: peers(wants)}, cs.Wait, cs.CreatedByPeer},
		"shared, differs":                    {shared, none, cs.Object{Live: as(theirs, wantedBefore), Peers: peers(wants)}, cs.Update, cs.Changed},
		"shared, has the fields":             {shared, none, cs.Object{Live: as(theirs, wanted)}, cs.Keep, cs.Unchanged},
		"ignored":                            {with(addon.ObjectPolicy{Ignore: true}), none, cs.Object{}, cs.Keep, cs.Ignored},
		"not to be updated":                  {with(addon.ObjectPolicy{NoUpdate: "so"}), none, cs.Object{Live: wantedBefore}, cs.Keep, cs.NoUpdate},
	})
}

func TestWhatAReleaseWants(t *testing.T) {
	careful, onInstall := releaseWith(false, false), releaseWith(true, false)
	install, upgrade, none := cs.Facts{Revision: cs.Install}, cs.Facts{Revision: cs.Upgrade}, cs.Facts{}
	moved := as(theirs, wanted)
	check(t, wanted, map[string]decision{
		"missing":                         {careful, install, cs.Object{}, cs.Create, cs.Missing},
		"its own":                         {careful, upgrade, cs.Object{Live: as(chart, wanted), Peers: peers(wants)}, cs.Update, cs.Changed},
		"nobody's":                        {careful, install, cs.Object{Live: wanted}, cs.Refuse, cs.Unowned},
		"a stranger's":                    {careful, install, cs.Object{Live: as(stranger, wanted)}, cs.Refuse, cs.Foreign},
		"taken on install":                {onInstall, install, cs.Object{Live: as(stranger, wanted)}, cs.Adopt, cs.TakesOwnership},
		"taken on upgrade":                {releaseWith(false, true), upgrade, cs.Object{Live: as(stranger, wanted)}, cs.Adopt, cs.TakesOwnership},
		"not from one that is unbuilt":    {onInstall, install, cs.Object{Live: moved, Peers: peers(cs.Peer{Wants: true, Unbuilt: true})}, cs.Refuse, cs.Contested},
		"not taken on upgrade":            {onInstall, upgrade, cs.Object{Live: as(stranger, wanted)}, cs.Refuse, cs.Foreign},
		"a placeholder":                   {careful, install, cs.Object{Live: wanted, Placeholder: true}, cs.Adopt, cs.Placeholder},
		"dropped by its owner":            {careful, upgrade, cs.Object{Live: moved, Peers: peers(holds)}, cs.Move, cs.Released},
		"still wanted by its owner":       {careful, upgrade, cs.Object{Live: moved, Peers: peers(wants)}, cs.Refuse, cs.Contested},
		"the release is wanted twice":     {onInstall, install, cs.Object{Ref: spec.Ref(), Peers: peers(wants)}, cs.Refuse, cs.Contested},
		"in its revision, and taken":      {careful, upgrade, cs.Object{Live: moved, Listed: true, Peers: peers(wants)}, cs.Adopt, cs.TakesOwnership},
		"in a failed install, and taken":  {careful, install, cs.Object{Live: moved, Listed: true, Peers: peers(wants)}, cs.Refuse, cs.Contested},
		"a leftover that is wanted":       {careful, upgrade, cs.Object{Live: moved, Listed: true, Leftover: true, Peers: peers(wants)}, cs.Refuse, cs.Contested},
		"a leftover that may be wanted":   {releaseWith(false, true), upgrade, cs.Object{Live: moved, Listed: true, Leftover: true, Peers: peers(cs.Peer{Wants: true, Unbuilt: true})}, cs.Refuse, cs.Contested},
		"a leftover that comes back":      {careful, upgrade, cs.Object{Live: moved, Listed: true, Leftover: true, Peers: peers(cs.Peer{})}, cs.Move, cs.Released},
		"a leftover that a stranger took": {careful, upgrade, cs.Object{Live: as(stranger, wanted), Listed: true, Leftover: true}, cs.Refuse, cs.Foreign},
		"at rest":                         {careful, none, cs.Object{Live: as(chart, wanted), Listed: true}, cs.Keep, cs.Unchanged},
		"taken back, and not yet written": {careful, none, cs.Object{Live: as(chart, wanted, reclaiming), Listed: true}, cs.Update, cs.Reclaimed},
		"the heir has withdrawn":          {careful, none, cs.Object{Live: moved, Listed: true, Peers: peers(holds)}, cs.Move, cs.Released},
		"the heir never recorded it":      {careful, none, cs.Object{Live: moved, Listed: true, Peers: peers(cs.Peer{})}, cs.Move, cs.Released},
		"the heir may be withdrawing":     {careful, none, cs.Object{Live: moved, Peers: peers(cs.Peer{Wants: true, Undeclared: true})}, cs.Wait, cs.PeerUndeclared},
		"taken by one that keeps it":      {careful, none, cs.Object{Live: moved, Listed: true, Peers: peers(wants)}, cs.Keep, cs.Yielded},
		"taken by the helm command too":   {careful, none, cs.Object{Live: as(stranger, wanted), Listed: true}, cs.Keep, cs.Yielded},
	})
}

func TestWhatIsDropped(t *testing.T) {
	mode := func(mode addon.PruneMode) *addon.Unit {
		return setWith(addon.ObjectPolicy{}, addon.PrunePolicy{Mode: mode})
	}
	pruning, named := mode(addon.PruneLast), addon.PrunePolicy{Delete: []object.Ref{configMap}}
	accident := mode(addon.PruneLast)
	accident.Objects().Files = &manifest.Verdict{}
	accident.Objects().Files.Unexplained.Errorf(manifest.Position{File: "a.yaml"}, "is empty")
	own, none, removing := as(mine, wanted), cs.Facts{}, cs.Facts{Removing: true}
	heir := func(p cs.Peer) cs.Object { return cs.Object{Live: own, Peers: peers(p)} }
	check(t, nil, map[string]decision{
		"pruned":                  {pruning, none, cs.Object{Live: own}, cs.Delete, cs.Dropped},
		"a release's leftover":    {releaseWith(false, false), none, cs.Object{Live: as(chart, wanted)}, cs.Delete, cs.Dropped},
		"gone":                    {pruning, none, cs.Object{}, cs.Forget, cs.Gone},
		"another's by now":        {pruning, none, cs.Object{Live: as(theirs, wanted)}, cs.Forget, cs.NotOwned},
		"pruning is off":          {mode(addon.PruneNever), none, cs.Object{Live: own}, cs.Keep, cs.NotPruned},
		"orphaned":                {mode(addon.PruneOrphan), none, cs.Object{Live: own}, cs.Forget, cs.NotPruned},
		"named":                   {setWith(addon.ObjectPolicy{}, named), none, cs.Object{Live: own}, cs.Delete, cs.Requested},
		"named, and shared":       {setWith(addon.ObjectPolicy{Ownership: addon.Shared}, named), none, cs.Object{Live: wanted}, cs.Delete, cs.Requested},
		"shared, and another's":   {setWith(addon.ObjectPolicy{Ownership: addon.Shared}, named), none, heir(wants), cs.Refuse, cs.Contested},
		"its add-on is removed":   {mode(addon.PruneNever), removing, cs.Object{Live: own}, cs.Delete, cs.Removed},
		"outlives its add-on":     {setWith(addon.ObjectPolicy{Orphan: true}, addon.PrunePolicy{}), removing, cs.Object{Live: own}, cs.Forget, cs.MarkedToStay},
		"marked to stay":          {pruning, none, cs.Object{Live: as(mine, wanted, keep)}, cs.Forget, cs.MarkedToStay},
		"by accident":             {accident, none, cs.Object{Live: own}, cs.Refuse, cs.Accident},
		"the add-on is not built": {pruning, cs.Facts{Unbuilt: true}, cs.Object{Live: own}, cs.Keep, cs.UnknownContent},
		"the content is unknown":  {&addon.Unit{}, removing, cs.Object{Live: own}, cs.Keep, cs.UnknownContent},

		"stays until the heir takes it":    {pruning, none, heir(cs.Peer{Wants: true, Pending: true, Lists: true}), cs.Keep, cs.Moving},
		"also while its add-on is removed": {pruning, removing, heir(isTaker), cs.Keep, cs.Moving},
		"also if it would be orphaned":     {mode(addon.PruneOrphan), none, heir(isTaker), cs.Keep, cs.Moving},
		"its marks go once a release has written over it": {
			pruning, none, cs.Object{Live: as(chart, own), Peers: []cs.Peer{{Ref: other, Owner: chart, Wants: true}}}, cs.HandOver, cs.Moving,
		},
		"its marks stay if they are the heir's too": {
			pruning, none, cs.Object{Live: own, Peers: []cs.Peer{{Ref: other, Owner: mine, Wants: true}}}, cs.Forget, cs.NotOwned,
		},
		"given to an heir at rest":          {pruning, none, heir(cs.Peer{Wants: true, Lists: true}), cs.HandOver, cs.Moving},
		"given to an observed heir":         {pruning, none, heir(cs.Peer{Wants: true, Pending: true, Lists: true, Observed: true}), cs.HandOver, cs.Moving},
		"not to one that does not list it":  {pruning, none, heir(cs.Peer{Wants: true, Pending: true, Observed: true}), cs.Keep, cs.Moving},
		"nor does one that waits for it":    {pruning, removing, heir(cs.Peer{Wants: true, Pending: true, After: true}), cs.HandOver, cs.Moving},
		"a suspended heir holds up no end":  {pruning, removing, heir(cs.Peer{Wants: true, Pending: true, Suspended: true}), cs.HandOver, cs.Moving},
		"an add-on whose objects must move": {pruning, none, cs.Object{Live: own, Transfer: &cs.Transfer{Heir: isTaker}}, cs.Keep, cs.Moving},
	})
}

// The rules of "what may be deleted" hold whatever the facts are.
func TestNothingIsLost(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	flip := func() bool { return random.IntN(2) == 0 }
	lives := []*object.Object{nil, wanted, as(mine, wanted), as(mine, wanted, keep), as(theirs, wanted), as(stranger, wanted)}
	seen := map[cs.Action]int{}
	for range 20000 {
		prune := addon.PrunePolicy{Mode: addon.PruneMode(random.IntN(4))}
		if random.IntN(4) == 0 {
			prune.Delete = []object.Ref{configMap}
		}
		policy := addon.ObjectPolicy{OnConflict: addon.Conflict(random.IntN(2)), Orphan: flip()}
		facts := cs.Facts{Addon: self, Removing: flip(), Unbuilt: random.IntN(4) == 0}
		peer := cs.Peer{Wants: flip(), Pending: flip(), Lists: flip(), Observed: flip(), Suspended: flip(), Above: flip(), Undeclared: flip()}
		o := cs.Object{Ref: configMap, Live: lives[random.IntN(len(lives))], Listed: flip(), Written: flip(), Leftover: flip(), Peers: peers(peer)}
		if flip() {
			o.Desired = wanted
		}
		change := cs.DecideOne(setWith(policy, prune), facts, o)
		seen[change.Action]++
		asked := facts.Removing || (!facts.Unbuilt && (prune.Deletes() || len(prune.Delete) > 0))
		var broken bool
		switch change.Action {
		case cs.Delete:
			broken = o.Desired != nil || !asked || peer.Wants || !mine.Owns(o.Live) || apply.Kept(o.Live)
		case cs.HandOver:
			broken = !peer.Wants || !mine.Owns(o.Live) || (!peer.Lists && !facts.Removing)
		case cs.Forget:
			broken = o.Live != nil && mine.Owns(o.Live) && peer.Wants
		case cs.Move, cs.Adopt:
			broken = peer.Wants && theirs.Owns(o.Live)
		}
		if broken {
			t.Fatalf("%s because %s, with %+v, %+v, %+v and %+v", change.Action, change.Reason, facts, prune, policy, o)
		}
	}
	for _, action := range []cs.Action{cs.Delete, cs.HandOver, cs.Forget, cs.Move, cs.Adopt} {
		if seen[action] == 0 {
			t.Errorf("no case led to %s", action)
		}
	}
}
