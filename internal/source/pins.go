package source

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// A Pin is a server's answer to one request, as a bundle keeps it.
type Pin struct {
	Kind PinKind `json:"kind"`
	// Address is for messages, and holds no login.
	Address string `json:"address"`
	// Requests are the keys of the request, and of any other that names the same answer exactly. They
	// cover the keys that a signature was verified with, and no credentials.
	Requests []string `json:"requests"`
	// Digest is that of the content. An index has none.
	Digest string `json:"digest,omitempty"`
	// Revision is a chart's version or an artifact's revision.
	Revision string `json:"revision,omitempty"`
	// Range is set for a chart that was asked for without an exact version.
	Range bool `json:"range,omitempty"`
	// Verified is set if the request asked for a signature, which was then checked.
	Verified bool              `json:"verified,omitempty"`
	SignedBy []string          `json:"signedBy,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// PinKind says what was asked for.
type PinKind string

// The kinds of pins.
const (
	PinChart PinKind = "chart"
	PinGit   PinKind = "git"
	PinOCI   PinKind = "oci"
	PinFile  PinKind = "file"
	PinIndex PinKind = "index"
)

// A Recorder keeps the answers that a Fetcher gets from servers. The zero value is ready, and safe for concurrent use.
type Recorder struct {
	mu sync.Mutex
	// pins are by their first request, and content by its digest.
	pins    map[string]Pin
	content map[string][]byte
}

// Pins returns the last answer to each request, in a fixed order.
func (r *Recorder) Pins() (pins []Pin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, request := range slices.Sorted(maps.Keys(r.pins)) {
		pins = append(pins, r.pins[request])
	}
	return pins
}

// Content returns what a pin's digest names.
func (r *Recorder) Content(digest string) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.content[digest]
}

// keep does nothing for a nil Recorder.
func (r *Recorder) keep(pin Pin, data []byte) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pins == nil {
		r.pins, r.content = map[string]Pin{}, map[string][]byte{}
	}
	if pin.Kind != PinIndex {
		pin.Digest = digestOf(data)
		r.content[pin.Digest] = data
	}
	pin.Requests = slices.Compact(pin.Requests)
	r.pins[pin.Requests[0]] = pin
}

// A Replay answers a Fetcher's requests from pins. No server is asked, not even for what they lack.
type Replay struct {
	// ID differs between replays that have other pins.
	ID   string
	Pins []Pin
	// Err, if set, is why the pins are not known, and the answer to every request.
	Err error
	// Read returns the content with a pin's digest.
	Read func(ctx context.Context, digest string) ([]byte, error)
}

// pinning is a context's value. It has at most one of the two.
type pinning struct {
	recorder *Recorder
	replay   *Replay
}

type pinningKey struct{}

// WithRecorder has a Fetcher record the answers to requests that are made with the context.
func WithRecorder(ctx context.Context, recorder *Recorder) context.Context {
	return context.WithValue(ctx, pinningKey{}, pinning{recorder: recorder})
}

// WithReplay has a Fetcher answer requests that are made with the context from pins, or for nil from the servers.
func WithReplay(ctx context.Context, replay *Replay) context.Context {
	return context.WithValue(ctx, pinningKey{}, pinning{replay: replay})
}

// Replays reports whether requests that are made with the context reach no server.
func Replays(ctx context.Context) bool { return pinningOf(ctx).replay != nil }

func pinningOf(ctx context.Context) pinning {
	p, _ := ctx.Value(pinningKey{}).(pinning)
	return p
}

// key keeps a result that is made of several answers from being shared with callers that have other pins.
func (p pinning) key() string {
	switch {
	case p.replay != nil:
		return p.replay.ID
	case p.recorder != nil:
		return fmt.Sprintf("%p", p.recorder)
	}
	return ""
}

// replayed returns the pin that answers a request, and its content.
func (f *Fetcher) replayed(ctx context.Context, replay *Replay, wanted Pin) (Pin, []byte, error) {
	if replay.Err != nil {
		return Pin{}, nil, replay.Err
	}
	// The very request comes first, since another may spell the same revision differently.
	at := slices.IndexFunc(replay.Pins, func(pin Pin) bool { return slices.Index(pin.Requests, wanted.Requests[0]) == 0 })
	if at < 0 {
		at = slices.IndexFunc(replay.Pins, func(pin Pin) bool { return slices.Contains(pin.Requests, wanted.Requests[0]) })
	}
	if at < 0 {
		return Pin{}, nil, notPinned(wanted)
	}
	pin := replay.Pins[at]
	if data, cached := f.cache.blob(pin.Digest); cached {
		return pin, data, nil
	}
	data, err := replay.Read(ctx, pin.Digest)
	if err != nil {
		return Pin{}, nil, err
	}
	if f.cache.putBlob(data) != pin.Digest {
		return Pin{}, nil, fail(permanent, "the bundle's copy of %s is damaged", pin.Address)
	}
	return pin, data, nil
}

func notPinned(wanted Pin) error {
	what := strings.TrimSpace(wanted.Address + " " + wanted.Revision)
	const advice = "make a new bundle with keelson bundle create, or apply the folder without --bundle"
	if wanted.Verified {
		return fail(permanent|missing|unverified, "the bundle has no %s that was verified with these keys; %s", what, advice)
	}
	return fail(permanent|missing, "the bundle does not have %s for this add-on; %s", what, advice)
}

// pinnedChart gives the chart that ref names from the context's pins, or else fetches it.
func (f *Fetcher) pinnedChart(ctx context.Context, ref ChartRef, place chartPlace, fetch func() (*Chart, error)) (*Chart, error) {
	p := pinningOf(ctx)
	pin := Pin{Kind: PinChart, Address: place.String(), Revision: ref.Version, Range: place.pin() == unpinned, Verified: ref.Verify != nil}
	pin.Requests = []string{ref.pinKey()}
	if p.replay != nil {
		_, data, err := f.replayed(ctx, p.replay, pin)
		if err != nil {
			return nil, err
		}
		return f.checkChart(data)
	}
	chart, err := fetch()
	if err == nil {
		ref.Version, pin.Revision = chart.Version, chart.Version
		pin.Requests = append(pin.Requests, ref.pinKey())
		p.recorder.keep(pin, chart.Archive)
	}
	return chart, err
}

// pinnedTree is pinnedChart for a source's files. exact returns the key of a request for the commit or digest alone.
func (f *Fetcher) pinnedTree(ctx context.Context, pin Pin, exact func(revision string) string, fetch func() (*Artifact, error)) (*Artifact, error) {
	p := pinningOf(ctx)
	if p.replay != nil {
		found, data, err := f.replayed(ctx, p.replay, pin)
		if err != nil {
			return nil, err
		}
		artifact, err := ArtifactFromArchive(data, found.Revision)
		if err == nil {
			artifact.Metadata, artifact.SignedBy = maps.Clone(found.Metadata), found.SignedBy
		}
		return artifact, err
	}
	artifact, err := fetch()
	if err == nil {
		pin.Revision, pin.Metadata, pin.SignedBy = artifact.Revision, maps.Clone(artifact.Metadata), artifact.SignedBy
		pin.Requests = append(pin.Requests, exact(artifact.Revision))
		p.recorder.keep(pin, artifact.Archive())
	}
	return artifact, err
}

// The keys of requests are stored, so what goes into them must not change. Each is the same with and without a CRD's defaults.

func (r ChartRef) pinKey() string {
	return keyOf(PinChart, withoutUserinfo(r.Repo), withoutUserinfo(r.Chart), cmp.Or(strings.TrimSpace(r.Version), "*"), r.Verify.pinKey())
}

func (r GitRef) pinKey(included string) string {
	var signers []any
	if v := r.Verify; v != nil {
		signers = []any{v.wantsCommit(), v.wantsTag(), v.KeyRings, v.AuthorizedKeys}
	}
	return keyOf(PinGit, withoutUserinfo(r.URL), r.Commit, r.Name, r.SemVer, r.Tag, r.Branch,
		r.RecurseSubmodules, strings.Join(r.SparseCheckout, "\n"), r.Ignore, included, signers)
}

func (r OCIRef) pinKey() string {
	return keyOf(PinOCI, withoutUserinfo(r.URL), r.Digest, r.SemVer, r.SemVerFilter, r.Tag,
		r.LayerSelector.MediaType, cmp.Or(r.LayerSelector.Operation, "extract"), r.Ignore, r.Verify.pinKey())
}

func (c *Cosign) pinKey() []any {
	if c == nil {
		return nil
	}
	key := []any{cmp.Or(c.Provider, "cosign"), c.PublicKeys, string(c.TrustedRoot)}
	for _, identity := range c.Identities {
		key = append(key, identity.Issuer, identity.Subject)
	}
	return key
}

func withoutUserinfo(address string) string {
	return urlUserinfo.ReplaceAllString(strings.TrimSpace(address), "://")
}
