package changeset_test

import (
	"testing"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	cs "github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestAnObjectThatTwoSetsHave(t *testing.T) {
	const share, take = addon.Share, addon.Take
	set := func(policy addon.Conflict, manifest *object.Object) cs.Peer {
		return cs.Peer{Wants: true, Lists: true, Manifest: manifest, OnConflict: policy}
	}
	undeclared, left := set(share, wantedBefore), set(share, nil)
	undeclared.Undeclared, left.Wants = true, false
	theirEqual, theirOther, ownOld := as(theirs, wanted), as(theirs, wantedBefore), as(mine, wantedBefore)
	for name, c := range map[string]struct {
		policy addon.Conflict
		// applied says that the set's revision has been applied in full before.
		applied bool
		live    *object.Object
		peer    cs.Peer
		action  cs.Action
		reason  cs.Reason
	}{
		"equal, stays":                   {share, false, theirEqual, set(share, wanted), cs.Keep, cs.Yielded},
		"equal, taken":                   {take, false, theirEqual, set(share, wanted), cs.Move, cs.Taken},
		"equal, both take":               {take, false, theirEqual, set(take, wanted), cs.Keep, cs.Yielded},
		"equal, missing":                 {share, false, nil, set(share, wanted), cs.Create, cs.Missing},
		"equal, both have changed it":    {share, false, ownOld, set(share, wanted), cs.Update, cs.Changed},
		"different":                      {share, false, theirOther, set(share, wantedBefore), cs.Refuse, cs.Differs},
		"different, taken":               {take, false, theirOther, set(share, wantedBefore), cs.Move, cs.Taken},
		"different, both take":           {take, true, theirOther, set(take, wantedBefore), cs.Refuse, cs.Differs},
		"different, taken from this set": {share, true, theirOther, set(take, wantedBefore), cs.Keep, cs.Yielded},
		"different, and about to change": {share, false, theirOther, undeclared, cs.Wait, cs.PeerUndeclared},
		"different, missing":             {share, false, nil, set(share, wantedBefore), cs.Refuse, cs.Differs},
		"missing, the other's to create": {share, true, nil, set(take, wantedBefore), cs.Wait, cs.CreatedByPeer},
		"changed by its owner":           {share, false, ownOld, set(share, wantedBefore), cs.Refuse, cs.Differs},
		"changed by its taker":           {take, false, ownOld, set(share, wantedBefore), cs.Update, cs.Changed},
		"unchanged by its owner":         {share, false, as(mine, wanted), set(share, wantedBefore), cs.Keep, cs.Unchanged},
		"left by the other":              {share, false, theirOther, left, cs.Move, cs.Released},
		"wanted by another kind":         {take, false, theirEqual, wants, cs.Refuse, cs.Contested},
	} {
		unit := setWith(addon.ObjectPolicy{OnConflict: c.policy}, addon.PrunePolicy{})
		unit.Objects().Revision = "new"
		if c.applied {
			unit.Objects().Applied = "new"
		}
		got := cs.DecideOne(unit, cs.Facts{Addon: self}, cs.Object{Ref: configMap, Desired: wanted, Live: c.live, Peers: peers(c.peer)})
		if got.Action != c.action || got.Reason != c.reason {
			t.Errorf("%s: got %s (%s), want %s (%s)", name, got.Action, got.Reason, c.action, c.reason)
		}
	}
}

func TestWhenACommandMayTakeFromAnotherSet(t *testing.T) {
	annotated := func(key, value string) *object.Object {
		u := wanted.ToUnstructured()
		u.SetAnnotations(map[string]string{key: value})
		return object.FromUnstructured(u)
	}
	localChart := func(set, files string) *object.Object {
		return annotated(keelsonv1.AnnotationContent, content.Name(set, content.Digest([]byte(files))))
	}
	third := manifestOf("v1", "ConfigMap", "third")
	for name, c := range map[string]struct {
		claim cs.SetClaim
		want  bool
	}{
		"equal":                   {cs.SetClaim{Desired: wanted, Theirs: wanted}, true},
		"different":               {cs.SetClaim{Desired: wanted, Theirs: wantedBefore}, false},
		"with the flag":           {cs.SetClaim{Desired: wanted, Theirs: wantedBefore, TakeOwnership: true}, true},
		"the same file, edited":   {cs.SetClaim{Desired: wanted, Theirs: wantedBefore, SameFile: true}, true},
		"taken while equal":       {cs.SetClaim{Desired: wanted, Theirs: wantedBefore, Taken: wantedBefore}, false},
		"taken while different":   {cs.SetClaim{Desired: wanted, Theirs: wantedBefore, Taken: third}, true},
		"the same local chart":    {cs.SetClaim{Desired: localChart("a", "1"), Theirs: localChart("b", "1")}, true},
		"another local chart":     {cs.SetClaim{Desired: localChart("a", "1"), Theirs: localChart("b", "2")}, false},
		"another encrypted value": {cs.SetClaim{Desired: annotated(apply.AnnotationDecrypted, "1"), Theirs: annotated(apply.AnnotationDecrypted, "2")}, false},
	} {
		if got := c.claim.Allowed(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
