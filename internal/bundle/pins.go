package bundle

import (
	"encoding/json"
	"slices"

	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

const pinsFormat = 1

// Addon is an add-on that asked servers when the bundle was made, with their answers, or a set above such a one.
type Addon struct {
	object.Ref
	// Defaulted is set if its file names no namespace.
	Defaulted bool         `json:"defaulted,omitempty"`
	Pins      []source.Pin `json:"pins,omitempty"`
}

// Pins is what a cluster keeps of a bundle, as content of a set. An add-on gets only the answers that are
// listed for it, so one that copies another's annotation gains nothing.
type Pins struct {
	Format int `json:"format"`
	// Set is the AddonSet that has the pins' content.
	Set    string  `json:"set"`
	Addons []Addon `json:"addons"`
}

// PinsFor returns the pins for a set with the given default namespace.
func (c *Config) PinsFor(set, namespace string) *Pins {
	pins := &Pins{Format: pinsFormat, Set: set, Addons: slices.Clone(c.Addons)}
	for i := range pins.Addons {
		if pins.Addons[i].Defaulted {
			pins.Addons[i].Namespace = namespace
		}
	}
	return pins
}

// Encode returns the bytes to store.
func (p *Pins) Encode() ([]byte, error) { return json.Marshal(p) }

// DecodePins reads what Encode returned.
func DecodePins(data []byte) (*Pins, error) {
	pins := new(Pins)
	return pins, format.Record{Name: "the stored bundle", Version: pinsFormat, Repair: "apply the bundle again"}.Decode(data, pins)
}

// Of returns the answers for one add-on.
func (p *Pins) Of(ref object.Ref) []source.Pin {
	if at := slices.IndexFunc(p.Addons, func(a Addon) bool { return a.Ref == ref }); at >= 0 {
		return p.Addons[at].Pins
	}
	return nil
}

// Covers reports whether the pins take the place of the servers for an object. That goes by its kind, so
// that an add-on which the bundle did not foresee is told so, and does not ask a server.
func (p *Pins) Covers(ref object.Ref) bool {
	return slices.ContainsFunc(p.Addons, func(a Addon) bool { return a.GroupKind() == ref.GroupKind() })
}

// Digests lists the content that the pins name.
func (p *Pins) Digests() []string { return digestsOf(p.Addons) }

func digestsOf(addons []Addon) (digests []string) {
	for _, addon := range addons {
		for _, pin := range addon.Pins {
			if pin.Digest != "" {
				digests = append(digests, pin.Digest)
			}
		}
	}
	slices.Sort(digests)
	return slices.Compact(digests)
}
