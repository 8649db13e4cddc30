package changeset

import (
	"maps"
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/object"
)

// amongSets decides for an object of a set whose policy is Share or Take. Towards an add-on that does
// not share, the usual rules hold.
func (d decider) amongSets(o Object, policy addon.ObjectPolicy) Change {
	if _, shared := o.peer(Peer.shares); !shared {
		return d.inSet(o, policy)
	}
	takes := policy.OnConflict == addon.Take
	// A revision that was applied in full has not changed the object, so a difference is the other set's doing.
	applied := d.set.Applied != "" && d.set.Applied == d.set.Revision
	differs := func(p Peer) bool { return p.shares() && !SameManifest(o.Desired, p.Manifest) }

	holder, held := o.holder()
	switch {
	case !held || !holder.shares():
	case holder.Undeclared:
		return Change{Action: Wait, Reason: PeerUndeclared, Peer: holder}
	case takes && holder.OnConflict != addon.Take:
		return Change{Action: Move, Reason: Taken, Peer: holder}
	case !differs(holder), applied && !takes:
		return Change{Action: Keep, Reason: Yielded, Peer: holder}
	default:
		return Change{Action: Refuse, Reason: Differs, Peer: holder}
	}

	alone := o
	alone.Peers = slices.DeleteFunc(slices.Clone(o.Peers), Peer.shares)
	change := d.inSet(alone, policy)
	other, disputed := o.peer(differs)
	switch {
	case !change.Writes(), !disputed, takes:
	case other.Undeclared:
		return Change{Action: Wait, Reason: PeerUndeclared, Peer: other}
	case !applied:
		return Change{Action: Refuse, Reason: Differs, Peer: other}
	case o.Live == nil && other.OnConflict == addon.Take:
		return Change{Action: Wait, Reason: CreatedByPeer, Peer: other}
	}
	return change
}

func (p Peer) shares() bool { return p.Wants && p.Manifest != nil }

// SetClaim is what a command knows of an object that it applies, and that another set has too.
type SetClaim struct {
	// Desired and Theirs are the two sets' manifests.
	Desired, Theirs *object.Object
	// Taken is the manifest with which the set took the object before, if it did.
	Taken *object.Object
	// SameFile is set if both sets have it from one file, of which Desired is the later state.
	SameFile      bool
	TakeOwnership bool
}

// Allowed reports whether the set may get the policy Take for the object. Once a set has taken an object
// with other content, it needs no further leave to change it.
func (c SetClaim) Allowed() bool {
	return c.TakeOwnership || c.SameFile || SameManifest(c.Desired, c.Theirs) || (c.Taken != nil && !SameManifest(c.Taken, c.Theirs))
}

// SameManifest reports whether two sets ask for the same object. Each stores a local chart under a name of
// its own, and may have only the digest of an encrypted object.
func SameManifest(a, b *object.Object) bool {
	if digest := a.Annotations[apply.AnnotationDigest]; digest != "" && digest == b.Annotations[apply.AnnotationDigest] {
		return true
	}
	if digest := a.Annotations[apply.AnnotationDecrypted]; digest != "" {
		return digest == b.Annotations[apply.AnnotationDecrypted]
	}
	return digestWithoutSet(a) == digestWithoutSet(b)
}

func digestWithoutSet(o *object.Object) string {
	u, annotations := o.ToUnstructured(), map[string]string{}
	maps.Copy(annotations, o.Annotations)
	delete(annotations, apply.AnnotationDigest)
	delete(annotations, keelsonv1.AnnotationBundle)
	annotations[keelsonv1.AnnotationContent] = content.WithoutSet(annotations[keelsonv1.AnnotationContent])
	u.SetAnnotations(annotations)
	return object.Digest(u.Object)
}
