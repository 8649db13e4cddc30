package engine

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

// redact removes the add-on's secrets from a message or a log, and those of the members that it is
// about. Any of those may be nil.
func (p *pass) redact(text string, about ...*object.Object) string {
	if text == "" {
		return ""
	}
	found := p.unit.KnownSecrets(p.object)
	named := slices.DeleteFunc(about, func(o *object.Object) bool { return o == nil })
	for _, m := range p.set.members {
		if strings.Contains(text, m.Ref.Name) {
			named = append(named, m.desired)
		}
	}
	found.Texts = append(found.Texts, append(secret.Texts(named...), p.secretsOfInputs()...)...)
	if found.Redact(text) != text {
		found.Public = slices.Concat(found.Public, secret.Public(named...), p.othersTexts(), p.release.chartNames())
	}
	// The messages of a release that is on its way to ready need no further rendering.
	if p.unit.Release != nil && (p.out.State == addon.Failed || text == p.out.Log || found.Redact(text) != text || secret.MayQuote(text, p.release.objects())) {
		found.Add(p.renderedSecrets())
	}
	return fault.HideLogins(found.Redact(text))
}

func (m *releaseMemory) chartNames() (names []string) {
	if m.rendering != nil {
		names = append(names, m.rendering.Chart.Name)
	}
	if m.record != nil {
		names = append(names, m.record.ChartName)
	}
	return names
}

func (m *releaseMemory) objects() []*object.Object {
	switch {
	case m.rendering != nil:
		return slices.Concat(m.rendering.Objects, m.rendering.Hooks)
	case m.record != nil:
		return m.record.Objects
	}
	return nil
}

// secretsOfInputs returns what sets have put into the objects that the add-on reads, such as a token in
// the URL of its source.
func (p *pass) secretsOfInputs() (texts []string) {
	inputs := slices.Collect(maps.Values(p.seen))
	p.engine.locked(func(*board) {
		for _, ref := range p.reads {
			if other := p.engine.runners[ref]; other != nil {
				inputs = append(inputs, other.subject)
			}
		}
	})
	for _, o := range inputs {
		if o != nil {
			texts = append(texts, secret.MarkedTexts(o)...)
		}
	}
	return texts
}

// othersTexts returns the names of what the add-on reads or waits for, and what other add-ons say of
// themselves, which they have redacted.
func (p *pass) othersTexts() (texts []string) {
	others := append(slices.Clone(p.reads), p.out.WaitsFor)
	for _, m := range p.set.members {
		if m.Addon {
			others = append(others, m.Ref)
		}
	}
	p.engine.locked(func(b *board) {
		for _, ref := range others {
			texts = append(texts, ref.Name, ref.Namespace)
			if b.entries[ref] != nil && b.entries[ref].runner != nil {
				texts = append(texts, b.entries[ref].standing.Message)
			}
		}
	})
	return texts
}

// renderedSecrets returns what the release's objects have of its secret inputs, or nil. That may take
// further renderings, so it is kept for as long as the revision and the request last.
func (p *pass) renderedSecrets() *release.Secrets {
	memory, spec := &p.release, p.unit.Release
	switch {
	case memory.rendering != nil:
		return memory.rendering.Secrets(p.engine.ctx)
	case memory.record.Uninstalled() || p.target == nil:
		return nil
	}
	if key := object.Digest(memory.record.Number, memory.record.Created, spec.Request()); memory.secretsOf != key {
		found, err := memory.record.Secrets(p.ctx, p.target, spec)
		if err != nil || p.ctx.Err() != nil {
			return found
		}
		found.Comparisons = nil // They hold every object twice more.
		memory.secrets, memory.secretsOf = found, key
	}
	return memory.secrets
}
