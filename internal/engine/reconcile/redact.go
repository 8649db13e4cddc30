package reconcile

import (
	"maps"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// ReleaseSecrets tells what a Helm release has made of its secret inputs.
type ReleaseSecrets interface {
	ChartNames() []string
	Objects() []*object.Object
	// Rendered may have to render the chart again. It returns nil if there is nothing to render.
	Rendered(*Context) *release.Secrets
}

// longestMessage keeps a message within what conditions and events take.
const longestMessage = 1000

// OneLine makes a message fit to be stored and shown.
func (rc *Context) OneLine(message string, about ...*object.Object) string {
	message = strings.Join(strings.Fields(rc.Redact(message, about...)), " ")
	if len(message) > longestMessage {
		// The end of a wrapped error is its cause.
		message = strings.ToValidUTF8(message[:longestMessage/2]+" ... "+message[len(message)-longestMessage/2+5:], "")
	}
	return message
}

// Redact removes the add-on's secrets from a message or a log, and those of the members that it is
// about. Any of those may be nil.
func (rc *Context) Redact(text string, about ...*object.Object) string {
	if text == "" {
		return ""
	}
	found := rc.Unit.KnownSecrets(rc.Object)
	named := slices.DeleteFunc(about, func(o *object.Object) bool { return o == nil })
	for _, manifest := range rc.Manifests {
		if strings.Contains(text, manifest.Name) {
			named = append(named, manifest)
		}
	}
	found.Texts = append(found.Texts, append(secret.Texts(named...), rc.secretsOfInputs()...)...)
	if found.Redact(text) != text {
		found.Public = slices.Concat(found.Public, secret.Public(named...), rc.othersTexts(), rc.Release.ChartNames())
	}
	// The messages of a release that is on its way to ready need no further rendering.
	if rc.Unit.Release() != nil && (rc.Out.State == addon.Failed || text == rc.Out.Log || found.Redact(text) != text || secret.MayQuote(text, rc.Release.Objects())) {
		found.Add(rc.Release.Rendered(rc))
	}
	return fault.HideLogins(found.Redact(text))
}

// RedactCause is Redact for the names in a cause.
func (rc *Context) RedactCause(cause fault.Cause, about ...*object.Object) fault.Cause {
	return cause.Redacted(func(name string) string { return rc.Redact(name, slices.Clone(about)...) })
}

// secretsOfInputs returns what sets have put into the objects that the add-on reads, such as a token in
// the URL of its source.
func (rc *Context) secretsOfInputs() (texts []string) {
	inputs, _ := rc.Registry.Last(rc.reads)
	for _, o := range slices.AppendSeq(inputs, maps.Values(rc.Seen)) {
		if o != nil {
			texts = append(texts, secret.MarkedTexts(o)...)
		}
	}
	return texts
}

// othersTexts returns the names of what the add-on reads or waits for, and what other add-ons say of
// themselves, which they have redacted.
func (rc *Context) othersTexts() []string {
	others := append(slices.Clone(rc.reads), rc.Out.WaitsFor)
	for _, manifest := range rc.Manifests {
		if rc.Engine.IsAddon(manifest.Ref()) {
			others = append(others, manifest.Ref())
		}
	}
	_, texts := rc.Registry.Last(others)
	for _, ref := range others {
		texts = append(texts, ref.Name, ref.Namespace)
	}
	return texts
}
