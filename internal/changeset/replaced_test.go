package changeset_test

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/apply"
	cs "github.com/keelson-dev/keelson/internal/changeset"
)

func TestTheObjectsOfAReplacedRelease(t *testing.T) {
	former := apply.ReleaseOwner("ns", "former", "helm")
	for name, c := range map[string]struct {
		object cs.Object
		want   cs.Action
	}{
		"both releases have it":       {cs.Object{Desired: wanted, Live: as(former, wantedBefore)}, cs.Move},
		"a third release has it":      {cs.Object{Desired: wanted, Live: as(stranger, wantedBefore)}, cs.Refuse},
		"only the old one has it":     {cs.Object{Live: as(former, wantedBefore)}, cs.Delete},
		"it is marked to stay":        {cs.Object{Live: as(former, wantedBefore, keep)}, cs.Forget},
		"another add-on comes for it": {cs.Object{Live: as(former, wantedBefore), Peers: peers(isTaker)}, cs.Keep},
	} {
		c.object.Ref = configMap
		got := cs.DecideOne(releaseWith(false, false), cs.Facts{Addon: self, Revision: cs.Install, Former: []apply.Owner{former}}, c.object)
		if got.Action != c.want || (got.Action == cs.Move && !got.Peer.Owner.Owns(c.object.Live)) {
			t.Errorf("%s: %s (%s), want %s", name, got.Action, got.Reason, c.want)
		}
	}
}
